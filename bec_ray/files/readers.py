"""A lab's image files to density: the one reader behind every command and the endpoint."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bec_ray.core.errors import BadShotError, InputError, LimitError, check_integer
from bec_ray.files.folders import search
from bec_ray.files.formats import name_of, open_file
from bec_ray.files.formats.contents import Contents, Limits, Scalar, Stored, describe, named
from bec_ray.files.frames import (
    IMAGE,
    MAX_PIXELS,
    ROLES,
    check_frames,
    choose_arrays,
    join_cells,
    load_array,
    parse_order,
    shot_axis,
    split_cube,
)
from bec_ray.files.paths import File, stamp_of
from bec_ray.imaging.absorption import Frames, absorb, contradiction
from bec_ray.imaging.lab import Lab

MAX_VALUES = 16 * MAX_PIXELS  # in one array of one file
AS_STORED, OPTICAL, COLUMN = "as stored, uncalibrated", "optical density, uncalibrated", "atoms/µm²"
FIELD = "complex field"
_LARGEST = 1e150
Files = File | Sequence[File] | Mapping[str, File]


@dataclass(frozen=True, eq=False)
class Shot:
    """An image, with what its file says about it. `bec_ray.reconstruct` takes one."""

    image: np.ndarray  # float64, or complex for a field; [row, column]; NaN where masked
    unit: str = AS_STORED
    masked: dict[str, int] = field(default_factory=dict)  # the number of pixels, by cause
    variables: dict[str, Scalar] = field(default_factory=dict)  # the scan's, from the file
    notes: list[str] = field(default_factory=list)  # how the file was understood
    file: str = ""

    def about(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "image"}


def read_image(files: Files, lab: Lab | str | Path | None = None, **options: Any) -> np.ndarray:
    """The image of `read_shot`: float64, indexed [row, column] = [y, x], NaN where masked."""
    return read_shot(files, lab, **options).image


def read_shot(
    files: Files,
    lab: Lab | str | Path | None = None,
    *,
    index: int | None = None,
    limit: int = MAX_VALUES,
    **options: Any,
) -> Shot:
    """Read a density image, or turn raw frames into one. Nothing is cropped or corrected unasked.

    Args:
        files: a path or a binary stream, or those of the atoms, probe and dark frames, in that
            order or by role.
        lab: a `Lab`, or its TOML file. If it is calibrated, raw frames give atoms per µm², and
            otherwise optical density.
        index: which shot to take, where the file is a stack of them.
        limit: the most values that one array may hold.
        options: keys of `Lab`, which override it: `array`, `frames`, `alpha`, and so on.
    """
    if options or not isinstance(lab, Lab):
        lab = Lab.of(lab, **options)
    by_role = _by_role(files, lab)
    first = next(iter(by_role.values()))
    frames: Frames = {}
    variables: dict[str, Scalar] = {}
    notes: list[str] = []
    for role, file in by_role.items():
        alone = lab if role == IMAGE else replace(lab, frames=None)
        found, contents = _read_frames(file, alone, index, limit)
        if role != IMAGE and IMAGE not in found:
            raise InputError(f"{name_of(file)}: it holds raw frames itself. Give it alone.")
        frames |= found if role == IMAGE else {role: found[IMAGE]}
        own = {
            name: values[index].item()
            for name, values in contents.columns.items()
            if index is not None
        }
        variables, notes = contents.variables | own | variables, notes + contents.notes
    try:
        told = lab.frames is not None or isinstance(files, Mapping)
        image, unit, masked = _density(frames, lab, told)
    except InputError as error:
        raise BadShotError(f"{name_of(first)}: {error}") from None
    masked = {cause: count for cause, count in masked.items() if count}
    return Shot(image, unit, masked, variables, list(dict.fromkeys(notes)), name_of(first))


def count_shots(file: File, lab: Lab, limit: int = MAX_VALUES) -> int:
    """The length of a stack, from its header where that tells."""
    with _opened(file, lab, limit) as (_, chosen):
        stored = next(iter(chosen.values()))
        if (axis := shot_axis(stored, lab)) is not None:
            return (
                stored.shape[axis] if len(stored.shape) > 2 + stored.colour else stored.frames or 1
            )
    return len(next(iter(_load_stack(file, lab, limit, stamp_of(file))[0].values())))


def count_frames(file: Path, lab: Lab) -> int:
    """How many frames each shot of a file has. It is loaded, which fails if it is half written."""
    if lab.stack:
        arrays = _load_stack(file, lab, MAX_VALUES, stamp_of(file))[0]
    else:
        arrays = _load(file, lab, MAX_VALUES)[0]
    return 3 if IMAGE in arrays and arrays[IMAGE].ndim > 2 + lab.stack else len(arrays)


def read_mask(file: File) -> np.ndarray:
    """A file's one 2D array, which unlike an image may hold true and false."""
    with open_file(file, limits := Limits(MAX_PIXELS)) as contents:
        found = [each for each in contents.masks + contents.arrays if len(each.axes) == 2]
        if len(found) == 1:
            limits.check(found[0].shape)
            return found[0].load()
    return read_image(file)


