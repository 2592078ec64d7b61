import io

import numpy as np
import pytest

from bec_ray import pgpe, sine_gordon


@pytest.fixture(scope="session")
def npy():
    def as_bytes(array):
        np.save(stream := io.BytesIO(), array)
        return stream.getvalue()

    return as_bytes


@pytest.fixture(scope="session")
def cloud(thermal_modes):
    """The density of a small gas with vortices, and its pixel size."""
    return abs(pgpe.render(thermal_modes[0], (128, 128), 0.125)) ** 2, 0.125


@pytest.fixture(scope="session")
def phases():
    return sine_gordon.sample(q=3.0, shots=64, seed=3)
