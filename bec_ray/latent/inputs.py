"""The phases that `encode`, `infer` and `train vae` are given on the command line."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from bec_ray.core.datasets import is_dataset, read_manifest
from bec_ray.core.errors import InputError, LimitError, check_number
from bec_ray.core.tables import printable
from bec_ray.files.folders import files_in
from bec_ray.files.formats import SUFFIXES
from bec_ray.latent.arrays import MAX_SHOTS, PhaseArrays, read_phase_file
from bec_ray.sine_gordon.dataset import read_phases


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
) -> Inputs:
    """Read datasets, files and folders of files. Settings of different files are kept apart.

    `pixel_um` and `psf_um` supply what the files do not store, and must agree with what they do.
    `group_by` names the column whose values are the settings, or is "file" for one setting a
    file. By default it is the column `setting`, which a cell array's cells fill; a plain array
    is one setting. `read_phase_file` describes `array`, `layout` and `labels`. A file that cannot
    be read is listed in `failures`, unless none can.
    """
    if not paths:
        raise InputError("Give a dataset of phases, or a file of them.")
    read = partial(read_phase_file, array=array, layout=layout, labels=labels, channels=channels)
    found, failures = {}, []
    for path in (file for given in paths for file in _expand(Path(given))):
        try:
            found[path] = _read(path, read, pixel_um, psf_um, group_by, channels)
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
    starts = np.cumsum([0, *(len(part.names) for part in parts)])
    return Inputs(
        phase=np.concatenate([part.phase for part in parts]) if parts[1:] else first.phase,
        setting=np.concatenate([p.setting + n for p, n in zip(parts, starts, strict=False)]),
        names=[name for part in parts for name in part.names],
        pixel_um=first.pixel_um,
        psf_um=first.psf_um,
        simulated=all(part.simulated for part in parts),
        failures=list(map(str, failures)),
        notes=[note for part in parts for note in part.notes],
    )


def _expand(path: Path) -> list[Path]:
    if is_dataset(path / "phases"):  # the folder that `bec-ray fringes` wrote
        return [path / "phases"]
    return [path] if is_dataset(path) else files_in([path], (*SUFFIXES, ".parquet"))


def _read(
    path: Path,
    read: Callable[[Path], PhaseArrays],
    pixel_um: float | None,
    psf_um: float | None,
    group_by: str | None,
    channels: int,
) -> Inputs:
    notes, default = [], "setting"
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
        phase, table, simulated = arrays.phase, pa.table(arrays.columns), False
        default = arrays.setting
        notes = [f"{path}: {note}" for note in arrays.notes]
    if pixel_um is None:
        raise InputError(f"{path} does not store its pixel size. Give it with --pixel-um.")
    if phase.shape[1:-1] != ((channels,) if channels > 1 else ()) or not phase.size:
        wanted = f"(shots, {channels}, pixels)" if channels > 1 else "(shots, pixels)"
        raise InputError(f"{path} has shape {phase.shape}, but {wanted} is needed.")
    setting, names = _settings(path, table, len(phase), group_by, default)
    check_number("pixel_um", pixel_um, above=0)
    return Inputs(phase, setting, names, pixel_um, psf_um, simulated, notes=notes)


def _settings(
    path: Path, table: pa.Table, shots: int, group_by: str | None, default: str
) -> tuple[np.ndarray, list[str]]:
    column = group_by or default
    if group_by == "file" or (group_by is None and column not in table.column_names):
        return np.zeros(shots, np.int64), [printable(str(path))]
    usable = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    if column not in usable:
        raise InputError(f"{path} has no column {column!r}. Use: {', '.join(['file', *usable])}.")
    given = table[column].fill_null("") if pa.types.is_string(table[column].type) else table[column]
    values, setting = np.unique(given.to_numpy(), return_inverse=True)
    labels = [str(v).removesuffix(".0") if isinstance(v, np.floating) else v for v in values]
    return setting, [printable(f"{path}, {column} {label}") for label in labels]


def _agreed(path: Path, name: str, stored: float | None, given: float | None) -> float | None:
    if stored is not None and given is not None and not math.isclose(stored, given):
        flag = "--" + name.replace("_", "-")
        raise InputError(f"{path} stores {name} = {stored:g}, not {given:g}. Leave out {flag}.")
    return given if stored is None else stored


def _imaging(part: Inputs) -> str:
    blur = "no stated blur" if part.psf_um is None else f"a blur of {part.psf_um:g} µm"
    return f"{part.phase.shape[-1]} pixels of {part.pixel_um:g} µm and {blur}"