def as_image(values: object, name: str = "image", *, or_field: bool = False) -> np.ndarray:
    """A 2D array as float64; or, if it may be a field and is complex, as complex128.

    It is a copy. Axes of length 1 are dropped, and masked pixels become NaN. So does a value whose
    square nearly overflows: programs write the largest float for "no data", or in place of ∞.
    """
    try:
        array = np.asanyarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths.") from None
    if array.ndim > 2:
        array = array.squeeze()
    if array.dtype.kind == "c" and not or_field:
        raise InputError(f"{name} is complex. Give its density, abs(psi)**2.")
    if array.dtype.kind in "SU" and array.ndim == 0:
        raise InputError(f"{name} must be an array. Read a file with bec_ray.read_shot first.")
    if array.dtype.kind not in "iufc":
        raise InputError(f"{name} must hold numbers, got {array.dtype}.")
    if array.ndim != 2 or array.size == 0:
        raise InputError(f"{name} must be one 2D image, got shape {array.shape}.")
    if array.size > MAX_PIXELS:
        raise LimitError(f"{name} is {describe(array.shape)}; the limit is 8192 × 8192. Crop it.")
    kind = complex if array.dtype.kind == "c" else float
    image = np.asarray(np.ma.filled(array.astype(kind, order="C"), np.nan))
    parts = image.view(float)
    if max(np.fmax.reduce(parts, None), -np.fmin.reduce(parts, None)) > _LARGEST:
        image[np.isfinite(image) & (abs(image) > _LARGEST)] = np.nan
    return image


def as_field(values: object, name: str = "psi") -> np.ndarray:
    """A complex 2D array, with 0 for any value that is masked or not finite."""
    psi = as_image(values, name, or_field=True).astype(complex, copy=False)
    if min(psi.shape) < 2:
        raise InputError(f"{name} must be a 2D field, got shape {psi.shape}.")
    psi[~np.isfinite(psi)] = 0
    return psi


def _by_role(files: Files, lab: Lab) -> dict[str, File]:
    if isinstance(files, Mapping):
        if list(files) != [IMAGE]:
            parse_order(",".join(files))
        return dict(files)
    if isinstance(files, str) or not isinstance(files, Sequence):
        return {IMAGE: files}
    order = parse_order(lab.frames) if lab.frames else ROLES
    if len(files) != len(order):
        raise InputError(f"{len(files)} files were given for the frames {', '.join(order)}.")
    return {role: file for role, file in zip(order, files, strict=True) if role != "skip"}


def _read_frames(file: File, lab: Lab, index: int | None, limit: int) -> tuple[Frames, Contents]:
    if index is None:
        arrays, contents = _load(file, replace(lab, stack=False) if lab.stack else lab, limit)
    else:
        stacks, contents = _load_stack(file, replace(lab, stack=True), limit, stamp_of(file))
        stacks = {role: s if s.ndim > 2 else s[None] for role, s in stacks.items()}
        index = check_integer("index", index, at_most=min(map(len, stacks.values())) - 1)
        arrays = {role: stack[index] for role, stack in stacks.items()}
    try:
        return split_cube(arrays[IMAGE], lab.frames) if IMAGE in arrays else arrays, contents
    except InputError as error:
        raise InputError(f"{name_of(file)}: {error}") from None


