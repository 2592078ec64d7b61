import subprocess
import sys

import matplotlib.image
import pytest


@pytest.mark.xdist_group("ray")
def test_the_demo_simulates_reconstructs_scores_and_draws(bec_ray_command, tmp_path):
    done = bec_ray_command("demo", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    rows = [line.split() for line in done.stdout.splitlines() if " certified " in line]
    assert len(rows) == 8
    assert all(float(row[2]) >= 0.999 and min(map(float, row[4:])) >= 0.98 for row in rows)
    (box,) = (line.split() for line in done.stdout.splitlines() if line.startswith("estimated "))
    vortices, recall, precision, right, _, given = box[-6:]
    assert vortices == "12" and min(float(recall), float(precision)) > 0.9 and right == given != "0"
    assert "Charges are absolute" in done.stdout
    for name in ("demo.png", "flight.png"):
        assert matplotlib.image.imread(tmp_path / "out" / "demo" / name).std() > 0.1


def test_importing_the_package_and_its_command_loads_nothing_heavy():
    program = "import sys, bec_ray.cli; bec_ray.cli.build_app(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "bec_ray.cli.commands.demo" in loaded
    assert not {"numpy", "ray", "torch", "numba", "matplotlib"} & set(loaded)


def test_inference_reports_and_their_pictures_load_no_torch():
    modules = "bec_ray.inference.infer, bec_ray.plots.inference, bec_ray.plots.report"
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "matplotlib" in loaded and not {"ray", "torch"} & set(loaded)


def test_simulation_needs_no_ray_wandb_or_pydantic():
    program = (
        "import sys; sys.modules.update(ray=None, wandb=None, pydantic=None)\n"
        "from bec_ray import pgpe\n"
        "config = pgpe.SimulationConfig((13,), samples=2, settle_periods=0, e_cut=20)\n"
        "print(len(pgpe.simulate_task(config, 0)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2\n"
