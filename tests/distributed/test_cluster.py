"""Jobs and faults, on one cluster of two `bec-ray cluster` nodes with a core each."""

import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import httpx
import pyarrow as pa
import pytest

import bec_ray
from bec_ray.core.datasets import read_dataset, write_dataset
from bec_ray.core.errors import InputError
from bec_ray.distributed.nodes import head_node, read_environment
from bec_ray.phase.networks.model import load_model

JOBS, DRIVER = Path(__file__).parents[2] / "jobs", Path(__file__).with_name("faulty_driver.py")
ALLOCATION = {"SLURM_CPUS_PER_TASK": "1", "SLURM_CPUS_ON_NODE": "1", "SLURM_MEM_PER_CPU": "4096"}


@pytest.fixture(scope="module")
def cluster(start_command, tmp_path_factory):
    file = tmp_path_factory.mktemp("cluster") / "ray.env"
    outside = {key: value for key, value in os.environ.items() if not key.startswith("SLURM_")}
    outside["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{outside['PATH']}"
    start_command("cluster", file, "--rank", 1, env=outside | ALLOCATION)
    head = start_command(
        "cluster", file, "--nodes", 2, env=outside | ALLOCATION, stdout=subprocess.PIPE
    )
    assert head.stdout.readline().startswith("Ray is up")
    inside = outside | read_environment(file)

    def run(*command):
        return subprocess.run(
            list(map(str, command)), env=inside, capture_output=True, text=True, timeout=1200
        )

    token = inside["RAY_AUTH_TOKEN"]
    return SimpleNamespace(file=file, run=run, url=inside["RAY_API_SERVER_ADDRESS"], token=token)


@pytest.fixture(scope="module")
def undisturbed():
    driver = runpy.run_path(str(DRIVER))
    config = driver["CONFIG"]
    return pa.concat_tables(driver["simulate_task"](config, n) for n in range(config.tasks))


def test_nodes_take_their_allocation_and_the_job_api_needs_the_token(cluster):
    with httpx.Client(base_url=cluster.url, trust_env=False, timeout=100) as client:
        assert client.get("/api/jobs/").status_code == 401
        client.headers["authorization"] = f"Bearer {cluster.token}"
        nodes = client.get("/api/v0/nodes").json()["data"]["result"]["result"]
    assert len(nodes) == 2 and cluster.file.stat().st_mode & 0o077 == 0
    for offer in (node["resources_total"] for node in nodes):
        assert offer["CPU"] == 1
        assert offer["memory"] + offer["object_store_memory"] == pytest.approx(2**32, rel=1e-3)
    with (
        pytest.raises(InputError, match="running cluster"),
        head_node(cluster.file, host="localhost", cpus=1),
    ):
        pass


def test_a_nodes_workers_have_the_users_home(cluster):
    program = """
import os
from bec_ray.distributed.start import ray_session

with ray_session():
    import ray
    print(ray.get(ray.remote(os.getenv).remote("HOME")))
"""
    assert cluster.run("python", "-c", program).stdout.strip() == str(Path.home())


def test_a_submitted_job_runs_every_stage_and_a_rerun_skips_them(cluster, page, tmp_path):
    job = "phase.py", "configs/phase_tiny.toml", "--out", tmp_path, "--actors", 1
    done = cluster.run("ray", "job", "submit", "--working-dir", JOBS, "--", "python", *job)
    assert done.returncode == 0 and "succeeded" in done.stdout + done.stderr, done.stdout
    assert read_dataset(tmp_path / "scores-networks").num_rows == 2
    assert (tmp_path / "figures" / "phase-fig2.png").exists()
    record = json.loads((tmp_path / "records" / "run.json").read_text())
    assert record["settings"]["data"]["seed"] == 1 and record["bec_ray"]

    # The second trial's learning rate is too high, so ASHA stops it at the first rung.
    sweep = tmp_path / "sweep"
    trials = [json.loads(file.read_text()) for file in sorted(sweep.glob("trials/*.json"))]
    ends = [(trial["status"], trial["history"][-1]["step"]) for trial in trials]
    assert ends == [("finished", 6), ("stopped early", 2)]
    assert load_model(sweep).header == load_model(sweep / "trial-000").header
    assert len(list(sweep.glob("wandb/offline-run-*/*.wandb"))) == 2
    image = abs(bec_ray.pgpe.render(bec_ray.pgpe.read_snapshots(tmp_path / "test")[0].modes)) ** 2
    result = bec_ray.reconstruct(image, pixel_x0=24 / 256, method="networks", model=sweep)
    assert result.verdict == "estimated"
    page.goto((sweep / "report.html").as_uri())
    assert page.inner_text("tr.chosen").startswith("trial-000")
    assert page.evaluate("document.images[0].naturalWidth") > 0
    assert all(url.startswith(("file:", "data:")) for url in page.fetched)

    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    again = cluster.run("python", JOBS / job[0], JOBS / job[1], *job[2:])
    assert again.stdout.count("finished") == 7 and "to do" not in again.stdout
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


def test_a_killed_driver_and_a_full_disk_lose_no_finished_task(cluster, undisturbed, tmp_path):
    earlier = pa.table({"row": [0]})
    write_dataset(tmp_path / "out", "pgpe", {}, earlier)
    assert cluster.run("python", DRIVER, "driver", tmp_path).returncode == -signal.SIGKILL
    full = cluster.run("python", DRIVER, "disk", tmp_path).stderr
    assert "Free some space" in full and "Traceback" not in full
    assert read_dataset(tmp_path / "out").equals(earlier)

    (unfinished,) = tmp_path.glob("out.unfinished-*")
    (unfinished / "part-000001.parquet").write_bytes(b"")  # as a power cut may leave it
    kept = {int(part.stem[5:]) for part in unfinished.glob("part-*")} - {1}
    assert kept >= {0, 2, 3, 4, 5}
    (tmp_path / "started").unlink()
    assert cluster.run("python", DRIVER, "none", tmp_path).returncode == 0
    assert read_dataset(tmp_path / "out").equals(undisturbed)
    assert set(map(int, (tmp_path / "started").read_text().split())) == set(range(8)) - kept
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "started"]


def test_generation_outlives_an_actor_and_a_node(cluster, undisturbed, tmp_path):
    """It comes last, since it leaves the cluster with one node."""
    done = cluster.run("python", DRIVER, "actor and node", tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "actor").exists() and (tmp_path / "node").exists()
    assert read_dataset(tmp_path / "out").equals(undisturbed)
