"""What `distributed` reads, checks and clears up before it starts Ray."""

import pytest

from bec_ray import InputError, pgpe
from bec_ray.core.datasets import write_dataset
from bec_ray.distributed import evaluate, nodes, searches, tracking
from bec_ray.pgpe.snapshots import KIND, to_table
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.scenes.thermal import PIXEL_X0
from bec_ray.training.sweep import Trial, ended_trials


def test_a_dataset_is_scored_under_any_folders_name(tmp_path, thermal_modes, monkeypatch):
    gas, scores = tmp_path / "energy=11" / "gas", []
    snapshot = pgpe.Snapshot(0, 0, 0, 0.0, 11.0, 200.0, 1e3, 20, thermal_modes[0])
    write_dataset(gas, KIND, {}, to_table([snapshot]))
    monkeypatch.setattr(evaluate, "generate_dataset", lambda task, *_, **__: scores.append(task(0)))
    evaluate.evaluate(gas, tmp_path / "scores", ReconstructionConfig(pixel_x0=PIXEL_X0))
    assert scores[0]["fidelity"][0].as_py() > 0.999


def test_a_new_sweep_of_thresholds_forgets_the_trials_and_keeps_a_users_files(tmp_path):
    points = {"a": {"vortex": 0.1}, "b": {"vortex": 0.2}}
    searches._claim(tmp_path, {"images": 1}, points)
    Trial("a", points["a"]).save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    searches._claim(tmp_path, {"images": 1}, points)
    assert list(ended_trials(tmp_path, points)) == ["a"]
    searches._claim(tmp_path, {"images": 2}, points)
    assert not ended_trials(tmp_path, points) and (tmp_path / "notes.txt").exists()


@pytest.mark.parametrize("rest", ["", "export A='cut", "export RAY_ADDRESS=127.0.0.1:"])
def test_a_clusters_file_that_was_cut_names_no_running_cluster(tmp_path, rest):
    (tmp_path / "ray.env").write_text(f"{nodes._FIRST_LINE}\n{rest}")
    assert nodes.read_environment(tmp_path / "ray.env") == {}


def test_a_wrong_mode_of_wandb_is_traced_to_its_variable(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "shared")
    assert tracking.wandb_mode("offline") == "offline"
    with pytest.raises(InputError, match="WANDB_MODE must be"):
        tracking.wandb_mode(None)
