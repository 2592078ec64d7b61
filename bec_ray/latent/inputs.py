"""The phases that `encode`, `infer` and `train vae` are given on the command line."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bec_ray.core.datasets import is_dataset, read_manifest
from bec_ray.core.errors import InputError, LimitError, check_number
from bec_ray.core.tables import columns_of, printable
from bec_ray.files.folders import Source
from bec_ray.files.formats.contents import Values
from bec_ray.files.frames import IMAGE
from bec_ray.files.paths import stem_of
from bec_ray.files.scans import find_column
from bec_ray.files.sources import Layout
from bec_ray.latent.arrays import MAX_SHOTS, PhaseArrays, read_phase_file
from bec_ray.sine_gordon.dataset import read_phases

_OWN = ("row", "setting", "jump", "faint_rows", "origin", "unit", "masked_pixels")  # no scan's


@dataclass(frozen=True)
class Inputs:
    """The shots of one or more files, in the order given."""

    phase: np.ndarray  # (shots, pixels) or (shots, channels, pixels), radians; NaN where missing
    setting: np.ndarray  # (shots,), an index into `names`
    names: list[str]  # of each setting, for people
    pixel_um: float
    psf_um: float | None  # None if neither the files nor the caller gave it
    simulated: bool  # whether every file says that it is
    failures: list[str] = field(default_factory=list)  # a line for each unreadable file
    notes: list[str] = field(default_factory=list)  # how the files were understood
    # For each file: a table with a row for each shot, and the values that all its shots share
    scans: list[tuple[pa.Table, Values]] = field(default_factory=list)
    group_by: str | None = None  # the column that the settings are the values of

    def columns(self, taken: Collection[str] = ()) -> dict[str, Any]:
        """Each shot's file and scan values, as columns to join a table whose own are `taken`."""
        tables = [
            pa.table(
                {name: pa.repeat(value, len(table)) for name, value in shared.items()}
                | dict(zip(table.column_names, table.columns, strict=True))
            )
            for table, shared in self.scans
        ]
        try:
            whole = pa.concat_tables(tables, promote_options="permissive")
        except pa.ArrowException:  # a column is text in one file, and numbers in another
            whole = pa.table(columns_of([row for table in tables for row in table.to_pylist()]))
        return {
            f"{name} (file)" if name in taken else name: whole[name]
            for name in whole.column_names
            if name.casefold() not in _OWN
        }

    def values(self, taken: Collection[str] = ()) -> list[dict[str, Any]]:
        """For each setting, those of `columns` that are the same in all its shots."""
        columns, found = self.columns(taken), []
        for number in range(len(self.names)):
            shots = np.flatnonzero(self.setting == number)
            distinct = {name: column.take(shots).unique() for name, column in columns.items()}
            found.append({name: one[0].as_py() for name, one in distinct.items() if len(one) == 1})
        return found


def load_phases(
    paths: Sequence[str | Path],
    *,
    pixel_um: float | None = None,
    psf_um: float | None = None,
    group_by: str | None = None,
    channels: int = 1,
    array: str | None = None,
    layout: str | None = None,
    labels: str | None = None,
    recursive: bool = False,
) -> Inputs:
    """Read datasets, files and folders of files. Settings of different files are kept apart.

    `pixel_um` and `psf_um` supply what the files do not store, and must agree with what they do.
    `group_by` names the scan value that tells the settings apart: a column, or a value of the
    whole file, as its name gives, by which files are then joined. "file" makes one setting of each
    file. By default it is the column `setting`, which a cell array's cells fill; a plain array
    is one setting. `read_phase_file` describes `array`, `layout` and `labels`. A file that cannot
    be read is listed in `failures`, unless none can.
    """
    if not paths:
        raise InputError("Give a dataset of phases, or a file of them.")
    read = partial(read_phase_file, array=array, layout=layout, labels=labels, channels=channels)
    found, failures = {}, []
    # Of the folder that `bec-ray fringes` wrote, the dataset is meant.
    given = [path / "phases" if is_dataset(path / "phases") else path for path in map(Path, paths)]
    around = Layout([path for path in given if not is_dataset(path)])
    places = {path: place for place, path in reversed(list(enumerate(given)))}
    files = [*around.find(recursive), *dict.fromkeys(filter(is_dataset, given))]
    for path in sorted(
        files, key=lambda f: min(places.get(p, len(given)) for p in (f, *f.parents))
    ):
        try:
            found[path] = _read(path, around, read, pixel_um, psf_um, group_by, channels)
        except InputError as error:
            failures.append(error)
    if not found:
        raise failures[0]
    paths, parts = list(found), list(found.values())
    first = parts[0]
    for path, part in found.items():
        if _imaging(part) != _imaging(first):
            raise InputError(
                f"{paths[0]} has {_imaging(first)}, but {path} has {_imaging(part)}. "
                "Give them in separate runs."
            )
    names = list(dict.fromkeys(name for part in parts for name in part.names))
    numbers = {name: number for number, name in enumerate(names)}
    return Inputs(
        phase=np.concatenate([part.phase for part in parts]) if parts[1:] else first.phase,
        setting=np.concatenate([np.array([numbers[n] for n in p.names])[p.setting] for p in parts]),
        names=names,
        pixel_um=first.pixel_um,
        psf_um=first.psf_um,
        simulated=all(part.simulated for part in parts),
        failures=list(map(str, failures)),
        notes=around.notes() + [note for part in parts for note in part.notes],
        scans=[scan for part in parts for scan in part.scans],
        group_by=first.group_by,
    )


