"""The networks' thresholds, chosen on validation images with Ray Tune."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from bec_ray.core.datasets import read_manifest
from bec_ray.core.progress import Progress
from bec_ray.core.resuming import changed_setting, start_or_resume, write_record
from bec_ray.core.staging import refuse_existing
from bec_ray.distributed.sweeps import Placement, run_trials
from bec_ray.phase.networks.config import Thresholds
from bec_ray.phase.networks.model import load_model
from bec_ray.phase.networks.thresholds import (
    CANDIDATES,
    Example,
    score_threshold,
    validation_examples,
)
from bec_ray.training.sweep import SWEEP_FILE, Sweep, Values, ended_trials, forget_trials
from bec_ray.training.weights import weights_digest

MEASURES = {"vortex": "F₁ of the positions", "border": "watershed's colouring"}
_KIND = "thresholds_sweep"


def tune_thresholds(
    model: str | Path,
    dataset: str | Path,
    out: str | Path,
    placement: Placement,
    *,
    images: int = 100,
    half: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Sweep:
    """Write `model` to `out` with its best thresholds. The sweep's folder is beside it."""
    out = Path(out).absolute()
    refuse_existing(out, overwrite)
    networks = load_model(model)
    examples = validation_examples(networks, dataset, images)
    points = {f"{name}-{v:g}": {name: v} for name, values in CANDIDATES.items() for v in values}
    settings = {"weights": weights_digest(model), "images": len(examples)}
    settings |= {"dataset": read_manifest(dataset)["config"]}
    folder = out.with_name(f"{out.stem}-sweep")
    _claim(folder, settings, points)
    trials = run_trials(partial(_trial, examples), points, folder, placement, progress=progress)
    chosen = [
        max((t for t in trials if name in t.params), key=lambda trial: trial.result[measure])
        for name, measure in MEASURES.items()
    ]
    best = Thresholds(**{name: value for trial in chosen for name, value in trial.params.items()})
    replace(networks, thresholds=best).save(out, half=half, overwrite=overwrite)
    conclusion = (
        f"vortex = {best.vortex:g} and border = {best.border:g} score best, on {len(examples)} "
        "simulated validation images."
    )
    metrics = tuple(MEASURES.values())
    return Sweep("The networks' thresholds", folder, trials, metrics, chosen, conclusion)


def _claim(folder: Path, settings: Values, points: dict[str, Values]) -> None:
    """Trials take seconds, so only those of this very sweep, interrupted, are worth keeping."""
    file = folder / SWEEP_FILE
    if file.exists() and (
        changed_setting(file, _KIND, settings) or len(ended_trials(folder, points)) == len(points)
    ):
        forget_trials(folder, points)
        write_record(file, _KIND, settings=settings)
    start_or_resume(file, _KIND, "sweep", settings)


def _trial(examples: list[Example], _: str, params: Values) -> Values:
    return {MEASURES[name]: score_threshold(examples, name, v) for name, v in params.items()}
