"""The simulated clouds that the networks learn from."""

from collections.abc import Iterator

import numpy as np

from bec_ray.scenes.cold_states import ColdState, Imprint, moving_state, rotating_state

_DAMPINGS = (0.0, 0.0, 0.003, 0.01, 0.03)
_IMPRINTS: tuple[Imprint, ...] = ("cooled", "pinned", "shaped", "phase")
_IMPRINT_SHARES = (0.6, 0.17, 0.17, 0.06)


def trajectory(seed: int, run: int, snapshots: int) -> Iterator[ColdState]:
    """One lattice, or `snapshots` of one cloud in motion, each of which has fresh sound.

    The clouds are prepared in several ways, so that a network cannot lean on any one of them.
    """
    random = np.random.default_rng([seed, run])
    if run % 10 == 0:
        yield rotating_state(random, int(2 * 28 ** random.random()))
        return
    few = random.random() < 0.35
    state = moving_state(
        random,
        int(random.integers(2, 13 if few else 56)),
        damping=random.choice(_DAMPINGS),
        box=random.random() < 0.04,
        positive=random.uniform(0.5, 1) if random.random() < 0.2 else 0.5,
        mu=random.uniform(8, 28) if few else None,
        imprint=_IMPRINTS[random.choice(len(_IMPRINTS), p=_IMPRINT_SHARES)],
        duration=random.uniform(0.05, 0.7),
    )
    yield state
    pace = 2 if random.random() < 0.1 else 1
    for _ in range(snapshots - 1):
        state = state.later(pace * random.uniform(0.2, 0.45))
        yield state
