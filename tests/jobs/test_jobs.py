"""The jobs' configs and stages, and the VAE's job on an embedded Ray."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import bec_ray
from bec_ray.cli.jobs import main
from bec_ray.core.datasets import read_dataset
from bec_ray.core.errors import InputError
from bec_ray.core.stages import STAGES

JOBS = Path(__file__).parents[2] / "jobs"
TINY = JOBS / "configs" / "latent_tiny.toml"


def job_class(name):
    return runpy.run_path(str(JOBS / f"{name}.py"))[f"{name.title()}Job"]


@pytest.fixture
def run(monkeypatch, capsys):
    def run_latent(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["latent.py", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main(job_class("latent"))
        printed = "".join(capsys.readouterr())
        assert ended.value.code == status, printed
        return printed

    return run_latent


@pytest.mark.parametrize("name", ["phase", "latent"])
@pytest.mark.parametrize("size", ["tiny", "paper"])
def test_each_config_has_every_stage(name, size, tmp_path):
    job = job_class(name).read(JOBS / "configs" / f"{name}_{size}.toml")
    assert tuple(dict.fromkeys(step.stage for step in job.steps(tmp_path))) == STAGES
    assert (job.train.preset == "paper") == (size == "paper")


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("[evaluate]", "[evalute]", "Did you mean 'evaluate'"),
        ("steps = 6", "stesp = 6", "Did you mean 'train.training.steps'"),
        ("trials = 2", 'trials = "two"', r"\[search\] trials: input should be a valid integer"),
        ('["networks"]', '["netwerks"]', "method must be one of"),
        ("seed = 2", "seed = 1", "another seed"),
    ],
)
def test_a_mistake_in_a_config_is_named(right, wrong, cause, tmp_path):
    text = (JOBS / "configs" / "phase_tiny.toml").read_text("utf-8")
    (tmp_path / "job.toml").write_text(text.replace(right, wrong), "utf-8")
    with pytest.raises(InputError, match=cause):
        job_class("phase").read(tmp_path / "job.toml")


def test_what_would_lose_or_mix_results_is_refused_before_any_work(run, tmp_path, monkeypatch):
    assert "Run --stage generate first" in run(
        TINY, "--out", tmp_path, "--stage", "train", status=2
    )
    assert "stage must be one of" in run(TINY, "--out", tmp_path, "--stage", "trian", status=2)
    assert run(TINY, "--out", tmp_path, "--check").count("to do") == 6
    assert not list(tmp_path.iterdir())
    (tmp_path / "data").mkdir()
    assert "not made by this job" in run(TINY, "--out", tmp_path, status=2)
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert "a full path" in run(TINY, "--out", "results", status=2)


@pytest.mark.usefixtures("embedded_ray")
def test_the_latent_job_runs_stage_by_stage_and_its_sweep_resumes(run, tmp_path):
    out = tmp_path / "out"
    job = TINY, "--out", out, "--actors", 1
    assert "room for" in run(*job, "--workers", 50, status=2) and not out.exists()
    assert run(*job, "--stage", "generate").count("Finished") == 2
    assert run(*job).count("Finished") == 4
    assert read_dataset(out / "data").num_rows == 3000
    weak, strong = read_dataset(out / "scores").to_pylist()
    assert weak["latent"] > strong["latent"] and weak["q"] < 3 < strong["q"]
    shots = bec_ray.sine_gordon.sample(q=3.0, shots=5)
    assert bec_ray.encode(shots, 2.0, 3.0, model=out / "sweep").latent.shape == (5,)

    # The sweep as an interruption leaves it: one trial has not ended, and there is no report.
    records = sorted(out.glob("sweep/trials/*.json"))
    lost, stamps = json.loads(records[0].read_text()), [r.stat().st_mtime_ns for r in records[1:]]
    shutil.rmtree(out / "sweep" / lost["name"])
    records[0].unlink()
    (out / "sweep" / "report.html").unlink()
    assert run(*job).count("Finished") == 1
    assert json.loads(records[0].read_text())["result"] == pytest.approx(lost["result"])
    assert stamps == [record.stat().st_mtime_ns for record in records[1:]]

    (tmp_path / "other.toml").write_text(TINY.read_text("utf-8").replace("seed = 1", "seed = 7"))
    assert "data.seed is 1, not 7" in run(tmp_path / "other.toml", *job[1:], status=2)
