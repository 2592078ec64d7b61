"""From the network's maps to the field at release that explains a shot best."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
from scipy import fft
from scipy.ndimage import map_coordinates
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from bec_ray.core.flows import WallFlow
from bec_ray.phase.flight.maps import Maps, Vortices
from bec_ray.phase.flight.model import Model, Problem, Release, State, squared_wave_numbers
from bec_ray.phase.flow.frame import Frame, local_mean, sample

_PRICE = 3.0  # nats that each vortex must gain
_CLOSE = 10.0  # nats, by which a trial may lose and be fitted further
_SAME, _NEIGHBOURS, _FORGET = 2.5, 6.0, 8.0  # in the network's pixels
_FIRST, _TRIAL, _LAST = 20, 12, 15  # evaluations in each kind of fit
_TRIALS = 45
_KICKS = 1.0  # of `Model.kicks` during the trials
_KEPT = 0.3  # of the phonons, at the start of a trial
_SHARES, _WIDE = (1.3, 0.9), (0.65, 1.7, 2.5)  # factors on the views and on their mean, for lists
_ABSORBED = 1.3  # the atoms' noise over what a fit leaves of it
_UNMODELLED = 0.005  # µm²: the least such noise, which stands for the model's own errors
# Of the logarithms. A joint fit with the phonons would bias both, so they are held closely.
_MU_ERROR, _BLUR_ERROR = 0.03, 0.01
_MARGIN = 0.9  # of the grid around the cloud, in distances that sound would travel in flight

type Change = tuple[Vortices, Vortices]  # those that go, and those that come


def first_model(
    frame: Frame, pixel_um: float, maps: Maps, release: Release, mu: float
) -> tuple[Model, float, float]:
    """The model of a whole image, with the offset and the unit of its `image`.

    `mu` is the chemical potential. A blur that is no more than a pixel's is taken as not known.
    """
    step, rows, columns = 0.95 / mu**0.5, *np.nonzero(maps.amplitude > 0.2)
    axes = []
    for along, first in ((columns, maps.origin.real), (rows, maps.origin.imag)):
        width = np.ptp(along) * maps.step + 2 * _MARGIN * release.time * mu**0.5
        count = fft.next_fast_len(int(width / step), real=True)
        middle = first + maps.step * (along.min() + along.max()) / 2
        axes.append(middle + step * (np.arange(count) - (count - 1) / 2))
    x, y = axes
    at = maps.pixels(x + 1j * y[:, None])
    amplitude = map_coordinates(maps.amplitude, [at.imag, at.real], order=3).clip(0)
    stated = frame.blur > 0.3
    frame = frame.cropped(complex(x[0], y[0]) / pixel_um, complex(x[-1], y[-1]) / pixel_um)
    frame = frame.binned(int(1.2 * maps.step / pixel_um))
    pixel, places = frame.step * pixel_um, frame.image_places * pixel_um
    cloud = local_mean(frame.values, frame.weights, 1.5 * maps.step / pixel)
    offset = float(np.quantile(cloud[frame.weights > 0], 0.05))
    atoms = (np.where(frame.weights > 0, frame.values, cloud) - offset).sum() * pixel**2
    unit = float(abs(atoms) / ((amplitude**2).sum() * step**2))
    image = np.where(frame.weights > 0, frame.values - offset, 0) / unit
    blur = max(frame.blur * pixel if stated else 0.9 * maps.step, 0.65 * step)
    finest = np.diff(np.diff(image, 2, 0), 2, 1) / 6
    white = float(np.median(finest**2)) / 0.455 + 1e-5
    prior = [(0, 0.3), (0, 0.1), (np.log(mu), _MU_ERROR), (np.log(blur), _BLUR_ERROR)]
    model = Model(
        image.astype(np.float32),
        frame.weights.clip(0, 1),
        (places[0].real, places[:, 0].imag),
        amplitude.astype(np.float32),
        (x, y),
        WallFlow(amplitude),
        release,
        mu,
        np.array(prior),
        white,
        15 * white + 0.01,
        (cloud - offset) / unit,
    )
    return model, offset, unit


def with_noise_of(model: Model, state: State) -> Model:
    """With the noise that this state leaves, as a white part and the atoms' blurred one."""
    predicted = Problem(model, state).image(state, model.pixel_axes)
    known = model.weights > 0
    model = replace(model, density=predicted - predicted.min())
    power = abs(fft.rfft2((model.image - predicted) * known)).ravel() ** 2 / known.sum()
    passed = model.transfer(squared_wave_numbers(known.shape, model.pixel)).ravel()
    parts, levels = np.array([1 + 0 * passed, passed * model.density[known].mean()]), np.ones(2)
    for _ in range(30):  # the likeliest levels, by steps that keep them positive
        expected = levels @ parts
        levels *= (parts @ (power / expected**2)) / (parts @ (1 / expected))
    return replace(
        model, white=levels[0] + 1e-5, counting=_ABSORBED * levels[1] + _UNMODELLED / model.pixel**2
    )


@dataclass(frozen=True, eq=False)
class Found:
    """`margins` has, for each vortex, the nats lost by the best trial without it; ∞ if none was."""

    model: Model
    state: State
    lists: list[Vortices]
    margins: np.ndarray


