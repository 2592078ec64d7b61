"""The simulated clouds that train, calibrate and test the flow fit. Each use has its own seed."""

from collections.abc import Iterator

import numpy as np

from bec_ray.imaging.camera import Camera
from bec_ray.pgpe.cold_states import ColdState, moving_state, rotating_state
from bec_ray.phase.flow.cases import ColdCase

TRAINING, CALIBRATION, TEST = 100, 200, 400
DAMPINGS = (0.0, 0.003, 0.01, 0.03)


def training_states(runs: int = 800) -> Iterator[ColdState]:
    """Mostly vortices in motion, some with one sign in excess; also lattices, boxes and flight."""
    for run in range(runs):
        random = np.random.default_rng([TRAINING, run])
        if run % 7 == 0:
            state = rotating_state(random, int(2 * 28 ** random.random()))
            yield state
        else:
            positive = random.uniform(0.5, 1) if random.random() < 0.3 else 0.5
            count, box = int(random.integers(2, 56)), run % 15 == 0
            damping = DAMPINGS[run % 4]
            state = moving_state(random, count, damping=damping, box=box, positive=positive)
            yield state
            for _ in range(2):
                state = state.later(random.uniform(0.3, 0.6))
                yield state
        if random.random() < (0.6 if state.omega else 0.15):
            yield state.released(random)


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


def cases(states: list[ColdState], pixel_x0: float, psf_x0: float, noise: float) -> list[ColdCase]:
    camera = Camera(pixel_x0, psf_x0)
    return [ColdCase(state, camera, noise, seed) for seed, state in enumerate(states)]
