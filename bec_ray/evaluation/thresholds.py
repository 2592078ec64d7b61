"""Scores of a threshold on validation images, whose maps are predicted only once."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bec_ray.core.datasets import read_dataset
from bec_ray.core.errors import InputError, check_integer
from bec_ray.pgpe import snapshots
from bec_ray.phase.networks.config import Thresholds
from bec_ray.phase.networks.cores import find_cores
from bec_ray.phase.networks.model import Model
from bec_ray.phase.networks.task import split_rows
from bec_ray.phase.networks.window import Window, prepare
from bec_ray.phase.observation import Observation, UnexplainedError
from bec_ray.scenes.scores import VortexCounts
from bec_ray.scenes.thermal import ThermalScene
from bec_ray.training.task import Arrays

CANDIDATES = {"vortex": (0.2, 0.3, 0.4, 0.5, 0.6, 0.7), "border": (0.1, 0.15, 0.2, 0.3, 0.4, 0.5)}


@dataclass(frozen=True)
class Example:
    scene: ThermalScene
    window: Window
    maps: Arrays


def validation_examples(model: Model, dataset: str | Path, images: int) -> list[Example]:
    """Up to `images` of the rows that training on `dataset` holds out, evenly spread."""
    config = model.header["config"]
    rows = split_rows(read_dataset(dataset, snapshots.KIND), config["validation_share"])[1]
    count = min(check_integer("images", images, at_least=1), len(rows))
    rows = rows.take(np.arange(count) * len(rows) // count)
    examples = []
    for snapshot, rho_0 in zip(snapshots.from_table(rows), rows["rho_0"].to_pylist(), strict=True):
        scene = ThermalScene(snapshot, rho_0 * config["background"])
        try:
            window = prepare(Observation(scene.image, scene.camera), model).window
        except UnexplainedError:
            continue
        maps = model.predict(window.inputs)
        needed = {name: maps[name] for name in ("vortex", "border", "magnitude")}
        examples.append(Example(replace(scene), window, needed))  # without its cached images
    if not examples:
        raise InputError(f"No cloud of {dataset} is familiar to the model. Give its training data.")
    return examples


def score_threshold(examples: list[Example], name: str, value: float) -> float:
    """For "vortex", the F₁ score of the unverified positions; for "border", the colouring.

    Neither score depends much on the other threshold, so the two are chosen apart.
    """
    thresholds, counts = Thresholds(**{name: value}), VortexCounts()
    for example in examples:
        window, maps = example.window, example.maps
        if name == "vortex":
            x, y, sure = find_cores(
                maps["vortex"][0] * window.mask, value, window.inputs["density"]
            )
            found = window.vortices(x, y, np.zeros_like(x), sure)
        else:
            found = window.decode(maps, thresholds, "watershed", seed=0)[1]
        counts += replace(example.scene).count(found)
    if name == "vortex":
        return 2 * counts.matched / max(counts.true + counts.found, 1)
    return counts.right_charges / max(counts.matched, 1)
