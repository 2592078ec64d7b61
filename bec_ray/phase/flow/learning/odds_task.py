"""Training the candidates' odds, on what the shipped core finder makes of fresh scenes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn import functional

from bec_ray.core.config import Config
from bec_ray.core.errors import check_integer, check_number
from bec_ray.core.vortices import vortex_table
from bec_ray.phase.flow.core_odds import POOLS, ROUNDS, contrasts, log_odds
from bec_ray.phase.flow.finder import find_cores
from bec_ray.phase.flow.frame import Frame
from bec_ray.phase.flow.learning.core_task import CoreFinderConfig, CoreTask
from bec_ray.phase.flow.learning.pair_examples import from_table
from bec_ray.phase.flow.weights import KIND
from bec_ray.scenes.scores import match_vortices
from bec_ray.training.config import TrainingConfig
from bec_ray.training.task import Arrays, Task


@dataclass(frozen=True)
class OddsConfig(Config):
    """The scenes are those of `draws` steps of the finder's training, but from `scene_seed`.

    A scene is left out if its typical vortex stands out by under `least_contrast` standard
    deviations. Otherwise the network would learn to guess vortices in what looks like noise.
    A scene without vortices counts `empty_weight` times, which sets the prior odds of none.
    """

    network: Literal["odds"] = "odds"
    draws: int = 100
    runs: int = 32
    scene_seed: int = 1
    least_contrast: float = 2.7
    empty_weight: float = 1.0
    channels: int = 48
    training: TrainingConfig = field(default_factory=TrainingConfig)

    def __post_init__(self) -> None:
        for name in ("draws", "runs", "channels"):
            check_integer(name, getattr(self, name), at_least=2)
        check_number("empty_weight", self.empty_weight, above=0)
        check_integer("scene_seed", self.scene_seed)
        check_number("least_contrast", self.least_contrast, at_least=0)


def odds_examples(config: OddsConfig, draws: Iterable[int]) -> Iterator[Arrays]:
    """For each image that has candidates: their features, and which of them are vortices."""
    seeded = TrainingConfig(seed=config.scene_seed)
    source = CoreTask(CoreFinderConfig(runs=config.runs, renew_every=200, training=seeded))
    for draw in draws:
        with torch.random.fork_rng([]):
            torch.manual_seed(
                np.random.SeedSequence([config.scene_seed, draw, 1]).generate_state(1)[0]
            )
            scenes = source.scenes(8, draw, torch.device("cpu"))
        for index, image in enumerate(scenes.image.numpy()):
            known = np.isfinite(image)
            maps = find_cores(Frame(np.where(known, image, 0.0), known * 1.0, 0))
            if not len(maps.candidates[0]):
                continue
            found = maps.frame.origin + maps.frame.step * maps.candidates[0]
            truth = scenes.places[index, scenes.present[index]].numpy()
            tables = (vortex_table(z.real, z.imag, 0 * z.real) for z in (found, truth))
            reach = max(1.5 * scenes.width[index].item(), 1.7)
            real, features = match_vortices(next(tables), next(tables), reach) >= 0, maps.features
            if not real.any() or np.median(contrasts(features[real], np)) >= config.least_contrast:
                yield {"features": features, "real": real.astype(np.float32)}


class OddsTask(Task):
    kind = KIND

    def __init__(self, config: OddsConfig, rows: pa.Table) -> None:
        self.config, self.training = config, config.training
        self.features = from_table(rows.slice(0, 1))["examples"][0]["features"].shape[1]

    def unpack(self, table: pa.Table) -> Arrays:
        return from_table(table)

    def build_model(self) -> nn.Module:
        width = self.config.channels
        sizes = {"first": (self.features, width), "last": (width, 1)}
        for turn in range(ROUNDS):
            sizes |= {f"gates{turn}": (width, POOLS), f"pools{turn}": (POOLS * (width + 1), width)}
            sizes |= {f"in{turn}": (width, width), f"out{turn}": (width, width)}
        layers = {name: nn.Linear(*size) for name, size in sizes.items()}
        return nn.ModuleDict(layers | {"relu": nn.ReLU(), "sigmoid": nn.Sigmoid()})

    def make_batch(self, rows: Arrays, seeds: np.ndarray, training: bool) -> Arrays:
        examples = rows["examples"]
        counts = [len(example["real"]) for example in examples]
        members = np.eye(len(counts), dtype=np.float32).repeat(counts, axis=1)
        joined = {name: np.concatenate([each[name] for each in examples]) for name in examples[0]}
        return {"members": members} | joined

    def losses(self, model: nn.Module, batch: dict[str, Tensor], done: float) -> dict[str, Tensor]:
        members, real = batch["members"], batch["real"]
        odds = log_odds(batch["features"], members, model, torch).float()
        entropy = functional.binary_cross_entropy_with_logits(odds, real, reduction="none")
        # As in the finder's training, a vortex matters more in a cloud that has few.
        count = members @ real
        weights = torch.where(count > 0, (1 + count / 8) ** -0.75, self.config.empty_weight)
        return {"loss": (members @ entropy * weights).mean()}
