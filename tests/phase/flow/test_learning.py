"""The training of the flow fit's networks, and that the fit runs them alike without torch."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from bec_ray.phase.flow import weights
from bec_ray.phase.flow.core_net import core_maps, network_inputs
from bec_ray.phase.flow.core_odds import log_odds
from bec_ray.phase.flow.couplings import link_states
from bec_ray.phase.flow.learning.prepare import load_config, prepare_task
from bec_ray.training.config import TrainingConfig
from bec_ray.training.step import Learner
from bec_ray.training.weights import load_weights

CONFIGS = Path(__file__).parents[3] / "jobs" / "configs" / "phase"
TRAINING = TrainingConfig(steps=1000, batch_size=2, learning_rate=3e-3, precision="float32")


@pytest.mark.parametrize("name", ["cores", "odds", "couplings"])
def test_a_config_made_the_shipped_network(name):
    config = json.loads(json.dumps(load_config(CONFIGS / f"flow_{name}.toml").to_dict()))
    _, header = load_weights(Path(weights.__file__).with_name(f"{name}.safetensors"), weights.KIND)
    assert header.items() >= config.items()


def tiny(name, **sizes):
    config = replace(load_config(CONFIGS / f"flow_{name}.toml"), training=TRAINING, **sizes)
    task, rows, _ = prepare_task(config)
    batch = task.make_batch(task.unpack(rows), np.arange(2), training=True)
    return Learner(task, 1000, torch.device("cpu")), batch


def in_numpy(model):
    return weights.layers_of({key: value.numpy() for key, value in model.state_dict().items()})


def test_a_tiny_network_of_couplings_learns_and_runs_alike_without_torch():
    learner, batch = tiny("couplings", runs=2, snapshots=2, channels=8)
    first, *_, last = (learner.train_step(batch) for _ in range(6))
    assert [loss for loss in first if last[loss] >= first[loss]] == []
    expected = link_states({k: torch.as_tensor(v) for k, v in batch.items()}, learner.model, torch)
    assert np.allclose(
        link_states(batch, in_numpy(learner.model), np), expected.detach(), atol=1e-4
    )


def test_a_tiny_core_finder_learns_and_runs_alike_without_torch():
    learner, batch = tiny("cores", runs=2, channels=(8, 8, 8, 8))
    losses = []
    for _ in range(8):
        learner.step = 0  # the same scenes each time
        losses.append(learner.train_step(batch))
    assert losses[-1]["loss"] < 0.98 * losses[0]["loss"]
    images = learner.task.scenes(4, 4, learner.device).image
    expected = core_maps(network_inputs(images, torch.tensor(2.0), torch), learner.model, torch)
    inputs = network_inputs(images.numpy(), np.float32(2), np)
    maps = core_maps(inputs, in_numpy(learner.model), np)
    assert maps.dtype == np.float32 and np.allclose(maps, expected.detach(), atol=1e-3)


def test_the_odds_are_learnt_and_each_image_is_judged_alone_without_torch():
    learner, batch = tiny("odds", runs=2, draws=2, channels=8)
    first, *_, last = (learner.train_step(batch)["loss"] for _ in range(20))
    assert last < first
    features, members = (torch.as_tensor(batch[name]) for name in ("features", "members"))
    together = log_odds(features, members, learner.model, torch).detach().numpy()
    assert len(members) > 1
    for own in batch["members"] > 0:
        alone = log_odds(
            batch["features"][own], np.ones((1, own.sum())), in_numpy(learner.model), np
        )
        assert np.allclose(alone, together[own], atol=1e-4)
