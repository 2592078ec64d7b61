"""The training of the two networks, and that the fit runs the same networks without torch."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from bec_ray.phase.flow import weights
from bec_ray.phase.flow.learning.config import FlowNetworkConfig
from bec_ray.phase.flow.learning.prepare import prepare_task
from bec_ray.phase.flow.pair_net import link_states
from bec_ray.phase.flow.spot_net import spot_logits
from bec_ray.training.config import TrainingConfig
from bec_ray.training.step import Learner
from bec_ray.training.weights import load_weights

CONFIGS = Path(__file__).parents[3] / "jobs" / "configs" / "phase"


@pytest.mark.parametrize("name", ["spotter", "couplings"])
def test_a_config_made_the_shipped_network_and_a_tiny_one_learns(name):
    config = FlowNetworkConfig.load(CONFIGS / f"flow_{name}.toml")
    _, header = load_weights(Path(weights.__file__).with_name(f"{name}.safetensors"), weights.KIND)
    assert header.items() >= config.to_dict().items()

    training = TrainingConfig(batch_size=2, learning_rate=3e-3, precision="float32")
    tiny = replace(config, runs=2, snapshots=2, channels=8, training=training)
    task, rows, _ = prepare_task(tiny)
    learner = Learner(task, 1000, torch.device("cpu"))
    batch = task.make_batch(task.unpack(rows), np.arange(2), training=True)
    first, *_, last = (learner.train_step(batch) for _ in range(6))
    assert [loss for loss in first if last[loss] >= first[loss]] == []

    def run(inputs, layers, xp):
        if name == "spotter":
            return spot_logits(inputs["inputs"], layers)
        return link_states(inputs, layers, xp)

    expected = run({key: torch.as_tensor(v) for key, v in batch.items()}, learner.model, torch)
    layers = weights.layers_of({key: v.numpy() for key, v in learner.model.state_dict().items()})
    assert np.allclose(run(batch, layers, np), expected.detach().numpy(), atol=1e-4)
