"""The simulated clouds that calibrate and test the flow fit. Its training has the seed 100."""

from dataclasses import replace
from typing import get_args

import numpy as np

from bec_ray import gpe, pgpe
from bec_ray.imaging.camera import Camera
from bec_ray.pgpe.basis import hermite_functions
from bec_ray.scenes.cold import ColdScene
from bec_ray.scenes.cold_states import (
    ColdState,
    Imprint,
    arranged_state,
    moving_state,
    rotating_state,
)

CALIBRATION, TEST = 200, 400
DAMPINGS = (0.0, 0.003, 0.01, 0.03)


def lattices(seed: int, number: int) -> list[ColdState]:
    """Rotating ground states, seeded with 2 to 54 vortices."""
    random = np.random.default_rng([seed, 1001])
    return [rotating_state(random, int(count)) for count in np.geomspace(2, 54, number)]


def moving(seed: int, number: int, *, box: bool = False) -> list[ColdState]:
    """Clouds that began with 2 to 54 vortices of random sign, at each damping in turn."""
    random = np.random.default_rng([seed, 1002 + box])
    return [
        moving_state(random, int(random.integers(2, 55)), damping=DAMPINGS[run % 4], box=box)
        for run in range(number)
    ]


def symmetric(seed: int, number: int) -> list[ColdState]:
    """Arrangements that look like a lattice, with charges of both signs, just after imprinting."""
    random, states = np.random.default_rng([seed, 1006]), []
    for run in range(number):
        mu = random.uniform(10, 22)
        places, charges = _arrangement(run % 6, np.sqrt(2 * mu), random)
        if random.random() < 0.4:
            charges = random.permutation([1, -1, *random.choice([-1, 1], len(places) - 2)])
        places = places * np.exp(2j * np.pi * random.random())
        imprint, duration = random.choice(get_args(Imprint)), random.uniform(1.5, 8) / mu
        states.append(
            arranged_state(random, places, charges, mu=mu, imprint=imprint, duration=duration)
        )
    return states


def _arrangement(
    kind: int, radius: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A pair, a polygon, one with a centre, two polygons, a line, or a triangular lattice."""
    sides = 2 if kind == 0 else random.integers(3, 9)
    order = np.arange(sides)
    polygon = radius * random.uniform(0.12 + 0.03 * sides, 0.6) * np.exp(2j * np.pi * order / sides)
    if kind < 2:
        return polygon, (-1) ** order
    if kind == 2:
        return np.append(polygon, 0), np.append(order**0, -1)
    if kind == 3:
        outer = 0.62 * radius * np.exp(2j * np.pi * (order + 0.5) / sides)
        return np.append(outer, 0.5 * outer * np.exp(1j * np.pi / sides)), np.repeat([1, -1], sides)
    if kind == 4:
        order = np.arange(random.integers(3, 6))
        return radius * random.uniform(0.2, 0.3) * (order - order.mean() + 0j), (-1) ** order
    row, column = np.mgrid[-4:5, -4:5].reshape(2, -1)
    grid = radius * random.uniform(0.24, 0.36) * (column + np.exp(1j * np.pi / 3) * row)
    inside = abs(grid) < 0.73 * radius
    return grid[inside], np.where(row % 2, -1, 1)[inside]


def six(seed: int, number: int, imprint: Imprint) -> list[ColdState]:
    """Undamped clouds that began with six vortices of random sign."""
    random = np.random.default_rng([seed, 1004])
    return [moving_state(random, 6, imprint=imprint) for _ in range(number)]


def six_in_modes(seed: int, number: int, e_cut: int = 56) -> list[ColdState]:
    """The same in a round trap, by a solver that no training cloud came from: `pgpe.evolve`."""
    random, states = np.random.default_rng([seed, 1005]), []
    while len(states) < number:
        imprint = ("shaped", "pinned")[len(states) % 2]
        state = moving_state(random, 6, mu=random.uniform(12, 18), imprint=imprint, duration=1e-6)
        if state.aspect != 1:
            continue
        basis = hermite_functions(e_cut - 1, state.x)
        modes = (basis @ state.psi @ basis.T).T * pgpe.mode_mask(e_cut)
        modes = pgpe.evolve(
            (modes / np.linalg.norm(modes)).astype(np.complex64),
            c_nl=state.c_nl,
            e_cut=e_cut,
            duration=random.uniform(0.5, 4),
        )
        psi = basis.T @ modes.T @ basis * np.sqrt(state.c_nl)
        states.append(replace(state, field=gpe.Field(psi, state.field.step)))
    return states


def cases(states: list[ColdState], pixel_x0: float, psf_x0: float, noise: float) -> list[ColdScene]:
    camera = Camera(pixel_x0, psf_x0)
    return [ColdScene(state, camera, noise, seed) for seed, state in enumerate(states)]
