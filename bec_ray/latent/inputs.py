"""The phases that `encode`, `infer` and `train vae` are given on the command line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from bec_ray.core.datasets import is_dataset
from bec_ray.core.errors import InputError, check_number
from bec_ray.sine_gordon.dataset import read_phases
from bec_ray.sine_gordon.phases import real_array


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


def load_phases(
    paths: Sequence[str | Path],
    *,
    pixel_um: float | None = None,
    psf_um: float | None = None,
    group_by: str | None = None,
    channels: int = 1,
    array: str | None = None,
    layout: str | None = None,
) -> Inputs:
    """Read datasets of phases and .npy arrays. Settings of different files are kept apart.

    `pixel_um` and `psf_um` supply what the files do not store, and must agree with what they do.
    `group_by` names the column whose values are the settings, or is "file" for one setting a
    file. By default it is a dataset's column `setting`, and an array is one setting.
    """
    if not paths:
        raise InputError("Give a dataset of phases, or a .npy file.")
    parts = [_read(Path(path), pixel_um, psf_um, group_by, channels) for path in paths]
    first = parts[0]
    for path, part in zip(paths, parts, strict=True):
        if _imaging(part) != _imaging(first):
            raise InputError(
                f"{paths[0]} has {_imaging(first)}, but {path} has {_imaging(part)}. "
                "Give them in separate runs."
            )
    starts = np.cumsum([0, *(len(part.names) for part in parts)])
    return Inputs(
        phase=np.concatenate([part.phase for part in parts]),
        setting=np.concatenate([p.setting + n for p, n in zip(parts, starts, strict=False)]),
        names=[name for part in parts for name in part.names],
        pixel_um=first.pixel_um,
        psf_um=first.psf_um,
        simulated=all(part.simulated for part in parts),
    )


def _read(
    path: Path, pixel_um: float | None, psf_um: float | None, group_by: str | None, channels: int
) -> Inputs:
    if is_dataset(path / "phases"):  # the folder that `bec-ray fringes` wrote
        path = path / "phases"
    if path.is_dir():
        stored = read_phases(path)
        if stored.config["ideal"]:
            raise InputError(f"{path} holds an ideal field. Sample it with --psf-um, 0 or more.")
        phase, table, simulated = stored.phase, stored.table, stored.simulated
        pixel_um = _agreed(path, "pixel_um", stored.pixel_um, pixel_um)
        psf_um = _agreed(path, "psf_um", stored.psf_um, psf_um)
    else:
        phase, table, simulated = _read_array(path), pa.table({}), False
    if pixel_um is None:
        raise InputError(f"{path} does not store its pixel size. Give it with --pixel-um.")
    if phase.shape[1:-1] != ((channels,) if channels > 1 else ()) or not phase.size:
        wanted = f"(shots, {channels}, pixels)" if channels > 1 else "(shots, pixels)"
        raise InputError(f"{path} has shape {phase.shape}, but {wanted} is needed.")
    setting, names = _settings(path, table, len(phase), group_by)
    check_number("pixel_um", pixel_um, above=0)
    return Inputs(phase, setting, names, pixel_um, psf_um, simulated)


def _read_array(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        try:
            return np.atleast_2d(real_array(np.lib.format.read_array(file), str(path)))
        except InputError:
            raise
        except ValueError:
            raise InputError(
                f"{path} is not a whole .npy file of numbers. Save the phases with numpy.save."
            ) from None


def _settings(
    path: Path, table: pa.Table, shots: int, group_by: str | None
) -> tuple[np.ndarray, list[str]]:
    column = group_by or "setting"
    if group_by == "file" or (column == "setting" and column not in table.column_names):
        return np.zeros(shots, np.int64), [str(path)]
    usable = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    if column not in usable:
        raise InputError(f"{path} has no column {column!r}. Use: {', '.join(['file', *usable])}.")
    values, setting = np.unique(table[column].to_numpy(), return_inverse=True)
    labels = [f"{value:g}" if isinstance(value, np.number) else value for value in values]
    return setting, [f"{path}, {column} {label}" for label in labels]


def _agreed(path: Path, name: str, stored: float | None, given: float | None) -> float | None:
    if stored is not None and given is not None and not math.isclose(stored, given):
        flag = "--" + name.replace("_", "-")
        raise InputError(f"{path} stores {name} = {stored:g}, not {given:g}. Leave out {flag}.")
    return given if stored is None else stored


def _imaging(part: Inputs) -> str:
    blur = "no stated blur" if part.psf_um is None else f"a blur of {part.psf_um:g} µm"
    return f"{part.phase.shape[-1]} pixels of {part.pixel_um:g} µm and {blur}"