def _read(
    path: Path,
    around: Layout,
    read: Callable[[Path], PhaseArrays],
    pixel_um: float | None,
    psf_um: float | None,
    group_by: str | None,
    channels: int,
) -> Inputs:
    notes, default = [], "setting"
    source = Source(stem_of(path), ((IMAGE, path),))
    shared: Values = {"file": printable(str(path))} | around.named(source)
    if path.is_dir():
        if (rows := read_manifest(path)["rows"]) > MAX_SHOTS:
            raise LimitError(f"{path} holds {rows:,} shots; the limit is {MAX_SHOTS:,}. Split it.")
        stored = read_phases(path)
        if stored.config["ideal"]:
            raise InputError(f"{path} holds an ideal field. Sample it with --psf-um, 0 or more.")
        phase, table, simulated = stored.phase, stored.table, stored.simulated
        pixel_um = _agreed(path, "pixel_um", stored.pixel_um, pixel_um)
        psf_um = _agreed(path, "psf_um", stored.psf_um, psf_um)
    else:
        arrays = read(path)
        phase, simulated = arrays.phase, False
        default, columns = arrays.setting, dict[str, Any](arrays.columns)
        shared |= arrays.variables | around.logged(source)
        lines = (
            around.logged(replace(source, index=i, count=len(phase))) for i in range(len(phase))
        )
        if first := next(lines, None):
            columns |= columns_of([first, *lines])
        table = pa.table(columns)
        notes = [f"{path}: {note}" for note in arrays.notes]
    if pixel_um is None:
        raise InputError(f"{path} does not store its pixel size. Give it with --pixel-um.")
    if phase.shape[1:-1] != ((channels,) if channels > 1 else ()) or not phase.size:
        wanted = f"(shots, {channels}, pixels)" if channels > 1 else "(shots, pixels)"
        raise InputError(f"{path} has shape {phase.shape}, but {wanted} is needed.")
    check_number("pixel_um", pixel_um, above=0)
    scalars = {f.name: table[f.name] for f in table.schema if not pa.types.is_nested(f.type)}
    table = pa.table({"row": np.arange(len(phase), dtype=np.int32)} | scalars)
    shared = {"folder": printable(str(path.parent))} | shared
    column = _grouping(path, table, shared, group_by, default)
    setting, names = np.zeros(len(phase), np.int64), [printable(str(path))]
    if column in scalars:
        given = (
            table[column].fill_null("") if pa.types.is_string(table[column].type) else table[column]
        )
        values, firsts, setting = np.unique(given.to_numpy(), True, True)
        names = [printable(f"{path}, {column} {_label(value)}") for value in values]
        if (
            path.is_dir() and column == "setting" and "folder" in scalars
        ):  # as `fringes` stores them
            names = [f"{path}, {folder}" for folder in table["folder"].take(firsts).to_pylist()]
    elif column is not None:
        names = [f"{column} {_label(shared[column])}"]
    scans = [(table, shared)]
    return Inputs(phase, setting, names, pixel_um, psf_um, simulated, [], notes, scans, column)


def _grouping(
    path: Path, table: pa.Table, shared: Values, group_by: str | None, default: str
) -> str | None:
    """The column or shared value that tells a file's settings apart; None if it is one setting."""
    if group_by is None:
        return default if default in table.column_names else None
    if group_by.casefold() == "file":
        # A table may say which stack each shot came from. A file for each shot groups nothing.
        column = next((name for name in table.column_names if name.casefold() == "file"), None)
        return column if column and 1 < len(table[column].unique()) < len(table) else None
    usable = list(dict.fromkeys(["file", *table.column_names, *shared]))
    if (column := find_column(group_by, usable)) is None:
        raise InputError(f"{path} has no column {group_by!r}. Use: {', '.join(usable)}.")
    return column


def _label(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def _agreed(path: Path, name: str, stored: float | None, given: float | None) -> float | None:
    if stored is not None and given is not None and not math.isclose(stored, given):
        flag = "--" + name.replace("_", "-")
        raise InputError(f"{path} stores {name} = {stored:g}, not {given:g}. Leave out {flag}.")
    return given if stored is None else stored


def _imaging(part: Inputs) -> str:
    blur = "no stated blur" if part.psf_um is None else f"a blur of {part.psf_um:g} µm"
    return f"{part.phase.shape[-1]} pixels of {part.pixel_um:g} µm and {blur}"
