import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from bec_ray.distributed.start import ray_session

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """For .ci/run's workers: a file stays on one worker, and so do all tests that start Ray.

    Those are the longest group, so they come first. One that no fixture gives away has the mark.
    """
    if not hasattr(config, "workerinput"):
        return
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            on_ray = {"embedded_ray", "start_command"} & set(item.fixturenames)
            item.add_marker(pytest.mark.xdist_group("ray" if on_ray else item.location[0]))
    items.sort(key=lambda item: item.get_closest_marker("xdist_group").args != ("ray",))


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
