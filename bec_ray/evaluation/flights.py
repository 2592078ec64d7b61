"""A lab's best flight, and the change to its imaging that would help most."""

import math
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bec_ray.core.flows import FLIGHT_PIXEL
from bec_ray.core.machine import cpu_count
from bec_ray.core.progress import Progress
from bec_ray.evaluation.config import PlanConfig
from bec_ray.evaluation.tally import Tally, reconstructed, standard_error, stated
from bec_ray.files.pool import in_processes
from bec_ray.phase.flight.maps import Maps, Vortices, look
from bec_ray.phase.flow.frame import Frame, sample
from bec_ray.phase.observation import UnexplainedError
from bec_ray.scenes.lab_shot import LabShot

if TYPE_CHECKING:  # the pool's processes import this module, and need no torch
    from bec_ray.scenes.lab import Released, SimulatedLab

_SPANS = (5, 8, 12, 19, 30)  # μt/ħ of the flights that are tried
_FITS_S, _CHANGES_S = 42.0, 52.0  # from the start, after which no more of each is begun
_GASES, _FEWEST = 16, 2  # on which the changes are tried
_ALIKE = 1.5
_SURE = 3  # fewer shots of each flight do not show their scatter
_USUAL_RADIUS = 40.0  # in healing lengths; a larger cloud gets fewer shots
_FIGURES = "recall", "precision", "signed", "right_signs", "fidelity"


@dataclass(frozen=True, eq=False)
class FlightPlan:
    """What `plan_flight` found.

    Attributes:
        flights: by the time of flight in ms, the tally of each shot.
        shot: one after the best flight.
        changes: by the description of each, its factor on the network's error at that flight.
    """

    lab: SimulatedLab
    flights: dict[float, list[Tally]]
    shot: LabShot
    changes: dict[str, float]

    @property
    def best_ms(self) -> float:
        return _best(self.flights)

    def curve(self, figure: str) -> tuple[list[float], list[float]]:
        """A figure of `Tally` at each flight, and its standard error."""
        shots = self.flights.values()
        values = [getattr(Tally.total(each), figure) for each in shots]
        return values, [standard_error(each, figure) for each in shots]

    @property
    def advice(self) -> list[str]:
        best = Tally.total(self.flights[self.best_ms])
        flight = f"The best flight is {self.best_ms:g} ms."
        if len(good := _good(self.flights)) > 1:
            flight += f" These shots cannot tell {good[0]:g} to {good[-1]:g} ms apart."
        if not best.right > best.true / 4:
            flight = f"No flight gives the charges. The best is {self.best_ms:g} ms."
        if (shots := min(map(len, self.flights.values()))) < _SURE:
            few = f"{shots} shot{'s' * (shots > 1)}"
            flight += f" That is a guess from {few} of each; --shots {2 * _SURE} is surer."
        ranked = sorted(self.changes, key=self.changes.__getitem__)
        change = f"What would help most is {ranked[0]}."
        if not self.changes[ranked[0]] < 0.9:
            change = "No one change of the imaging would help much."
        return [
            f"{flight} {change}",
            "At that flight, the error in the network's map of the charges changes by",
            *(f"  {self.changes[name] - 1:+5.0%} with {name}" for name in ranked),
        ]

    def lines(self) -> Iterator[str]:
        own = self.lab.experiment.flight.tof_ms
        yield f"{self.lab.summary} Simulated, with standard errors:"
        yield "flight/ms  shots" + "".join(f"{name.replace('_', ' '):>13}" for name in _FIGURES)
        curves = [self.curve(name) for name in _FIGURES]
        for row, (tof_ms, shots) in enumerate(self.flights.items()):
            cells = (_cell(values[row], errors[row]) for values, errors in curves)
            yield f"{tof_ms:9g} {len(shots):6}{''.join(cells)}{'  yours' * (tof_ms == own)}"
        yield from self.advice


def _cell(value: float, error: float) -> str:
    spread = "" if math.isnan(error) else f"±{error:.2f}"
    return f"{'-' if math.isnan(value) else f'{value:.2f}':>8}{spread:5}"


def plan_flight(
    config: PlanConfig, start: float | None = None, progress: Progress | None = None
) -> FlightPlan:
    """Reconstruct the same gases after each flight, as the lab would its own shots.

    Without `config.shots`, it takes as many as end within a minute of the time `start`.
    """
    from bec_ray.scenes.lab import seeded

    start = math.inf if config.shots else start or time.time()
    lab, report = config.simulated(), progress or (lambda *_: None)
    share = min(1, (_USUAL_RADIUS * lab.healing / lab.radius) ** 2)
    rounds = config.shots or math.ceil(min(5 * cpu_count(), 40) * share)
    with seeded(config.seed):
        gases = _typical_first(lab, max(rounds, math.ceil(_GASES * share), _FEWEST))
        labs = {ms: lab.having(flight={"tof_ms": ms}) for ms in _ladder(lab)}
        tasks = [
            (own.shot(gas), stated(own.experiment), start + _FITS_S if turn else math.inf)
            for turn, gas in enumerate(gases[:rounds])
            for own in labs.values()
        ]
    flights: dict[float, list[Tally]] = {ms: [] for ms in labs}
    total = len(tasks) + len(gases)
    for done, found in enumerate(in_processes(_unless_late, tasks, None)):
        flights[tasks[done][1]["tof_ms"]] += [found] if found else []
        report(max(done + 1, _passed(start, total)), total)

    best_ms = _best(flights)
    variants = {"": labs[best_ms]} | _changed(labs[best_ms])
    errors = dict.fromkeys(variants, 1e-3)
    for turn, gas in enumerate(gases):
        if turn >= _FEWEST and time.time() > start + _CHANGES_S:
            break
        for name, own in variants.items():
            with seeded(config.seed, turn):
                errors[name] += _map_error(own.shot(gas), own.time)
        report(max(len(tasks) + turn + 1, _passed(start, total)), total)
    changes = {name: error / errors[""] for name, error in errors.items() if name}
    return FlightPlan(lab, flights, tasks[[*labs].index(best_ms)][0], changes)


