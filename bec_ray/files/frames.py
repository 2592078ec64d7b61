"""Which of a file's arrays is the image, or which are the atoms, probe and dark frames."""

import re
from collections.abc import Sequence

import numpy as np

from bec_ray.core.errors import InputError, LimitError
from bec_ray.files.formats.contents import Stored, check_size, describe, listing, named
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
    raise InputError(
        f"it holds several images: {listing(images)}. Choose one or a group with --array NAME, "
        "or name raw frames with --frames atoms=NAME,probe=NAME,dark=NAME."
    )


def _roles_by_name(images: Sequence[Stored]) -> list[str] | None:
    rests, roles = zip(*split_roles([image.name for image in images]), strict=True)
    return settle_roles(roles) if len({rest.casefold() for rest in rests}) == 1 else None


def load_array(stored: Stored, lab: Lab, limit: int) -> np.ndarray:
    """Load an image or a stack of them, once its header is within the limits."""
    plane = sorted(stored.shape)[-2:]
    if plane[0] * plane[1] > MAX_PIXELS and (len(stored.axes) < 3 or min(stored.axes) < 5):
        raise LimitError(f"it is {describe(stored.shape)}; the limit is 8192 × 8192. Crop it.")
    check_size(stored.size, limit)
    values = np.asarray(stored.load())
    if values.dtype.kind == "c":
        raise InputError("it is complex. Save the density, abs(psi)**2.")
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
