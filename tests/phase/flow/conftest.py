import numpy as np
import pytest

from bec_ray.scenes.cold_states import moving_state, rotating_state


@pytest.fixture(scope="session")
def lattices():
    """Rotating ground states, by the number of vortices that they were seeded with."""
    return {count: rotating_state(np.random.default_rng([7, count]), count) for count in (2, 7, 30)}


@pytest.fixture(scope="session")
def moving():
    """Clouds that began with 6 to 16 vortices of random sign, and whose sound is damped."""
    random = np.random.default_rng(8)
    return [moving_state(random, count, damping=0.03) for count in range(6, 17, 2)]
