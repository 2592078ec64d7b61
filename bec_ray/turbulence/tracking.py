"""Vortices followed through a time series of one gas."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from bec_ray.core.errors import InputError, check_integer, check_number
from bec_ray.turbulence.shots import Configuration, Shots, common_unit, configurations

_PLACE = {"frame": pa.int64(), "time": pa.float64(), "x": pa.float64(), "y": pa.float64()}
_POINTS = pa.schema({"track": pa.int64(), **_PLACE, "charge": pa.int8()})
_EVENTS = pa.schema({"kind": pa.string(), **_PLACE, "track": pa.int64(), "partner": pa.int64()})


class Tracks(NamedTuple):
    """Lengths are in `unit`: "um", "x0" or "pixels".

    Attributes:
        points: `track`, `frame`, `time`, `x`, `y` and `charge`, for each vortex in each frame.
        events: `kind`, `frame`, `time`, `x`, `y`, `track` and `partner`. A "birth" or an
            "annihilation" is of a pair. An "entry" or an "exit" is of one vortex, and has no
            partner. The frame is the first that shows the change.
        max_step: as it was given or chosen.
    """

    points: pa.Table
    events: pa.Table
    unit: str
    max_step: float


@dataclass
class _Track:
    """`first` and `last` count only the frames that are not undetermined."""

    first: int
    last: int
    start: complex
    place: complex
    charge: int


def tracks(
    frames: Shots, times: ArrayLike | None = None, *, max_step: float | None = None, gap: int = 0
) -> Tracks:
    """Link the vortices of successive frames, with the least sum of squared steps.

    Args:
        frames: in the order of time. An undetermined one is passed over.
        times: of each frame; by default, its number.
        max_step: the furthest that a vortex moves between frames. By default it is the median
            distance between nearest neighbours.
        gap: in how many frames in a row a vortex may be missed, and keep its track.

    A vortex keeps its charge, and an unknown charge fits either. A frame whose overall sign is
    unknown takes the sign that links it best. Two vortices that appear or vanish in one frame,
    within 2 `max_step` and not of like charge, are a pair.
    """
    every = list(configurations(frames))
    clock = _checked_times(times, len(every))
    numbers = [number for number, shot in enumerate(every) if shot is not None]
    shots = [shot for shot in every if shot is not None]
    step = _spacing(shots) if max_step is None else check_number("max_step", max_step, above=0)
    gap, known, points = check_integer("gap", gap), list[_Track](), []
    alive: list[int] = []

    def row(index: int, place: complex) -> dict[str, Any]:
        number = numbers[index]
        return {"frame": number, "time": clock[number], "x": place.real, "y": place.imag}

    for index, shot in enumerate(shots):
        alive = [track for track in alive if index - known[track].last <= gap + 1]
        links, charges = _link([known[track] for track in alive], shot, step)
        for vortex, (place, charge) in enumerate(zip(shot.places, charges.tolist(), strict=True)):
            if vortex not in links:
                alive.append(len(known))
                known.append(_Track(index, index, place, place, charge))
            track = alive[links.get(vortex, -1)]
            own = known[track]
            own.last, own.place, own.charge = index, place, charge or own.charge
            points.append({"track": track, "charge": charge} | row(index, place))
    events = [
        {"kind": kind, "track": track, "partner": partner} | row(index, place)
        for index, kind, track, partner, place in _events(known, len(shots), 2 * step)
    ]
    tables = pa.Table.from_pylist(points, _POINTS), pa.Table.from_pylist(events, _EVENTS)
    return Tracks(*tables, common_unit(shots), step)


def _checked_times(times: ArrayLike | None, count: int) -> np.ndarray:
    try:
        clock = np.arange(count, dtype=float) if times is None else np.array(times, float)
        if clock.shape == (count,) and (np.diff(clock) > 0).all():
            return clock
    except TypeError, ValueError:
        pass
    raise InputError(f"times must rise, with a number for each of the {count} frames.")


def _spacing(shots: list[Configuration]) -> float:
    nearest = [shot.neighbours[1][:, 0] for shot in shots if len(shot) > 1]
    return float(np.median(np.concatenate(nearest))) if nearest else np.inf


def _pairs(apart: np.ndarray, allowed: np.ndarray, reach: float) -> tuple[np.ndarray, float]:
    """(2, pairs) of rows and columns, and what they gain: a pair at `reach` would gain nothing."""
    reach = min(reach, 2 * apart.max(initial=0) + 1)
    gains = np.where(allowed, reach**2 - apart**2, 0).clip(0)
    pairs = np.array(linear_sum_assignment(gains, maximize=True))
    return pairs[:, gains[*pairs] > 0], float(gains[*pairs].sum())


def _link(
    alive: list[_Track], shot: Configuration, step: float
) -> tuple[dict[int, int], np.ndarray]:
    """For each vortex that continues a track, its place in `alive`; and the frame's charges."""
    apart = abs(shot.places[:, None] - np.array([track.place for track in alive], complex))
    products = np.outer(shot.charges, [track.charge for track in alive])
    tried = {
        sign: _pairs(apart, sign * products >= 0, step) for sign in (1, -1)[: 2 - shot.absolute]
    }
    sign = max(tried, key=lambda sign: tried[sign][1])
    return dict(tried[sign][0].T.tolist()), sign * shot.charges


def _events(known: list[_Track], frames: int, reach: float) -> list[tuple[Any, ...]]:
    """The index of its frame, its kind, its track and partner, and its place."""
    import networkx as nx

    changes, events = defaultdict(dict), []  # type: ignore[var-annotated]
    for number, track in enumerate(known):
        if track.first:
            changes[track.first, "birth", "entry"][number] = track.start
        if track.last + 1 < frames:
            changes[track.last + 1, "annihilation", "exit"][number] = track.place
    for (index, paired, lone), places in sorted(changes.items(), key=lambda change: change[0]):
        graph = nx.Graph(
            (a, b, {"weight": abs(places[a] - places[b]) ** 2})
            for a in places
            for b in places
            if a < b
            and known[a].charge * known[b].charge <= 0
            and abs(places[a] - places[b]) < reach
        )
        for a, b in sorted(map(sorted, nx.min_weight_matching(graph))):
            events.append((index, paired, a, b, (places.pop(a) + places.pop(b)) / 2))
        events += [(index, lone, number, None, place) for number, place in places.items()]
    return events
