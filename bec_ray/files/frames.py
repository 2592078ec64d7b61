"""Which of a file's arrays is the image, or which are the atoms, probe and dark frames."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from bec_ray.core.errors import BadShotError, InputError
from bec_ray.files.formats.contents import (
    CELL,
    SMALLEST_SIDE,
    Contents,
    Stored,
    describe,
    listing,
    named,
)
from bec_ray.imaging.absorption import Frames
from bec_ray.imaging.lab import CHANNELS, Lab

MAX_PIXELS = 8192 * 8192
ROLES = ("atoms", "probe", "dark")
IMAGE = "image"  # the role of a frame that is a density already

# "background" is the dark frame in one lab and the probe in another, so it has a role of its own.
_WORDS = {
    "atoms": r"(?:(?:probe_)?with_)?atoms?|pwa|wa|shadow|abs(?:orption)?",
    "probe": r"(?:probe_)?(?:no|without|wo)_atoms?|pwoa|woa|probe|light|bright|flat(?:_field)?"
    r"|beam|laser|ref(?:erence)?",
    "dark": r"dark(?:_field)?|df|(?:no|without|wo)_(?:light|probe|beam|laser)",
    "background": r"back_ground|bg|bkg|bgd|bkgd|bkgnd",
}
# These name any picture, so they mean the atoms only beside a probe frame of the same name.
_PLAIN_WORDS = r"image|img|picture|pic|signal|sig|cloud|raw|data"


def _whole_word(pattern: str) -> re.Pattern[str]:
    """In any case, and ended by anything but a letter, or by a capital as in DarkImage."""
    step = "(?<=[a-z])(?=[A-Z])"
    pattern = pattern.replace("_", "[-_ ]?")
    return re.compile(f"(?:(?<![A-Za-z])|{step})(?i:{pattern})(?:(?![A-Za-z])|{step})")


_ROLE = _whole_word("|".join(f"(?P<{role}>{words})" for role, words in _WORDS.items()))
_PLAIN = _whole_word(_PLAIN_WORDS)


def split_role(name: str) -> tuple[str, str | None]:
    """A name without its last word for a frame, and that frame's role: "run3_atoms" is atoms."""
    found = list(_ROLE.finditer(name))
    return (_without(found[-1]), found[-1].lastgroup) if found else (name, None)


def _without(word: re.Match[str]) -> str:
    before, after = word.string[: word.start()], word.string[word.end() :]
    return (before.rstrip("-_. ") + after).strip("-_. /")


def split_roles(names: Sequence[str]) -> list[tuple[str, str | None]]:
    """`split_role` of names that lie side by side.

    A name with no role is the atoms frame of a probe that lacks one, as Image_7 is of Probe_7 and
    shot7 of shot7_probe. Where one Image is, so is every other, whose probe may be yet to come.
    """
    splits = [split_role(name) for name in names]
    lacking = {rest for rest, role in splits if role} - {r for r, role in splits if role == "atoms"}
    plain = {
        name: {word[0]: _without(word) for word in _PLAIN.finditer(name)}
        for name, role in splits
        if role is None and lacking
    }
    used = {word for rests in plain.values() for word, rest in rests.items() if rest in lacking}
    for place, name in enumerate(names):
        rests = [rest for word, rest in plain.get(name, {}).items() if word in used]
        if name in plain and (rests := [r for r in (name, *rests) if r in lacking] or rests):
            splits[place] = rests[0], "atoms"
    return splits


def settle_roles(roles: Sequence[str | None]) -> list[str] | None:
    """The roles of two or three frames, with "background" found by elimination; else None."""
    left = [role for role in ROLES if role not in roles]
    if len(roles) == 3 and left in (["probe"], ["dark"]) and "background" in roles:
        roles = [left[0] if role == "background" else role for role in roles]
    complete = len(set(roles)) == len(roles) and set(roles) in ({*ROLES}, {*ROLES[:2]})
    return [str(role) for role in roles] if complete else None


