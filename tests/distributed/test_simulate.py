from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from bec_ray import pgpe
from bec_ray.core.datasets import read_dataset
from bec_ray.core.errors import InputError
from bec_ray.distributed.generate import simulate

pytestmark = pytest.mark.usefixtures("embedded_ray")
CONFIG = pgpe.SimulationConfig(
    energies=(6, 8), trajectories=3, samples=2, settle_periods=1, sample_periods=1,
    c_nl=100, atoms=2000, e_cut=14, seed=5,
)  # fmt: skip


def test_rows_do_not_depend_on_actors_or_batches(tmp_path):
    simulate(CONFIG, tmp_path / "one", actors=1)
    simulate(replace(CONFIG, batch=2), tmp_path / "two", actors=2)
    table = pq.read_table(tmp_path / "one")  # plain pyarrow reads it
    assert table["row"].to_pylist() == list(range(12))
    assert table.equals(read_dataset(tmp_path / "two"))
    simulate(CONFIG, tmp_path / "pool", ray=False, actors=2)
    assert table.equals(read_dataset(tmp_path / "pool"))
    assert len({tuple(row) for row in table["real"].to_pylist()}) == 12
    for row in pgpe.read_snapshots(tmp_path / "one"):
        assert pgpe.energy(row.modes, c_nl=100) == pytest.approx(row.energy, rel=1e-4)


def test_a_workers_error_arrives_plainly_and_leaves_nothing(tmp_path):
    with pytest.raises(InputError, match=r"^energy 90 is more than"):
        simulate(replace(CONFIG, energies=(90,)), tmp_path / "out", actors=1)
    assert not list(tmp_path.iterdir())


def test_a_plan_that_could_never_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="64 actors need a CPU each"):
        simulate(CONFIG, tmp_path / "out", actors=64)
