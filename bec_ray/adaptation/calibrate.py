"""The probabilities of a fine-tuned network, fitted on fresh shots of its experiment.

Few shots can be afforded, so each fit starts from the package's constants and is held near them.
"""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bec_ray.adaptation.tasks import CALIBRATION, LabFlight, LabTask
from bec_ray.evaluation.tally import field_fidelity, partners, stated
from bec_ray.phase.calibration import logistic
from bec_ray.phase.flight.method import FlightFit
from bec_ray.phase.flight.search import search
from bec_ray.phase.flight.trust import Clues, FlightCalibration, Outcome
from bec_ray.phase.flow.core_odds import log_odds
from bec_ray.phase.flow.finder import ODDS, find_cores
from bec_ray.phase.flow.frame import Frame
from bec_ray.phase.flow.weights import KIND, load_layers
from bec_ray.phase.observation import Observation, UnexplainedError
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.training.weights import load_weights, save_weights

type Trial = dict[str, Any]
type Each = Callable[
    [Callable[[int], Any]], Iterable[Any]
]  # gives some work's result for each shot
_HELD = 1.0  # nats for each squared change of a weight


def calibrate(task: LabTask, model: Path, each: Each) -> None:
    """Write the calibration of the weights in the folder `model` beside them."""
    trial, store = (
        (_flight, _store_flight) if isinstance(task, LabFlight) else (_cores, _store_odds)
    )
    if trials := [*filter(None, each(partial(trial, task, str(model))))]:
        store(trials, model / task.weights.name)


def _joined(trials: list[Trial], *names: str) -> list[np.ndarray]:
    return [np.concatenate([each[name] for each in trials]) for name in names]


def _flight(task: LabTask, model: str, number: int) -> Outcome | None:
    shot = task.fresh(CALIBRATION, number)
    config = ReconstructionConfig(**stated(task.lab.experiment))
    seen = Observation(shot.image.astype(float), config.camera(), None, config.experiment)
    try:
        maps, first, *_ = FlightFit(seen, model=model).start
    except UnexplainedError:
        return None
    found = search(first, maps)
    paired = partners(shot, found.vortices.places)
    right = found.vortices.charges == np.r_[shot.charges, 0][paired]
    fidelity = field_fidelity(shot, found.state.psi, found.model.axes)
    return Outcome(Clues.of(found, maps), paired >= 0, right, fidelity)


def _store_flight(trials: list[Outcome], weights: Path) -> None:
    new = replace(
        FlightCalibration.shipped().refitted(trials, _HELD),
        weights_sha256=hashlib.sha256(weights.read_bytes()).hexdigest(),
        scenes={"images": len(trials)},
    )
    new.save(weights.with_name(new.path.name))


def _cores(task: LabTask, model: str, number: int) -> Trial | None:
    """The log odds are the finder's own, plus a multiple of the odds network's last layer."""
    shot = task.fresh(CALIBRATION, number)
    maps = find_cores(Frame.whole(shot.image), model=model)
    if not len(places := maps.candidates[0]):
        return None
    layers = load_layers(ODDS)
    odds = partial(log_odds, maps.features, np.ones((1, len(places))), xp=np)
    own = odds(layers | {"last": np.zeros_like})
    parts = odds(layers | {"last": np.ones_like}) - own, odds(layers) - own
    # As in a result, of two candidates near one vortex only one is real.
    real = partners(shot, (maps.frame.origin + maps.frame.step * places) * shot.pixel) >= 0
    return {"own": own, "parts": np.transpose(parts), "real": real}


def _store_odds(trials: list[Trial], weights: Path) -> None:
    own, parts, real = _joined(trials, "own", "parts", "real")
    shift, factor = logistic(parts, real, [0, 1], _HELD, own)
    tensors, header = load_weights(ODDS, KIND)
    tensors["last.weight"] *= factor
    tensors["last.bias"] = shift + factor * tensors["last.bias"]
    save_weights(weights.with_name(ODDS.name), tensors, KIND, header, overwrite=True)
