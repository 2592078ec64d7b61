"""Random cold condensates with vortices: rotating ground states, and vortices in motion.

They are in the trap's oscillator units, with g = 1. So |ψ|² is in ħω, and C_nl = ∫ |ψ|².
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import torch
from scipy.fft import next_fast_len

from bec_ray import gpe

Imprint = Literal["cooled", "pinned", "shaped", "phase"]


@dataclass(frozen=True, eq=False)
class ColdState:
    """A cloud in its trap, and the density `envelope` that it would have without cores."""

    field: gpe.Field
    potential: torch.Tensor
    mu: float
    envelope: np.ndarray
    omega: float = 0.0
    aspect: float = 1.0
    damping: float = 0.0
    flight: float = 0.0

    @classmethod
    def at_rest(
        cls, mu: float, *, aspect: float = 1.0, angle: float = 0.0, box: bool = False,
        omega: float = 0.0,
    ) -> Self:  # fmt: skip
        """A cloud without vortices, on a grid that resolves cores.

        The trap's frequencies have the ratio `aspect` and the geometric mean 1, with the stiff
        axis at `angle`. A `box` has a flat floor, and a wall where that trap reaches μ. With a
        rotation `omega` it is only the swollen Thomas–Fermi cloud.
        """
        reach = np.sqrt(2 * mu / (1 / aspect - omega**2)) + 2.4
        size = next_fast_len(int(2 * reach * max(np.sqrt(mu), 3.5) * 1.15), real=True)
        grid, radius = gpe.grid(size, 2 * reach / size), np.sqrt(2 * mu)
        if box:
            trap = gpe.box(
                grid, radius, height=3 * mu, wall=radius / mu, aspect=aspect, angle=angle
            )
        else:
            trap = gpe.harmonic(grid, aspect=aspect, angle=angle)
        field = gpe.thomas_fermi(grid, trap, mu=mu, omega=omega)
        if not omega:
            field = gpe.relax(field, trap, mu=mu, iterations=40)
        return cls(field, trap, mu, field.density.numpy(), omega, aspect)

    @property
    def psi(self) -> np.ndarray:
        return self.field.psi.numpy()

    @property
    def x(self) -> np.ndarray:
        """The grid's points along either axis, from the trap's centre."""
        return self.field.x.double().numpy()

    @property
    def c_nl(self) -> float:
        return float(self.field.atoms)

    def imprinted(self, places: np.ndarray, charges: np.ndarray, core: float = 1.2) -> Self:
        """With vortices at x + iy. Each multiplies the density by r²/(r² + core/μ)."""
        healing = (core / self.mu) ** 0.5
        return replace(self, field=gpe.imprint(self.field, places, charges, healing=healing))

    def cooled(self, duration: float, hold_phase: bool = False) -> Self:
        field = gpe.cool(self.field, self.potential, duration, mu=self.mu, hold_phase=hold_phase)
        return replace(self, field=field)

    def relaxed(self, iterations: int = 600) -> Self:
        field = gpe.relax(
            self.field, self.potential, mu=self.mu, omega=self.omega, iterations=iterations
        )
        return replace(self, field=field)

    def later(self, duration: float) -> Self:
        """After `duration` in the trap at rest."""
        field = gpe.evolve(self.field, self.potential, duration, mu=self.mu, damping=self.damping)
        return replace(self, field=field)

    def flown(self, duration: float, axial: float) -> Self:
        """After flight from a pancake trap, on a grid that grows as an ideal 2D cloud would."""
        growth = float(np.hypot(1, duration))
        field = gpe.fly(self.field, duration, coupling=1.0, axial=axial, growth=growth)
        return replace(self, field=field, flight=duration)

    def released(self, random: np.random.Generator) -> Self:
        """After 0.3 to 1.5 trap times of flight from a pancake 2 to 8 times stiffer along z."""
        return self.flown(random.uniform(0.3, 1.5), random.uniform(2, 8))


def rotating_state(random: np.random.Generator, count: int, mu: float | None = None) -> ColdState:
    """A minimum of the energy in a rotating trap, seeded with `count` ≥ 2 like vortices.

    Half of the traps are elliptical. A vortex may enter or leave on the way to the minimum.
    """
    mu = mu or random.uniform(4.5 + count / 8, 16)
    # Feynman's density of vortices, Ω/π, over the part of the cloud that holds them.
    wanted = (count + 3.2 * np.sqrt(count) + 2.5) / (2 * mu)
    omega = float((np.sqrt(1 + 4 * wanted**2) - 1) / (2 * wanted))
    aspect = 1 + random.integers(2) * random.uniform(0.15, 0.4) * (1 - omega**2)
    start = ColdState.at_rest(mu, aspect=aspect, angle=random.uniform(0, np.pi), omega=omega)
    order = np.arange(count)
    places = np.sqrt((order + 0.5) / omega) * np.exp(2.39996j * order + 7j * random.random())
    places += 0.15 * (random.normal(size=count) + 1j * random.normal(size=count))
    sense = int(random.choice([-1, 1]))
    start = replace(start, omega=sense * omega)
    return start.imprinted(places - places.mean(), np.full(count, sense)).relaxed()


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
    start = ColdState.at_rest(mu, aspect=aspect, angle=random.uniform(0, np.pi), box=box)
    x = (np.arange(len(start.x)) - len(start.x) // 2) * start.field.step
    rows, columns = np.nonzero(start.field.at(x, x).abs().numpy() ** 2 > 0.4 * mu)
    places: list[complex] = []
    for index in random.permutation(len(rows)):
        place = complex(x[columns[index]], x[rows[index]])
        if len(places) < count and all(abs(place - other) > 5 / mu**0.5 for other in places):
            places.append(place)
    charges = np.where(random.random(len(places)) < positive, 1, -1)
    state = _imprint(start, np.array(places), charges, imprint, random)
    return replace(state, damping=damping).later(duration or random.uniform(0.5, 4))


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
    start = ColdState.at_rest(mu)
    return _imprint(start, places, charges, imprint, random, jitter=0.01).later(duration)


def _imprint(
    start: ColdState,
    places: np.ndarray,
    charges: np.ndarray,
    imprint: Imprint,
    random: np.random.Generator,
    jitter: float = 0.5,
) -> ColdState:
    if imprint == "cooled":
        return start.imprinted(places, charges).cooled(4 / start.mu)
    # On a point of the grid, a vortex would have no phase to hold.
    places = places + start.field.step * random.uniform(-jitter, jitter, (len(places), 2)) @ [1, 1j]
    if imprint == "pinned":
        return start.imprinted(places, charges).cooled(random.uniform(2, 12) / start.mu, True)
    return start.imprinted(places, charges, random.uniform(0.5, 2.2) if imprint == "shaped" else 0)