def parse_order(frames: str) -> list[str]:
    order = [word.strip().lower() for word in frames.split(",")]
    if settle_roles(kept := [word for word in order if word != "skip"]) != kept:
        raise InputError(
            f"frames must be an order, as atoms,probe,dark (skip leaves a frame out, and dark may "
            f"be absent), or names, as atoms=A,probe=B,dark=C. Got {frames!r}."
        )
    return order


def choose_arrays(arrays: Sequence[Stored], lab: Lab) -> dict[str, Stored]:
    """The arrays to load, by role. A cube or a single image has the role IMAGE."""
    if lab.array is not None:
        arrays = named(arrays, lab.array)
    arrays = [a for a in arrays if a.size]
    images = [a for a in arrays if len(a.axes) > 1] or [a for a in arrays if len(a.shape) == 2]
    if not images:
        raise InputError(f"it holds no 2D array{f', only {listing(arrays)}' if arrays else ''}.")
    if lab.frames and "=" in lab.frames:
        pairs = [pair.partition("=") for pair in lab.frames.split(",")]
        roles = parse_order(",".join(pair[0] for pair in pairs))
        chosen = [named(images, pair[2].strip()) for pair in pairs]
        if all(len(found) == 1 for found in chosen):
            return {role: found[0] for role, found in zip(roles, chosen, strict=True)}
    elif len(images) == 1:
        return {IMAGE: images[0]}
    elif by_name := _roles_by_name(images):
        return dict(zip(by_name, images, strict=True))
    elif lab.frames and len(order := parse_order(lab.frames)) == len(images):
        return dict(zip(order, images, strict=True))
    if all(CELL.search(image.name) for image in images):
        advice = "They must be of one shape" if lab.stack else "Pass --stack if they are shots"
        raise InputError(
            f"it holds cells: {listing(images)}. {advice}, or choose one with --array."
        )
    raise InputError(
        f"it holds several images: {listing(images)}. Choose one or a group with --array NAME, "
        "or name raw frames with --frames atoms=NAME,probe=NAME,dark=NAME."
    )


def _roles_by_name(images: Sequence[Stored]) -> list[str] | None:
    rests, roles = zip(*split_roles([image.name for image in images]), strict=True)
    return settle_roles(roles) if len({rest.casefold() for rest in rests}) == 1 else None


def check_frames(contents: Contents, chosen: Iterable[Stored]) -> None:
    """Refuse a shot that its file marks as failed, or of whose frames one is empty."""
    names = [stored.name for stored in chosen]
    for group in contents.failed:
        if not names or any(
            f"/{name}/".startswith(f"/{group}/".replace("//", "/")) for name in names
        ):
            raise BadShotError("it is marked failed_shot: the camera lost a frame.")
    rests = {split_role(name)[0].casefold() for name in names}
    for stored in contents.arrays:
        rest, role = split_role(stored.name)
        if role and not stored.size and (not names or rest.casefold() in rests):
            raise BadShotError(f"its frame {stored.name} is empty: the camera lost it.")


def join_cells(contents: Contents) -> None:
    """Make a stack of each MATLAB cell array of images, and a vector of each of numbers.

    An empty cell becomes an image of NaN, so that the others keep their places.
    """
    cells: dict[str, dict[int, Stored]] = defaultdict(dict)
    numbers = (
        Stored(name, (), partial(np.asarray, value))
        for name, value in contents.variables.items()
        if not isinstance(value, str)
    )
    for stored in (*contents.arrays, *numbers):
        if place := CELL.search(stored.name):
            cells[CELL.sub("", stored.name, count=1)][int(place[1])] = stored
    for name, parts in cells.items():
        shapes = {part.shape for part in parts.values() if part.size}
        if len(shapes) == 1:
            shape, joined = (max(parts), *shapes.pop()), {part.name for part in parts.values()}
            contents.arrays = [stored for stored in contents.arrays if stored.name not in joined]
            contents.variables = {k: v for k, v in contents.variables.items() if k not in joined}
            contents.arrays.append(
                Stored(name, shape, partial(_stack_cells, parts, shape), cells=True)
            )


