import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import bec_ray
from bec_ray.core.datasets import read_dataset
from bec_ray.core.errors import InputError
from bec_ray.pgpe import SimulationConfig
from bec_ray.phase.networks.config import NetworksConfig
from bec_ray.phase.networks.model import build_network, load_model
from bec_ray.phase.networks.nets import _filters
from bec_ray.phase.networks.task import prepare_task, split_rows
from bec_ray.training.run import train
from bec_ray.training.step import Learner

CONFIGS = Path(__file__).parents[3] / "jobs" / "configs" / "phase"


def test_the_paper_preset_is_appendix_b(thermal_dataset):
    config = NetworksConfig.load(CONFIGS / "networks_paper.toml")
    training = config.training
    assert (training.epochs, training.batch_size, training.optimiser) == (30, 8, "adam")
    task = prepare_task(config, thermal_dataset)[0]
    with torch.device("meta"):
        nets = build_network(config.architecture)
    names = [name for name, _ in nets.named_children()]
    rates = dict(zip(names, (group["lr"] for group in task.parameter_groups(nets)), strict=True))
    assert rates == {"magnitude": 1e-3, "vortex": 5e-4, "log_magnitude": 1e-3, "border": 1e-3}
    for name, inputs, outputs in [("magnitude", 3, 2), ("vortex", 3, 1), ("border", 2, 2)]:
        net = getattr(nets, name)
        assert [stage[0].in_channels for stage in net.encode] == [inputs, 32, 64, 128, 256]
        assert (net.encode[-1][0].out_channels, net.head.out_channels) == (512, outputs)
    assert 50 < task.details["labels"]["vortex"]["weight"] < 200  # about one pixel in a hundred
    data = SimulationConfig.load(CONFIGS / "paper_data.toml")
    assert (data.rows, data.rows * config.validation_share) == (1500, 375)


def test_the_papers_networks_train_resume_and_reconstruct(thermal_dataset, cases, tmp_path):
    narrow = {"architecture": {"widths": [4, 8, 8]}, "training": {"steps": 4, "batch_size": 2}}
    job = prepare_task(
        NetworksConfig.load(None, preset="paper", window=64, **narrow), thermal_dataset
    )
    whole = train(*job, tmp_path / "whole")
    train(*job, tmp_path / "parts", stop_at=2)
    parts = train(*job, tmp_path / "parts")
    torch.testing.assert_close(
        *(load_model(path).network.state_dict() for path in (whole, parts)), rtol=0, atol=0
    )
    settings = {"pixel_x0": 24 / 256, "method": "networks", "model": tmp_path / "whole"}
    assert bec_ray.reconstruct(cases[0].image, **settings).details["colouring"] == "watershed"
    with pytest.raises(InputError, match="predict no products"):
        bec_ray.reconstruct(cases[0].image, colouring="products", **settings)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_every_loss_of_the_tiny_preset_falls(thermal_dataset, precision):
    settings = {"training": {"steps": 25, "precision": precision}, "loss_weights": [1, 1, 1, 1]}
    task, rows, _ = prepare_task(
        NetworksConfig.load(None, preset="tiny", **settings), thermal_dataset
    )
    learner = Learner(task, 25, torch.device("cpu"))
    batch = task.make_batch(task.unpack(rows.slice(0, 4)), np.arange(4), training=True)
    first, *_, last = (learner.train_step(batch) for _ in range(25))
    assert [name for name in first if last[name] >= first[name]] == []


def test_windows_follow_their_seeds_and_hold_the_image_less_its_background(thermal_dataset):
    task, rows, _ = prepare_task(NetworksConfig.load(None, preset="tiny"), thermal_dataset)
    batch = task.make_batch(task.unpack(rows.take([0, 0, 0])), np.array([1, 2, 1]), training=True)
    assert np.array_equal(batch["psi"][0], batch["psi"][2])
    assert batch["background"][0] != batch["background"][1] and batch["background"].min() > 0.5
    np.testing.assert_allclose(batch["density"], 100 * abs(batch["psi"]) ** 2, rtol=2e-3, atol=1e-5)
    task.config = dataclasses.replace(task.config, background=False)
    assert task.make_batch(task.unpack(rows), np.arange(9), True)["background"].max() < 1e-9


def test_a_degraded_window_knows_its_own_error(thermal_dataset):
    config = NetworksConfig.load(None, degraded_share=1)
    task, rows, _ = prepare_task(config, thermal_dataset)
    batch = task.make_batch(task.unpack(rows), np.arange(len(rows)), training=True)
    errors = (batch["density"] - 100 * abs(batch["psi"]) ** 2).std(axis=(1, 2))
    assert errors.max() > 0.02
    np.testing.assert_allclose(batch["error"], errors, rtol=0.25, atol=1e-3)
    assert not task.make_batch(task.unpack(rows), np.arange(len(rows)), False)["error"].any()


def test_validation_rows_are_the_end_of_each_trajectory(thermal_dataset):
    rows, held_out = split_rows(read_dataset(thermal_dataset), 0.25)
    assert (rows["row"].to_pylist(), held_out["row"].to_pylist()) == (list(range(9)), [9, 10, 11])


def test_the_filters_differentiate_and_continue_a_wave():
    x = np.arange(40.0)
    found = _filters(40, torch.device("cpu"))[0].double().numpy() @ np.cos(1.2 * x)
    x = x[10:-10]
    np.testing.assert_allclose(found[0], -1.2 * np.sin(1.2 * x), atol=1e-4)
    np.testing.assert_allclose(found[4] + 1j * found[5], np.cos(1.2 * (x + 3j)), atol=0.05)


def test_fine_tuning_needs_the_same_architecture(thermal_dataset, tmp_path):
    tiny = NetworksConfig.load(None, preset="tiny")
    weights = train(*prepare_task(tiny, thermal_dataset), tmp_path)
    task = prepare_task(tiny, thermal_dataset, weights)[0]
    torch.testing.assert_close(
        task.build_model().state_dict(), load_model(weights).network.state_dict()
    )
    with pytest.raises(InputError, match="do not fit"):
        prepare_task(NetworksConfig.load(None), thermal_dataset, weights)


def test_the_networks_without_background_start_from_the_shipped_ones(thermal_dataset):
    config = NetworksConfig.load(CONFIGS / "networks_no_background.toml")
    started = prepare_task(config, thermal_dataset)[0].build_model()
    torch.testing.assert_close(started.state_dict(), load_model().network.state_dict())
    assert not config.background


def test_training_imports_neither_ray_nor_wandb_nor_pydantic():
    code = (
        "import sys, bec_ray.phase.networks.task, bec_ray.training.run;"
        "print(sorted({'ray', 'wandb', 'pydantic', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
