"""train, tune, evaluate and figures, called as the command line calls them, on one Ray."""

import pytest
from typer.testing import CliRunner

from bec_ray.cli import build_app
from bec_ray.core.datasets import read_dataset
from bec_ray.core.errors import InputError
from bec_ray.evaluation.benchmark import pool, score_scene
from bec_ray.evaluation.thresholds import CANDIDATES, score_threshold, validation_examples
from bec_ray.phase.networks.model import SHIPPED, load_model
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.scenes.thermal import PIXEL_X0

pytestmark = pytest.mark.usefixtures("embedded_ray")


def run(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_a_run_paused_without_ray_ends_on_two_workers_as_it_would_have(thermal_dataset, tmp_path):
    train = "train", "networks", thermal_dataset, "--preset", "tiny", "--steps", 6, "--out"
    run(*train, tmp_path / "whole", "--no-ray")
    assert "Paused" in run(*train, tmp_path / "parts", "--no-ray", "--stop-at", 3)
    run(*train, tmp_path / "parts", "--workers", 2, "--cpus-per-worker", 1, "--wandb", "disabled")
    whole, parts = (load_model(tmp_path / name).header["losses"] for name in ("whole", "parts"))
    for name in ("validation_loss", "validation_product", "validation_vortex"):
        assert parts[name] == pytest.approx(whole[name], rel=0.01)
    with pytest.raises(InputError, match=r"training\.seed is 0, not 1"):
        run(*train, tmp_path / "parts", "--seed", 1)
    with pytest.raises(InputError, match="--cpus-per-worker needs Ray"):
        run(*train, tmp_path / "other", "--no-ray", "--cpus-per-worker", 1)
    with pytest.raises(InputError, match="--workers needs Ray"):
        run(*train, tmp_path / "other", "--no-ray", "--workers", 2)


def test_tune_keeps_the_best_thresholds(thermal_dataset, tmp_path):
    out = tmp_path / "tuned.safetensors"
    run("tune", "thresholds", SHIPPED, thermal_dataset, "--out", out, "--actors", 1, "--half")
    examples = validation_examples(load_model(), thermal_dataset, 100)
    for name, best in load_model(out).thresholds.to_dict().items():
        scores = {value: score_threshold(examples, name, value) for value in CANDIDATES[name]}
        assert scores[best] == max(scores.values()) > 0.5
    assert sorted(tmp_path.iterdir()) == [tmp_path / "tuned-sweep", out]
    assert "vortex-0.3" in (tmp_path / "tuned-sweep" / "report.html").read_text("utf-8")
    with pytest.raises(InputError, match="already exists"):
        run("tune", "thresholds", SHIPPED, thermal_dataset, "--out", out)


def test_evaluate_scores_each_image_and_figures_draws_them(thermal_dataset, cases, tmp_path):
    evaluate = "evaluate", thermal_dataset, "--per-energy", 2, "--actors", 1, "--out"
    printed = run(*evaluate, tmp_path / "networks", "--method", "networks")
    run(*evaluate, tmp_path / "wave", "--method", "wave", "--no-background")
    scores = read_dataset(tmp_path / "networks", "scores")
    direct = score_scene(cases[6], ReconstructionConfig(pixel_x0=PIXEL_X0, method="networks"))
    for name in ("dataset_row", "true", "matched", "right_charges", "gradient_square"):
        assert scores[name][1].as_py() == pytest.approx(direct[name])
    assert f"{pool(scores)['colouring']:.3f}" in printed
    wave = pool(read_dataset(tmp_path / "wave"))
    assert wave["fidelity"] > 0.999 and wave["gradient_error"] < 0.01 * wave["gradient_square"]

    both = "--scores", tmp_path / "networks", "--scores", tmp_path / "wave"
    run("figures", "phase", thermal_dataset, *both, "--out", tmp_path / "figures")
    drawn = sorted(path.name for path in (tmp_path / "figures").iterdir())
    assert drawn == [f"phase-fig{number}.png" for number in (1, 2, 4, 5)]
    with pytest.raises(InputError, match="no rows at energy 40"):
        run(*evaluate, tmp_path / "none", "--energy", 40)
    with pytest.raises(InputError, match="dataset to be scored"):
        run(*evaluate, thermal_dataset, "--overwrite")
