"""The networks' thresholds, chosen on validation images with Ray Tune."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

from bec_ray.core.errors import BecRayError
from bec_ray.core.staging import refuse_existing
from bec_ray.distributed.start import ray_session
from bec_ray.phase.networks.config import Thresholds
from bec_ray.phase.networks.model import load_model
from bec_ray.phase.networks.thresholds import (
    CANDIDATES,
    Example,
    score_threshold,
    validation_examples,
)

Scores = dict[str, dict[float, float]]


def tune_thresholds(
    model: str | Path,
    dataset: str | Path,
    out: str | Path,
    *,
    images: int = 100,
    half: bool = False,
    actors: int | None = None,
    address: str | None = None,
    overwrite: bool = False,
) -> tuple[Thresholds, Scores]:
    """Write `model` to `out` with its best thresholds, and return them with every trial's score."""
    refuse_existing(Path(out), overwrite)
    networks = load_model(model)
    examples = validation_examples(networks, dataset, images)
    trials = [(name, value) for name, values in CANDIDATES.items() for value in values]
    with (
        ray_session(address, cpus=actors),
        # Beside the output, which a cluster's nodes share. Trials take seconds, so none is kept.
        tempfile.TemporaryDirectory(
            prefix=".tune-", dir=_made(Path(out).absolute().parent)
        ) as store,
        mock.patch.dict(os.environ, TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1"),
    ):
        from ray import tune

        results = tune.Tuner(
            tune.with_parameters(_trial, examples=examples),
            param_space={"threshold": tune.grid_search(trials)},
            tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=actors),
            run_config=tune.RunConfig(name="thresholds", storage_path=store, verbose=0),
        ).fit()
        if results.errors:
            raise BecRayError(f"A trial failed: {str(results.errors[0]).splitlines()[-1]}")
        found = {tuple(result.config["threshold"]): result.metrics["score"] for result in results}
    scores = {name: {v: found[name, v] for v in values} for name, values in CANDIDATES.items()}
    best = Thresholds(**{name: max(tried, key=tried.__getitem__) for name, tried in scores.items()})
    replace(networks, thresholds=best).save(out, half=half, overwrite=overwrite)
    return best, scores


def _trial(config: dict[str, Any], examples: list[Example]) -> dict[str, float]:
    return {"score": score_threshold(examples, *config["threshold"])}


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder
