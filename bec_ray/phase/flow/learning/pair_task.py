"""Training the network of the couplings."""

from dataclasses import MISSING, dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn import functional

from bec_ray.core.config import Config
from bec_ray.core.options import option
from bec_ray.phase.flow.charges import clusters
from bec_ray.phase.flow.couplings import (
    LINKS,
    OUTPUTS,
    WAVES,
    link_states,
    local_couplings,
    mirrored,
    network_inputs,
)
from bec_ray.phase.flow.learning.pair_examples import FLOW_ORDERS, from_table
from bec_ray.phase.flow.weights import KIND
from bec_ray.training.config import TrainingConfig
from bec_ray.training.task import Arrays, Task

HELD_OUT = 100  # runs that only validate, unless that is more than half
_FLOW_SIZES = np.array([0.2, 0.03, 0.008, 0.003])  # radians, typical of each order
_FLOW_WEIGHT = 0.5


@dataclass(frozen=True)
class FlowNetworkConfig(Config):
    """`runs` clouds are simulated from `cloud_seed`, and each is seen at `snapshots` times.

    The network has `blocks` residual blocks, `channels` wide.
    """

    network: Literal["couplings"]
    runs: int = option(MISSING, at_least=1)
    snapshots: int = option(MISSING, at_least=1)
    channels: int = option(MISSING, at_least=1)
    blocks: int = option(MISSING, at_least=1)
    cloud_seed: int = option(100, at_least=0)
    training: TrainingConfig = field(default_factory=TrainingConfig)


class PairTask(Task):
    """The true charges should be likelier than with any one group of them reversed.

    A charge is a single bit, so the network also learns to give the flow around each core.
    """

    kind = KIND

    def __init__(self, config: FlowNetworkConfig, rows: pa.Table) -> None:
        self.config, self.training = config, config.training
        examples = from_table(rows.slice(0, 1500))["examples"]
        self.mean, self.whitening = _whitening(np.concatenate([e["harmonics"] for e in examples]))
        self.features = network_inputs(examples[0], self.mean, self.whitening)["features"].shape[2]

    def unpack(self, table: pa.Table) -> Arrays:
        return from_table(table)

    def build_model(self) -> nn.Module:
        width, message = self.config.channels, self.config.channels // 8
        sizes = {"first": (self.features, width), "last": (width, OUTPUTS + 2 * len(FLOW_ORDERS))}
        for block in range(self.config.blocks):
            sizes |= {f"message{block}": (width, message), f"out{block}": (width, width)}
            for name in ("gate", "value"):
                sizes[f"{name}{block}"] = (2 * width + WAVES * message, width)
        model = nn.ModuleDict({name: nn.Linear(*size) for name, size in sizes.items()})
        model["relu"] = nn.ReLU()
        nn.init.normal_(model.get_parameter("last.weight"), std=0.01)
        model.register_buffer("mean", torch.tensor(self.mean))
        model.register_buffer("whitening", torch.tensor(self.whitening))
        return model

    def make_batch(self, rows: Arrays, seeds: np.ndarray, training: bool) -> Arrays:
        """All clouds as one graph. `counts` has the number of cores in each."""
        graphs = [
            mirrored(example) | {"flow": -example["flow"].conj()} if seed % 2 else example
            for example, seed in zip(rows["examples"], seeds, strict=True)
        ]
        counts = np.array([len(graph["charges"]) for graph in graphs])
        graph = {name: np.concatenate([each[name] for each in graphs]) for name in graphs[0]}
        starts = np.repeat(np.cumsum(counts) - counts, counts)
        inputs = network_inputs(
            graph | {"other": graph["other"] + starts[:, None]}, self.mean, self.whitening
        )
        turn = np.exp(1j * np.angle(graph["gaps"])[..., None] * FLOW_ORDERS)
        flow = (graph["flow"][:, None] * turn / _FLOW_SIZES).astype(np.complex64)
        return {
            "counts": counts,
            "cloud": np.repeat(np.arange(len(counts)), counts),
            "own": np.arange(len(starts)) - starts,
            "other": graph["other"],
            "charges": graph["charges"].astype(np.float32),
            "flow": np.arcsinh(flow.view(np.float32)),
            "waves": inputs.pop("waves"),
        } | {name: _padded(values, len(starts)) for name, values in inputs.items()}

    def losses(self, model: nn.Module, batch: dict[str, Tensor], done: float) -> dict[str, Tensor]:
        assert isinstance(model, nn.ModuleDict)
        outputs = model["last"](link_states(batch, model, torch))[: len(batch["own"])].float()
        with torch.autocast(outputs.device.type, enabled=False):
            reversal = _reversal_loss(_bonds(outputs, batch), batch["counts"].tolist())
        errors = functional.smooth_l1_loss(outputs[..., OUTPUTS:], batch["flow"], reduction="none")
        flow = (errors.mean(-1) * batch["waves"][..., 0]).sum() / (LINKS * len(batch["counts"]))
        loss = reversal + _FLOW_WEIGHT * 8 * (1 - 0.8 * done) * flow
        return {"loss": loss, "reversal": reversal, "flow": flow}


def _padded(values: np.ndarray, cores: int) -> np.ndarray:
    """With idle cores up to a round number, since torch compiles its kernels for each shape."""
    spare = -cores % 16 * len(values) // cores
    return np.concatenate([values, np.zeros((spare, *values.shape[1:]), values.dtype)])


def _bonds(outputs: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """s_j J_jk s_k of each cloud, padded: (clouds, cores, cores)."""
    seen, through = local_couplings(outputs, batch["waves"])
    cloud, own, other = batch["cloud"][:, None], batch["own"][:, None], batch["other"]
    side = int(batch["counts"].max())
    empty = outputs.new_zeros(len(batch["counts"]), side, side)
    direct = empty.index_put((cloud, own, other), seen, accumulate=True)
    places = (cloud[..., None], other[:, None], other[..., None])
    couplings = (direct + direct.mT).index_put(places, through, accumulate=True)
    charges = empty[:, 0].index_put((cloud, own), batch["charges"][:, None])
    return couplings * charges[:, None] * charges[..., None]


def _reversal_loss(bonds: Tensor, counts: list[int]) -> Tensor:
    """The groups are those that the couplings bind, between which a posterior has to choose."""
    groups = np.zeros((len(bonds), 2 * bonds.shape[1], bonds.shape[1]), np.float32)
    for row, strength, count in zip(groups, abs(bonds).numpy(force=True), counts, strict=True):
        row[: 2 * count - 2, :count] = clusters(
            1 / (np.nan_to_num(strength[:count, :count]) + 1e-9)
        )
    members = torch.from_numpy(groups).to(bonds.device)
    cut = (members @ bonds * (1 - members)).sum(-1)
    # A small cloud counts for more than its few groups would.
    shares = (
        members.any(-1) * bonds.new_tensor([(20 / (count + 4)) ** 0.5 for count in counts])[:, None]
    )
    return (functional.softplus(-2 * cut) * shares).sum() / len(bonds)


def _whitening(harmonics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the matrices that leave of each ring what the rings before it do not predict.

    Rough clouds get less weight, so that the faint deformations of quiet ones stand out.
    """
    mean = np.zeros(harmonics.shape[1:], np.float32)
    mean[0] = np.median(harmonics[:, 0].real, axis=0)
    rows, shares = (harmonics - mean).swapaxes(0, 1).astype(complex), np.ones(len(harmonics))
    for _ in range(5):
        covariance = (rows.conj().swapaxes(1, 2) * shares @ rows).real / shares.sum()
        whitening = np.linalg.inv(
            np.linalg.cholesky(covariance + 2e-8 * np.eye(len(mean.T)))
        ).swapaxes(1, 2)
        shares = 1 / (0.2 + np.mean(abs(rows @ whitening) ** 2, axis=(0, 2)))
    return mean, whitening.astype(np.float32)