def _stack_cells(parts: dict[int, Stored], shape: tuple[int, ...]) -> np.ndarray:
    filled = {number: part.load() for number, part in parts.items() if part.size}
    blank = np.broadcast_to(np.float32("nan"), shape[1:])
    return np.stack([filled.get(number, blank) for number in range(1, shape[0] + 1)])


def shot_axis(stored: Stored, lab: Lab) -> int | None:
    """The axis that counts a stack's shots, or None if only its values can tell."""
    shape = stored.shape
    if lab.stack_axis or stored.cells or stored.colour or len(shape) < 3:
        return -1 if lab.stack_axis == "last" and len(shape) > 2 and not stored.cells else 0
    if shape[2] < SMALLEST_SIDE <= min(shape[:2]):
        return -1
    return None if stored.matlab and len(shape) == 3 else 0


def _axis_without_cloud(values: np.ndarray) -> int:
    """A cloud rises and falls along the axes of its image, and not from shot to shot."""
    values = abs(values) ** 2 if np.iscomplexobj(values) else values

    def bump(axis: int) -> float:
        others = tuple({0, 1, 2} - {axis})
        profile = np.nansum(values, others, float) * values.shape[axis]
        return float(np.ptp(profile - np.linspace(profile[0], profile[-1], len(profile))))

    first, middle, last = map(bump, range(3))
    if last >= 0.3 * middle and last >= 0.3 * first:
        return 0
    if first > 3 * last:
        return -1
    raise InputError(
        f"it is {describe(values.shape)}, and either end axis may count its shots. Pass "
        "--stack-axis first, or --stack-axis last."
    )


def load_array(stored: Stored, lab: Lab) -> np.ndarray:
    """Load an image or a stack of them, with the shots along its first axis."""
    values = np.asarray(stored.load())
    if stored.frames == 0:
        raise InputError("its index starts again for each frame, but the last frame is cut short.")
    if stored.frames > 1:
        values = values.reshape(stored.frames, -1, values.shape[1])
    elif lab.stack:
        axis = shot_axis(stored, lab)
        values = np.moveaxis(values, _axis_without_cloud(values) if axis is None else axis, 0)
    if lab.channel and not lab.stack and values.ndim == 3 and len(values) in (3, 4):
        values = np.moveaxis(values, 0, 2) if values.shape[2] > 4 else values  # planar colour
    photo = values.ndim == 3 and values.shape[2] in (3, 4) and min(values.shape[:2]) > 4
    if (stored.colour and not lab.frames) or (photo and lab.channel):
        return _one_channel(values, lab.channel)
    if photo and values.dtype == np.uint8 and not lab.frames and not lab.stack:
        return _one_channel(values, None)
    return values.squeeze() if values.ndim > 2 + lab.stack else values


def _one_channel(values: np.ndarray, channel: str | None) -> np.ndarray:
    if values.shape[-1] < 3 or (values[..., 1:3] == values[..., :1]).all():
        return values[..., 0]  # grey, however it was stored
    if channel is None:
        raise InputError(
            f"it is a colour picture ({describe(values.shape)}). Choose --channel red, green or "
            "blue, or pass --frames atoms,probe,dark if the channels are raw frames. A picture "
            "drawn with a colour map is no measurement: save the counts."
        )
    return values[..., CHANNELS.index(channel)]


def split_cube(values: np.ndarray, frames: str | None) -> Frames:
    """A 2D array as the image, or a cube as its frames, which may lie along either end axis."""
    if values.ndim == 2 and frames is None:
        return {IMAGE: values}
    order = parse_order(frames) if frames else list(ROLES)
    if values.ndim == 3 and len(order) in (values.shape[0], values.shape[2]):
        cube = values if len(values) == len(order) else np.moveaxis(values, 2, 0)
        return dict(zip(order, cube, strict=True))
    if values.ndim == 2:
        raise InputError(
            "it holds one frame, but --frames lists several. If each frame is a file of its own, "
            "pass --triples."
        )
    raise InputError(
        f"it is a stack of shape {describe(values.shape)}. Say what each frame is, as in --frames "
        "atoms,probe,dark,skip, or pass --stack if its first axis counts shots."
    )