def _passed(start: float, total: int) -> int:
    return int(total * min(max(time.time() - start, 0) / _CHANGES_S, 1))


def _unless_late(task: tuple[LabShot, dict[str, Any], float]) -> Tally | None:
    shot, keywords, deadline = task
    return None if time.time() > deadline else reconstructed(shot, **keywords)


def _good(flights: dict[float, list[Tally]]) -> list[float]:
    """The flight with the fewest errors, and those within `_ALIKE` standard errors of it on the
    same gases. A fidelity of 1 makes up for one error.
    """
    common = min(map(len, flights.values()))
    times = [ms for ms in flights if ms]
    costs = np.array([[s.cost - s.fidelity for s in flights[ms][:common]] for ms in times])
    gaps = costs - costs[costs.mean(axis=1).argmin()]
    alike = gaps.mean(axis=1) <= _ALIKE * gaps.std(axis=1) / max(common - 1, 1) ** 0.5
    return [ms for ms, good in zip(times, alike, strict=True) if good]


def _best(flights: dict[float, list[Tally]]) -> float:
    """The middle one of the good flights, since the least of a few noisy scores is mostly luck."""
    return statistics.median_high(_good(flights))


def _ladder(lab: SimulatedLab) -> list[float]:
    """In ms: none, the lab's own, and those of `_SPANS` that are not close to it."""
    own, unit = lab.experiment.flight.tof_ms, 1 / (lab.mu * lab.experiment.gas.um2_per_ms)
    others = (float(f"{span * unit:.2g}") for span in _SPANS)
    return sorted({0.0, own, *(ms for ms in others if not 0.8 * ms < own < 1.25 * ms)})


def _typical_first(lab: SimulatedLab, count: int) -> list[Released]:
    """Gases in such an order that the first few already span the numbers of vortices."""
    gases = sorted(lab.gases(-(-count // 4)), key=lambda gas: len(gas.places))
    golden = (5**0.5 - 1) / 2
    return [gases.pop(int((0.5 + turn * golden) % 1 * len(gases))) for turn in range(count)]


def _changed(lab: SimulatedLab) -> dict[str, SimulatedLab]:
    """Each by a factor of 2, where there is room for one."""
    optics, photons = lab.experiment.optics, lab.experiment.noise.photons or 0
    pixel, aperture = (optics.pixel_um or 0) / 2, optics.numerical_aperture
    finer = lab.having(optics={"pixel_um": pixel}, noise={"photons": photons / 4})
    changes = {f"a finer pixel, of {pixel:.2g} µm": finer}
    if lab.imaged_fraction < 1:
        fraction = min(1, 2 * lab.imaged_fraction)
        more = replace(lab, saturation=None).having(optics={"imaged_fraction": fraction})
        changes[f"more atoms imaged, {fraction:.0%} of them"] = more
    if aperture != 1 and (aperture or optics.psf_um):
        factor = min(2, 1 / (aperture or 0.5))
        blur, aperture = (optics.psf_um or 0) / factor, aperture and aperture * factor
        name = f"of {aperture:.2g}" if aperture else f"for a blur of {blur:.2g} µm"
        wider = lab.having(optics={"psf_um": blur, "numerical_aperture": aperture})
        changes[f"a wider aperture, {name}"] = wider
    return changes


def first_look(image: np.ndarray, pixel_um: float, flight: float, **known: Any) -> Maps:
    """The flight network's maps of a shot, with the keywords of `look`."""
    return look(Frame.whole(image), pixel_um, FLIGHT_PIXEL * flight**0.5, **known)


def _map_error(shot: LabShot, flight: float) -> float:
    """In vortices squared. It takes a thirtieth of a fit's time, and scatters less than a count."""
    try:
        maps = first_look(shot.image, shot.pixel, flight, span=shot.span, phase=shot.phase, views=1)
    except UnexplainedError:
        return len(shot.places)
    # The true cloud weighs the error, or a network that saw no cloud would make none.
    places = maps.origin + maps.step * Frame.whole(maps.amplitude).places
    true = sample(shot.amplitude, shot.points(places))
    return replace(maps, amplitude=true).disagreement(Vortices(shot.places, shot.charges))
