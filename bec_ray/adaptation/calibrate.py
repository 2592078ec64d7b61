"""The probabilities of a fine-tuned network, fitted on fresh shots of its experiment.

Few shots can be afforded, so each fit starts from the package's constants and is held near them.
"""

import hashlib
import math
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
from bec_ray.phase.flight.model import Problem
from bec_ray.phase.flight.search import search
from bec_ray.phase.flight.trust import FlightCalibration, field_evidence, misfit, vortex_evidence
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


def _flight(task: LabTask, model: str, number: int) -> Trial | None:
    shot = task.fresh(CALIBRATION, number)
    config = ReconstructionConfig(**stated(task.lab.experiment))
    seen = Observation(shot.image.astype(float), config.camera(), None, config.experiment)
    try:
        maps, first, *_ = FlightFit(seen, model=model).start
    except UnexplainedError:
        return None
    found = search(first, maps)
    vortices, fitted = found.state.vortices, found.model
    paired = partners(shot, vortices.places)
    psi = Problem(fitted, found.state).fields(found.state)[1][0]
    return {
        "found": replace(found, model=replace(fitted, walls=None)),  # type: ignore[arg-type]
        "maps": maps,
        "misfit": misfit(found),
        "evidence": vortex_evidence(found, maps),
        "real": paired >= 0,
        "right": vortices.charges == np.r_[shot.charges, 0][paired],
        "fidelity": field_fidelity(shot, psi, fitted.axes),
    }


def _store_flight(trials: list[Trial], weights: Path) -> None:
    old, misfits = FlightCalibration.shipped(), np.log([each["misfit"] for each in trials])
    evidence, real, right = _joined(trials, "evidence", "real", "right")
    new = replace(
        old,
        real=logistic(evidence, real, old.real, _HELD),
        right=logistic(evidence[real], right[real], old.right, _HELD),
        most_misfit=max(old.most_misfit, math.exp(misfits.mean() + 3.5 * misfits.std())),
        weights_sha256=hashlib.sha256(weights.read_bytes()).hexdigest(),
        scenes={"images": len(trials)},
    )
    whole = [
        field_evidence(each["found"], each["maps"], new.chances(each["evidence"]), each["misfit"])
        for each in trials
    ]
    fidelity = np.array([each["fidelity"] for each in trials])
    new = replace(new, fidelity=logistic(np.array(whole), fidelity, old.fidelity, _HELD))
    new.save(weights.with_name(old.path.name))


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
