"""Phases in a lab's file: which arrays they are, and which axis counts the shots."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.files.formats import open_file
from bec_ray.files.formats.contents import CELL, Limits, Stored, Values, describe, listing, named
from bec_ray.files.paths import File
from bec_ray.latent.shots import MAX_PIXELS, is_transposed, roughness

MAX_SHOTS = 20_000_000
MAX_VALUES = 1_280_000_000
_AXES = ("settings", "shots", "channels", "pixels")


@dataclass(frozen=True)
class PhaseArrays:
    phase: np.ndarray  # (shots, pixels) or (shots, channels, pixels), as stored
    columns: dict[str, np.ndarray]  # a value for each shot
    setting: str  # the column that tells the settings apart, if there is one
    notes: list[str]
    variables: Values  # the file's scalars


def read_phase_file(
    file: File,
    *,
    array: str | None = None,
    layout: str | None = None,
    labels: str | None = None,
    channels: int = 1,
    limit: int = MAX_VALUES,
) -> PhaseArrays:
    """Read a path or a binary stream. Each cell of a MATLAB cell array is one setting.

    `layout` names the axes, as in "pixels-by-shots" or "settings-by-shots-by-pixels". Without it
    they are (shots, pixels), unless the values say otherwise, which is an error.
    """
    wanted = ["shots", *["channels"] * (channels > 1), "pixels"]
    axes = _parse_layout(layout, wanted)
    limits = Limits(limit, shots=MAX_SHOTS)
    with open_file(file, limits, labels) as contents:
        chosen = _choose(contents.arrays, array)
        for stored in chosen:
            limits.check(stored.shape)
        limits.check_count(sum(stored.size for stored in chosen))
        groups = [group for stored in chosen for group in _arrange(stored, axes, wanted)]
        if len({group.shape[1:] for group in groups if len(group)}) > 1:
            raise InputError(
                f"its cells differ in their pixels: {listing(chosen)}. Choose one with --array, "
                "or pass --layout pixels-by-shots."
            )
        phase = np.concatenate([g for g in groups if len(g)]) if len(groups) > 1 else groups[0]
        if layout is None and channels == 1:
            _check_orientation(groups[int(np.argmax([len(group) for group in groups]))])
        columns = {k: v for k, v in contents.columns.items() if len(v) == len(phase)}
        sizes = [len(group) for group in groups]
        contents.arrays = [stored for stored in contents.arrays if stored not in chosen]
        columns |= contents.vectors(len(phase), phase.shape[-1:])
        names = contents.vectors(len(sizes)) if len(sizes) > 1 else {}
        columns |= {name: values.repeat(sizes) for name, values in names.items()}
        if len(sizes) > 1:
            columns["setting"] = np.arange(1, len(sizes) + 1).repeat(sizes)
        # One vector with a value for each cell, such as the hold time, names them.
        distinct = [name for name, values in names.items() if len(set(values)) == len(sizes)]
        called = (name for name in columns if name.strip().casefold() == "setting")
        setting = distinct[0] if len(distinct) == 1 else max(called, default="setting")
        return PhaseArrays(phase, columns, setting, contents.notes, contents.variables)


def _parse_layout(layout: str | None, wanted: list[str]) -> list[str]:
    axes = wanted if layout is None else layout.lower().split("-by-")
    if sorted(axes) not in (sorted(wanted), sorted([*wanted, "settings"])):
        raise InputError(
            f"layout must name the axes, as {'-by-'.join(wanted)} or {'-by-'.join(wanted[::-1])} "
            f"do, and may add settings. Got {layout!r}."
        )
    return axes


def _choose(arrays: Sequence[Stored], name: str | None) -> list[Stored]:
    """The one array of phases, or the cells of one cell array. Vectors beside it are axes."""
    arrays = named(arrays, name) if name else arrays
    filled = [stored for stored in arrays if stored.size]
    tables = [stored for stored in filled if len(stored.axes) > 1] or filled
    families = {CELL.sub("{}", stored.name) for stored in tables}
    if not families:
        raise InputError("it holds no array of numbers.")
    if len(families) > 1:
        raise InputError(f"it holds several arrays: {listing(tables)}. Choose with --array NAME.")
    return [stored for stored in arrays if CELL.sub("{}", stored.name) in families]


def _arrange(stored: Stored, axes: list[str], wanted: list[str]) -> list[np.ndarray]:
    """An array as one group of shots for each setting in it."""
    if not stored.size:  # a hold time with no shots
        return [np.empty(0)]
    one_shot = len(stored.axes) == 1 and axes == ["shots", "pixels"]
    if len(stored.shape) != len(axes) and len(stored.axes) != len(axes) and not one_shot:
        raise InputError(
            f"it is {describe(stored.shape)}, but {' × '.join(axes)} is needed. Name the axes, as "
            f"in --layout {'-by-'.join(['settings', *wanted])}."
        )
    values = np.asarray(stored.load())
    if values.dtype.kind not in "iuf":
        raise InputError(
            f"it holds {values.dtype} values. Save phases in radians, as real numbers."
        )
    values = values.astype(np.float32 if values.dtype.itemsize <= 4 else float, copy=False)
    if one_shot:
        return [values.reshape(1, -1)]
    values = values if values.ndim == len(axes) else values.squeeze()
    values = values.transpose([axes.index(axis) for axis in _AXES if axis in axes])
    return list(values) if "settings" in axes else [values]


def _check_orientation(phase: np.ndarray) -> None:
    too_long = phase.shape[1] > MAX_PIXELS >= len(phase) > 1
    if is_transposed(phase) or (too_long and not roughness(phase, 1) < 0.7 * roughness(phase, 0)):
        raise InputError(
            f"its {describe(phase.shape)} values do not look like shots × pixels, since they are "
            "no smoother along a row than down a column. Pass --layout pixels-by-shots if each "
            "column is a shot, or --layout shots-by-pixels if each row is."
        )
