"""Finding the shots that a command was given, once or as a camera writes them, and reading them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bec_ray.core.errors import InputError
from bec_ray.files.folders import Source, files_in, group_frames
from bec_ray.files.formats import SUFFIXES, stamp_of
from bec_ray.files.frames import IMAGE, split_role
from bec_ray.files.readers import AS_STORED, Shot, count_shots, read_shot
from bec_ray.imaging.lab import Lab

POLL_S = 0.25
QUIET_S = 1.0  # a file that has not changed for so long is tried
PATIENCE_S = 30.0  # and one that is still unreadable after so long is reported

# Shots that `watch_sources` read to see that they are whole, until its caller asks for them.
_checked: dict[tuple[object, int | None, Lab], Shot] = {}
_HELD_BYTES = 2**28  # the rest of a larger backlog is read again


def find_sources(inputs: Sequence[Path], lab: Lab) -> list[Source]:
    sources = group_frames(files_in(inputs, SUFFIXES), lab)
    return [shot for source in sources for shot in _unstack(source, lab)]


def read_source(source: Source, lab: Lab) -> Shot:
    if source.problem:
        raise InputError(source.problem)
    if shot := _checked.pop((source.files, source.index, lab), None):
        return shot
    files = dict(source.files)
    # A list has its order checked against the frames, as a cube has.
    assumed = lab.triples and not lab.frames
    return read_shot(
        files.get(IMAGE) or (source.paths if assumed else files), lab, index=source.index
    )


def _unstack(source: Source, lab: Lab) -> list[Source]:
    if not lab.stack or source.problem:
        return [source]
    try:
        count = count_shots(source.path, lab)
    except InputError as error:
        return [replace(source, problem=str(error))]
    return [replace(source, name=f"{source.name}-{i:04}", index=i) for i in range(count)]


def watch_sources(inputs: Sequence[Path], lab: Lab) -> Iterator[list[Source]]:
    """Yield the shots that are newly whole or have changed, for ever, and [] while there are none.

    Polling works on every platform and on network drives, where change notices do not.
    """
    changed: dict[Source, tuple[object, float]] = {}
    handled: dict[Source, object] = {}
    tried: dict[Source, float] = {}
    while True:
        ready = []
        for source in group_frames(files_in(inputs, SUFFIXES, may_be_empty=True), lab):
            stamp, now = list(map(stamp_of, source.paths)), time.monotonic()
            if source not in changed or changed[source][0] != stamp:
                changed[source] = stamp, now
            quiet = now - changed[source][1]
            if handled.get(source) == stamp or min(quiet, now - tried.get(source, 0)) < QUIET_S:
                continue
            shots, tried[source] = _unstack(source, lab), now
            if quiet > PATIENCE_S or _is_whole(shots[-1], lab):
                handled[source] = stamp
                ready += shots
        try:
            yield ready
        finally:
            _checked.clear()
        time.sleep(POLL_S)


def _is_whole(source: Source, lab: Lab) -> bool:
    try:
        shot = read_source(source, lab)
    except InputError:
        return False
    # A file that is named as a raw frame may have fellows yet to come.
    few = len(source.files) == 2 or shot.unit == AS_STORED
    whole = lab.triples or not (few and split_role(source.path.stem)[1])
    if whole and sum(held.image.nbytes for held in _checked.values()) < _HELD_BYTES:
        _checked[source.files, source.index, lab] = shot
    return whole