@contextmanager
def _opened(file: File, lab: Lab, limit: int) -> Iterator[tuple[Contents, dict[str, Stored]]]:
    """A file's contents, and the arrays to load from it by role."""
    limits = Limits(limit, MAX_PIXELS)
    with open_file(file, limits, lab.labels, lab.decimal) as contents:
        if lab.stack and "{" not in (lab.array or "") + (lab.frames or ""):
            join_cells(contents)
        try:
            chosen = choose_arrays(contents.arrays, lab)
        except InputError:  # of which a lost frame may be the cause
            check_frames(contents, named(contents.arrays, lab.array) if lab.array else [])
            raise
        check_frames(contents, chosen.values())
        for stored in chosen.values():
            limits.check(stored.shape)
        yield contents, chosen


def _load(file: File, lab: Lab, limit: int) -> tuple[Frames, Contents]:
    with _opened(file, lab, limit) as (contents, chosen):
        arrays = {role: load_array(stored, lab) for role, stored in chosen.items()}
        shape = next(iter(arrays.values())).shape
        stacked = lab.stack and len(shape) > 2
        contents.columns = contents.vectors(shape[0], shape[-2:]) if stacked else {}
        return arrays, contents


@lru_cache(maxsize=3)  # a batch asks for a stack's shots one by one, from up to three files
def _load_stack(file: File, lab: Lab, limit: int, _stamp: object) -> tuple[Frames, Contents]:
    return _load(file, lab, limit)


def _density(frames: Frames, lab: Lab, told: bool) -> tuple[np.ndarray, str, dict[str, int]]:
    if IMAGE in frames:
        image = as_image(frames[IMAGE], "it", or_field=True)
        if np.iscomplexobj(image):
            return image, FIELD, {}
        if lab.max_counts is None and np.isfinite(image).all():
            return image, AS_STORED, {}
        unknown = ~np.isfinite(image)
        saturated = ~unknown & (image >= (lab.max_counts or np.inf))
        image[unknown | saturated] = np.nan
        counts = {"not a number": int(unknown.sum()), "saturated": int(saturated.sum())}
        return image, AS_STORED, counts
    frames = {role: frames[role] for role in ROLES if role in frames}
    if any(map(np.iscomplexobj, frames.values())):
        raise InputError("it holds several complex fields. Pass --stack, or choose with --array.")
    if len({frame.shape for frame in frames.values()}) > 1 or frames["atoms"].ndim != 2:
        shapes = ", ".join(f"{role} {describe(frame.shape)}" for role, frame in frames.items())
        raise InputError(f"its frames must be 2D and alike, but are {shapes}. See --stack.")
    for role in (role for role in ROLES[:2] if not frames[role].any()):
        raise InputError(f"its {role} frame is empty: the camera lost it.")
    if not told and (cause := contradiction(frames)):
        means = ", ".join(f"{np.nanmean(frame):.4g}" for frame in frames.values())
        raise InputError(
            f"its frames, with means {means}, are not {', '.join(frames)}: {cause}. Give the "
            "order with --frames, or pass --stack for three shots, or --channel for a colour."
        )
    references = None if lab.references is None else _references(lab.references, lab)
    image, masked = absorb(frames, lab, references)
    return image, COLUMN if lab.calibrated else OPTICAL, masked


def _references(path: str, lab: Lab) -> np.ndarray:
    """Probe frames from a file or a folder: lone frames, stacks of them, or raw shots' own."""
    files = search([Path(path)])[0]
    return _load_references(tuple((file, stamp_of(file)) for file in files), lab)


@lru_cache(maxsize=1)  # every shot of a batch needs the same ones
def _load_references(files: tuple[tuple[Path, object], ...], lab: Lab) -> np.ndarray:
    frames: list[np.ndarray] = []
    for file, _ in files:
        arrays = _load(file, lab, MAX_VALUES)[0]
        values = arrays.get("probe", arrays.get(IMAGE, np.empty(0)))
        shot = split_cube(values, lab.frames) if values.ndim == 3 and 3 in values.shape else None
        if shot and not contradiction(shot):
            values = shot["probe"]
        frames += list(values) if values.ndim == 3 else [values]
    if len({frame.shape for frame in frames}) > 1:
        raise InputError(f"the reference frames in {lab.references} differ in shape.")
    return np.array(frames, float)
