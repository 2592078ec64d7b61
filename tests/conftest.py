import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from bec_ray.distributed.start import ray_session

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Files that other programs and cameras wrote, which are kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return folder


@pytest.fixture(scope="module")
def embedded_ray():
    """One Ray for a module's tests, with logical resources to spare."""
    with ray_session(cpus=6, gpus=2):
        yield


@pytest.fixture(scope="session")
def bec_ray_command():
    """Run `bec-ray ARGUMENTS` as a user would."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "bec_ray", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    return run


@pytest.fixture(scope="session")
def thermal_modes():
    """Eight states of a small gas with some twenty vortices, shape (8, 19, 19)."""
    from bec_ray import pgpe

    start = pgpe.perturbed_state(energy=11, c_nl=200, e_cut=20, seed=1)
    return pgpe.sample_trajectories(start, range(5, 13), c_nl=200)
