"""From the network's maps to the field at release that explains a shot best."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle, product

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from bec_ray.phase.flight.maps import Maps, Vortices, paired
from bec_ray.phase.flight.model import Model, Problem, State
from bec_ray.phase.flight.shot import with_noise_of
from bec_ray.phase.flow.frame import local_mean, sample
from bec_ray.scenes.scores import fidelity

_TRUST = 2.0  # nats of the fit that one of the network's is worth, since the fit's model is rough
_CLOSE = 10.0  # nats, by which a trial may lose and be fitted further
SAME, _NEIGHBOURS, _FORGET = 2.5, 6.0, 8.0  # in the network's pixels
_FIRST, _TRIAL, _LAST = 16, 20, 15  # evaluations in each kind of fit, at most
_EVALUATIONS = 1200  # in all the trials
_KICKS = 1.0  # of `Model.kicks` during the trials
_CALMED = 6.0  # the r² around a change, in ħt/m, within which a trial starts without phonons
_SHARES, _WIDE = (1.3, 0.9), (0.65, 1.7, 2.5)  # factors on the views and on their mean, for lists
_NONE = Vortices(np.zeros(0, complex), np.zeros(0, int))


@dataclass(frozen=True, eq=False)
class Change:
    """The vortices that go, and those that come."""

    gone: Vortices
    added: Vortices

    @property
    def places(self) -> np.ndarray:
        return np.concatenate([self.gone.places, self.added.places])

    @property
    def marks(self) -> list[float]:
        """Numbers that lie close together, in µm, for changes that are alike."""
        marks = []
        for each in self.gone, self.added:
            middle = each.places.sum() / max(len(each), 1)
            marks += [1e3 * len(each), 1e3 * each.charges.sum(), middle.real, middle.imag]
        return marks


@dataclass(frozen=True, eq=False)
class Rival:
    """A `change` that lost by so many `nats`, and the `overlap` of its field with the winner's."""

    change: Change
    nats: float
    overlap: float


@dataclass(frozen=True, eq=False)
class Found:
    """The best state, with the `lists` that the network suggested, and the trials that lost."""

    model: Model
    state: State
    lists: list[Vortices]
    rivals: list[Rival]

    @property
    def vortices(self) -> Vortices:
        """Without those that stand for a current around a hole."""
        return self.state.vortices[self.model.in_gas(self.state.vortices.places)]

    @property
    def currents(self) -> list[int]:
        """The quanta of circulation around each of the model's holes."""
        hidden = self.state.vortices[~self.model.in_gas(self.state.vortices.places)]
        return [
            int(hidden.charges[self.model.hole_of(hidden.places) == hole].sum())
            for hole in self.model.holes
        ]


def search(model: Model, maps: Maps, start: Vortices | None = None) -> Found:
    """Start from the mean of the views, and try the changes that promise most, one at a time.

    Of a given `start`, only the currents around holes may change.
    """
    mean = maps.densities.mean(axis=0)
    views = (share * view for share, view in zip(cycle(_SHARES), maps.densities))
    lists = [maps.decoded(each) for each in (mean, *views, *(s * mean for s in _WIDE))]
    exact, model = model.kicks, replace(model, kicks=_KICKS)
    best = model.fitted(model.start(lists[0] if start is None else start), _FIRST)
    model = with_noise_of(model, best)
    best = _inside(model, model.fitted(best, _FIRST))
    best, rivals = _improved(model, maps, best, lists if start is None else [])
    model = replace(with_noise_of(model, best), kicks=exact)
    return Found(model, _inside(model, model.fitted(best, _LAST)), lists, rivals)


