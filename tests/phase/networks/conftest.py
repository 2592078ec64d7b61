import pytest

from bec_ray.core.datasets import write_dataset
from bec_ray.pgpe import SimulationConfig, read_snapshots, simulate_task
from bec_ray.scenes.thermal import thermal_scenes


@pytest.fixture(scope="session")
def thermal_dataset(tmp_path_factory):
    """Twelve snapshots at E = 23, of a trajectory that the shipped weights never saw."""
    config = SimulationConfig(
        samples=12, settle_periods=10, sample_periods=3, e_cut=38, tolerance=1e-4, seed=7
    )
    path = tmp_path_factory.mktemp("thermal") / "dataset"
    write_dataset(path, "pgpe", config.to_dict(), simulate_task(config, 0))
    return path


@pytest.fixture(scope="session")
def cases(thermal_dataset):
    return thermal_scenes(read_snapshots(thermal_dataset), background=True)