def search(model: Model, maps: Maps, lists: list[Vortices] | None = None) -> Found:
    """Start from the mean of the views, and try each place where another list differs from it.

    `lists` replaces those of the views.
    """
    mean = maps.densities.mean(axis=0)
    if lists is None:
        views = (share * view for share, view in zip(cycle(_SHARES), maps.densities))
        lists = [maps.decoded(each) for each in (mean, *views, *(s * mean for s in _WIDE))]
    exact, model = model.kicks, replace(model, kicks=_KICKS)
    best = model.fitted(model.start(lists[0]), _FIRST)
    model = with_noise_of(model, best)
    best = _inside(model, model.fitted(best, _TRIAL))
    lost: list[tuple[Vortices, float]] = []
    tried: list[Change] = []
    changes = _ranked(model, best, lists, maps.step, tried)
    for _ in range(_TRIALS):
        if not changes:
            break
        gone, added = changes.pop()
        tried += [(gone, added), (added, gone)]
        kept = best.vortices[~np.isin(best.vortices.places, gone.places)]
        # The phonons have made up for what was wrong, and would hold the trial back.
        waves = best.waves * np.array([[_KEPT], [_KEPT], [1]], np.float32)
        trial = model.fitted(replace(best, vortices=kept + added, waves=waves), _TRIAL)
        trial = _inside(model, trial)
        if 0 < _price(trial) - _price(best) < _CLOSE:
            trial = _inside(model, model.fitted(trial, _TRIAL))
        gain = _price(best) - _price(trial)
        lost.append((added if gain > 0 else gone, abs(gain)))
        if gain > 0:
            best = _inside(model, model.fitted(trial, _TRIAL // 2))
            # What failed beside this change may succeed now.
            moved = (gone + added).places[:, None]
            tried = [
                (a, b)
                for a, b in tried[:-2]
                if abs((a + b).places - moved).min() > _FORGET * maps.step
            ] + tried[-2:]
            changes = _ranked(model, best, lists, maps.step, tried)
    model = replace(with_noise_of(model, best), kicks=exact)
    best = _inside(model, model.fitted(best, _LAST))
    margins = np.full(len(best.vortices), np.inf)
    for vortices, nats in lost:
        doubted = paired(best.vortices, vortices, _SAME * maps.step) >= 0
        margins[doubted] = np.minimum(margins[doubted], nats)
    return Found(model, best, lists, margins)


def _price(state: State) -> float:
    return state.cost + _PRICE * len(state.vortices)


def _ranked(
    model: Model, state: State, lists: list[Vortices], pixel: float, tried: list[Change]
) -> list[Change]:
    """The changes that the lists suggest, with the most promising last.

    That is one which many lists make, where the vortices alone explain the shot worst.
    """
    calm = replace(state, waves=state.waves * np.array([[0], [0], [1]], np.float32))
    rest = model.image - Problem(model, calm).image(calm, model.pixel_axes)
    tension = local_mean(rest**2, model.weights, 2.5 * pixel / model.pixel)
    first = complex(model.pixel_axes[0][0], model.pixel_axes[1][0])
    changes: list[Change] = []
    votes: list[float] = []
    for each in lists:
        for change in _changes(state.vortices, each, pixel):
            same = (i for i, other in enumerate(changes) if _alike(change, other, pixel))
            if (index := next(same, len(votes))) == len(votes):
                changes.append(change)
                votes.append(0)
            votes[index] += 1
    promise = [
        count * sample(tension, ((gone + added).places - first) / model.pixel).mean()
        for count, (gone, added) in zip(votes, changes, strict=True)
    ]
    fresh = (changes[index] for index in np.argsort(promise))
    return [each for each in fresh if not any(_alike(each, old, pixel) for old in tried)]


def _inside(model: Model, state: State) -> State:
    """Without the vortices that the fit has pushed out of the cloud."""
    vortices = state.vortices
    return replace(
        state, vortices=vortices[sample(model.amplitude, model.points(vortices.places)) > 0.1]
    )


def paired(these: Vortices, those: Vortices, reach: float) -> np.ndarray:
    """For each of `these`, the index of a partner of its own sign within `reach`, or −1."""
    apart = abs(these.places[:, None] - those.places)
    apart[(apart > reach) | (these.charges[:, None] != those.charges)] = 1e6
    rows, columns = linear_sum_assignment(apart)
    partners = np.full(len(these), -1)
    partners[rows] = np.where(apart[rows, columns] <= reach, columns, -1)
    return partners


def _changes(old: Vortices, new: Vortices, pixel: float) -> Iterator[Change]:
    """What goes and what comes, in each neighbourhood where two lists differ, and singly."""
    partners = paired(old, new, _SAME * pixel)
    gone, added = old[partners < 0], new[~np.isin(np.arange(len(new)), partners)]
    places = (gone + added).places
    count, groups = connected_components(abs(places[:, None] - places) < _NEIGHBOURS * pixel)
    for group in range(count):
        yield gone[groups[: len(gone)] == group], added[groups[len(gone) :] == group]
    for index in np.flatnonzero(np.bincount(groups)[groups] > 1):
        alone = np.arange(len(places)) == index
        yield gone[alone[: len(gone)]], added[alone[len(gone) :]]


def _alike(one: Change, other: Change, pixel: float) -> bool:
    pairs = list(zip(one, other, strict=True))
    return all(len(a) == len(b) for a, b in pairs) and all(
        any(abs(z - w) < _SAME * pixel and q == r for w, r in zip(b.places, b.charges, strict=True))
        for a, b in pairs
        for z, q in zip(a.places, a.charges, strict=True)
    )
