"""Random cold condensates with vortices: rotating ground states, and vortices in motion."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bec_ray.pgpe.condensate import Condensate

Imprint = Literal["cooled", "pinned", "shaped", "phase"]


@dataclass(frozen=True, eq=False)
class ColdState:
    """A cloud, the density `envelope` that it would have without cores, and how it was made."""

    cloud: Condensate
    envelope: np.ndarray
    omega: float = 0.0
    aspect: float = 1.0
    damping: float = 0.0
    flight: float = 0.0

    def later(self, duration: float) -> "ColdState":
        return replace(self, cloud=self.cloud.evolved(duration, self.damping))

    def released(self, random: np.random.Generator) -> "ColdState":
        """After 0.3 to 1.5 trap times of flight from a pancake 2 to 8 times stiffer along z."""
        flight = random.uniform(0.3, 1.5)
        return replace(self, cloud=self.cloud.released(flight, random.uniform(2, 8)), flight=flight)


def rotating_state(random: np.random.Generator, count: int, mu: float | None = None) -> ColdState:
    """A minimum of the energy in a rotating trap, seeded with `count` ≥ 2 like vortices.

    Half of the traps are elliptical. A vortex may enter or leave on the way to the minimum.
    """
    mu = mu or random.uniform(4.5 + count / 8, 16)
    # Feynman's density of vortices, Ω/π, over the part of the cloud that holds them.
    wanted = (count + 3.2 * np.sqrt(count) + 2.5) / (2 * mu)
    omega = float((np.sqrt(1 + 4 * wanted**2) - 1) / (2 * wanted))
    aspect = 1 + random.integers(2) * random.uniform(0.15, 0.4) * (1 - omega**2)
    start = Condensate.at_rest(mu, aspect=aspect, angle=random.uniform(0, np.pi), omega=omega)
    order = np.arange(count)
    places = np.sqrt((order + 0.5) / omega) * np.exp(2.39996j * order + 7j * random.random())
    places += 0.15 * (random.normal(size=count) + 1j * random.normal(size=count))
    sense = int(random.choice([-1, 1]))
    cloud = start.imprinted(places - places.mean(), np.full(count, sense)).relaxed(sense * omega)
    return ColdState(cloud, abs(start.psi) ** 2, sense * omega, aspect)


def moving_state(
    random: np.random.Generator,
    count: int,
    *,
    damping: float = 0.0,
    box: bool = False,
    positive: float = 0.5,
    mu: float | None = None,
    imprint: Imprint = "cooled",
    duration: float | None = None,
) -> ColdState:
    """`count` vortices of random sign and place, after a `duration` (0.5 to 4) of free motion.

    They start at least five healing lengths apart, and radiate sound as they move. Some leave or
    annihilate. Half of the traps are elliptical, with frequencies in a ratio of up to 1.5.
    Each charge is +1 with the probability `positive`. The `imprint` sets how much sound there
    is at first: the cores are "cooled" briefly, relaxed with their phase "pinned", only "shaped"
    roughly, or left to dig themselves from the "phase" alone.
    """
    mu = mu or random.uniform(10 + 0.36 * count, 20 + 0.26 * count)
    aspect = 1 + random.integers(2) * random.uniform(0.1, 0.5)
    start = Condensate.at_rest(mu, aspect=aspect, angle=random.uniform(0, np.pi), box=box)
    start = start.relaxed(iterations=40)
    envelope = abs(start.psi) ** 2
    rows, columns = np.nonzero(envelope > 0.4 * mu)
    places: list[complex] = []
    for index in random.permutation(len(rows)):
        place = complex(start.x[columns[index]], start.x[rows[index]])
        if len(places) < count and all(abs(place - other) > 5 / mu**0.5 for other in places):
            places.append(place)
    charges = np.where(random.random(len(places)) < positive, 1, -1)
    cloud = _imprint(start, np.array(places), charges, imprint, random)
    cloud = cloud.evolved(duration or random.uniform(0.5, 4), damping)
    return ColdState(cloud, envelope, 0.0, aspect, damping)


def arranged_state(
    random: np.random.Generator,
    places: np.ndarray,
    charges: np.ndarray,
    *,
    mu: float,
    imprint: Imprint,
    duration: float,
) -> ColdState:
    """Vortices imprinted at the complex `places` of a round trap, a `duration` later."""
    start = Condensate.at_rest(mu).relaxed(iterations=40)
    cloud = _imprint(start, places, charges, imprint, random, jitter=0.01)
    return ColdState(cloud.evolved(duration), abs(start.psi) ** 2)


def _imprint(
    start: Condensate,
    places: np.ndarray,
    charges: np.ndarray,
    imprint: Imprint,
    random: np.random.Generator,
    jitter: float = 0.5,
) -> Condensate:
    if imprint == "cooled":
        return start.imprinted(places, charges).cooled(4 / start.mu)
    # On a point of the grid, a vortex would have no phase to hold.
    places = places + start.step_x0 * random.uniform(-jitter, jitter, (len(places), 2)) @ [1, 1j]
    if imprint == "pinned":
        return start.imprinted(places, charges).pinned(random.uniform(2, 12) / start.mu)
    return start.imprinted(places, charges, random.uniform(0.5, 2.2) if imprint == "shaped" else 0)
