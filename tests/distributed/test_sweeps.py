"""The parts of a sweep that need no Ray. tests/jobs and test_cluster.py run whole ones."""

import subprocess
import sys
from dataclasses import replace

import pytest

from bec_ray.core.errors import InputError
from bec_ray.core.resuming import start_or_resume
from bec_ray.phase.networks.config import NetworksConfig
from bec_ray.phase.networks.search import Search, varied
from bec_ray.plots.sweeps import write_report
from bec_ray.training.sweep import SWEEP_FILE, Sweep, Trial, ended_trials


def test_a_search_starts_from_the_runs_own_settings_and_can_be_extended():
    config = NetworksConfig.from_dict({"preset": "tiny"})
    search = Search(trials=20, learning_rate=(1e-4, 1e-3), width=(2,), batch_size=(2, 3))
    first, *others = search.points(config).values()
    assert varied(config, **first) == config
    assert all(1e-4 <= params["learning_rate"] <= 1e-3 for params in others)
    assert {varied(config, **params).training.batch_size for params in others} == {2, 3}
    assert varied(config, **others[0]).architecture.widths == (16,) * 5
    assert list(replace(search, trials=30).points(config).values())[1:20] == others


def test_a_resumed_sweep_stops_a_trial_that_is_worse_than_those_of_its_earlier_run():
    """In a process of its own, because importing Ray here would come before its confinement."""
    program = """
from types import SimpleNamespace
from bec_ray.distributed.sweeps import Halving
from bec_ray.training.sweep import Trial

for loss in 2.0, 0.5:
    earlier = Trial("a", {}, history=[{"step": 10, "validation_loss": 1.0}])
    asha, trial = Halving(10, 3, 90).scheduler([earlier]), SimpleNamespace(trial_id="b")
    asha.on_trial_add(None, trial)
    print(asha.on_trial_result(None, trial, {"step": 10, "validation_loss": loss}))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["STOP", "CONTINUE"], done.stderr


def test_the_report_shows_every_trial_and_a_users_text_stays_text(tmp_path):
    folder = tmp_path / "<i>sweep"
    start_or_resume(folder / SWEEP_FILE, "sweep", "sweep", {"data": {"name": "<script>"}})
    history = [{"step": 1, "validation_loss": 2.0}]
    trials = [
        Trial("good", {"rate": 0.1}, "finished", history[0], history),
        Trial("bad", {"rate": 10.0}, "diverged"),
    ]
    sweep = Sweep("Title", folder, trials, ("validation_loss",), trials[:1], "It is good.")
    page = write_report(sweep).read_text("utf-8")
    assert "diverged" in page and "&lt;script&gt;" in page
    assert "<script" not in page and "<i>" not in page and "http" not in page.split("base64")[0]
    trials[0].save(folder)
    assert ended_trials(folder, {"good": {"rate": 0.1}, "bad": {}}) == {"good": trials[0]}
    with pytest.raises(InputError, match="use a new folder"):
        ended_trials(folder, {"good": {"rate": 0.2}})