def _improved(
    model: Model, maps: Maps, best: State, lists: list[Vortices]
) -> tuple[State, list[Rival]]:
    def price(vortices: Vortices) -> float:
        """The nats that vortices must gain, where the network does not expect them."""
        places = vortices[model.in_gas(vortices.places)]
        odds = maps.masses(places)[:, 0].mean(axis=0).clip(0, 1) + 0.02
        return -_TRUST * float(np.log(odds).sum())

    rivals: list[Rival] = []
    tried: list[Change] = []
    changes, spent = _ranked(model, maps, best, lists, tried), 0
    while changes and spent < _EVALUATIONS:
        change = changes.pop()
        undone, bar = Change(change.added, change.gone), best.cost + price(best.vortices)
        tried += [change, undone]
        trial = _changed(model, best, change)
        trial = model.fitted(trial, _TRIAL, bar - price(trial.vortices) + _CLOSE)
        trial, spent = _inside(model, trial), spent + trial.evaluations + 1
        if trial.cost + price(trial.vortices) < bar:  # and still, with its own wall's flow?
            trial, spent = _inside(model, model.fitted(trial, _TRIAL // 4)), spent + _TRIAL // 3
        nats = trial.cost + price(trial.vortices) - bar
        overlap = fidelity(trial.psi, best.psi, conjugate=False)
        if nats >= 0:
            rivals.append(Rival(change, nats, overlap))
            continue
        best = trial
        # What failed beside this change may succeed now.
        tried = [
            each
            for each in tried
            if abs(each.places - change.places[:, None]).min() > _FORGET * maps.step
        ] + [undone]
        if model.in_gas(change.places).any():  # only a hole's current may change so again
            tried.append(change)
        rivals = [each for each in rivals if each.change in tried] + [Rival(undone, -nats, overlap)]
        changes = _ranked(model, maps, best, lists, tried)
    return best, rivals


def _changed(model: Model, state: State, change: Change) -> State:
    """The other vortices start upstream of the new flow, so that their holes stay in the shot."""
    kept = state.vortices[~np.isin(state.vortices.places, change.gone.places)]
    apart, time = kept.places[:, None] - change.places, model.release.time
    flow = (
        1j
        * apart
        / (abs(apart) ** 2 + 2 * time)
        @ np.r_[-change.gone.charges, change.added.charges]
    )
    vortices = Vortices(kept.places - time * flow, kept.charges) + change.added
    # Nearby, the phonons have made up for what was wrong, and would hold the trial back.
    grid = model.axes[0] + 1j * model.axes[1][:, None]
    distance = abs(grid - change.places[:, None, None]).min(axis=0)
    waves = model.windowed(state.waves[:2], 1 - np.exp(-(distance**2) / (_CALMED * time)))
    return replace(state, vortices=vortices, waves=np.r_[waves, state.waves[2:]])


def _ranked(
    model: Model, maps: Maps, state: State, lists: list[Vortices], tried: list[Change]
) -> list[Change]:
    """The changes that are still to be tried, with the most promising last.

    That is one with many votes, where the vortices alone explain the shot worst.
    """
    calm = replace(state, waves=state.waves * np.array([[0], [0], [1]], np.float32))
    rest = model.image - Problem(model, calm).image(calm, model.pixel_axes)
    tension = local_mean(rest**2, model.weights, 2.5 * maps.step / model.pixel)
    pixels = model.pixel_axes[0] + 1j * model.pixel_axes[1][:, None]
    voted = [(each, np.inf) for each in _currents(model, state.vortices)]
    if lists:
        worst = pixels.flat[(tension * model.in_gas(pixels)).argmax()]
        voted += _suggested(maps, state.vortices, lists, worst)
    if not voted:
        return []
    changes, votes = zip(*voted, strict=True)
    marks, count = np.array([each.marks for each in (*changes, *tried)]), len(changes)
    alike = cdist(marks[:count], marks, "chebyshev") < 0.8 * SAME * maps.step
    first = alike.argmax(axis=1)
    fresh = np.flatnonzero((first == np.arange(count)) & ~alike[:, count:].any(axis=1))
    strain = [
        sample(tension, (changes[i].places - pixels[0, 0]) / model.pixel).mean() for i in fresh
    ]
    return [changes[i] for i in fresh[np.argsort(np.bincount(first, votes)[fresh] * strain)]]


def _suggested(
    maps: Maps, vortices: Vortices, lists: list[Vortices], worst: complex
) -> Iterator[tuple[Change, float]]:
    """With their votes: what each list would change, each sign reversed, and one vortex more."""
    for new in lists:
        yield from ((each, 1) for each in _changes(vortices, new, maps.step))
    own, other = maps.masses(vortices).mean(axis=0) + 0.02
    for index, odds in enumerate(other / own):
        one = vortices[np.array([index])]
        yield Change(one, Vortices(one.places, -one.charges)), 3 * odds**0.5
    for sign in 1, -1:
        yield Change(_NONE, Vortices(np.array([worst]), np.array([sign]))), 0.7


def _currents(model: Model, vortices: Vortices) -> Iterator[Change]:
    """One quantum more, and one less, around each hole, and all currents reversed."""
    if len(hidden := vortices[~model.in_gas(vortices.places)]):
        yield Change(hidden, Vortices(hidden.places, -hidden.charges))
    for hole, sign in product(model.holes, (1, -1)):
        against = np.flatnonzero((hidden.charges == -sign) & (model.hole_of(hidden.places) == hole))
        more = Change(_NONE, Vortices(np.array([hole]), np.array([sign])))
        yield Change(hidden[against[:1]], _NONE) if len(against) else more


def _inside(model: Model, state: State) -> State:
    """Without the vortices that the fit has pushed out of the cloud's outline."""
    at = model.points(state.vortices.places)
    return replace(state, vortices=state.vortices[sample(model.outline * 1.0, at) > 0.5])


def _changes(old: Vortices, new: Vortices, pixel: float) -> Iterator[Change]:
    """What goes and what comes, in each neighbourhood where two lists differ, and singly."""
    partners = paired(old, new, SAME * pixel)
    gone, added = old[partners < 0], new[~np.isin(np.arange(len(new)), partners)]
    places = (gone + added).places
    count, groups = connected_components(abs(places[:, None] - places) < _NEIGHBOURS * pixel)
    for group in range(count):
        yield Change(gone[groups[: len(gone)] == group], added[groups[len(gone) :] == group])
    for index in np.flatnonzero(np.bincount(groups)[groups] > 1):
        alone = np.arange(len(places)) == index
        yield Change(gone[alone[: len(gone)]], added[alone[len(gone) :]])
