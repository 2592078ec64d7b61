"""What every method has in common, and how "auto" chooses among them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, cached_property
from itertools import product
from pkgutil import resolve_name
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bec_ray.phase.observation import Observation, UnexplainedError
from bec_ray.phase.result import Reconstruction

if TYPE_CHECKING:
    from bec_ray.phase.settings import ReconstructionConfig

# Each is imported when it is needed, since torch and much of scipy are slow to import.
_HOMES = {
    "wave": "bec_ray.phase.wave.fit:WaveFit",
    "flight": "bec_ray.phase.flight.method:FlightFit",
    "flow": "bec_ray.phase.flow.fit:FlowFit",
    "networks": "bec_ray.phase.networks.method:Networks",
}
_AUTO = ("wave", "flight", "flow")  # the first wins a tie, and the last answers if none shows any
_GASES = {"wave": "As a thermal gas", "flow": "As a cold condensate"}


class Evidence(Enum):
    """That a method's model is the right one for an image, from the strongest down.

    That a method answers is no evidence by itself. A thermal field can fit a cold cloud with wrong
    charges, and a finder of cores finds some in any cloud.
    """

    PROOF = auto()  # the residual leaves no other answer
    SIGNATURE = auto()  # the image shows what only this kind of gas does
    CONSISTENCY = auto()  # nothing in the image rules that gas out


@dataclass(frozen=True, eq=False)
class Method(ABC):
    """One method at work on one observation. It ignores a setting that it has no use for.

    Attributes:
        seed: of its searches.
        model: an adapted model's folder, or the weights of the networks.
        colouring: their route to the signs.
        min_probability: the least probability of a vortex that is listed.
        guided: whether it may load the networks, to start from their answer.
    """

    observation: Observation
    seed: int = 0
    model: str | None = None
    colouring: str | None = None
    min_probability: float | None = None
    guided: bool = False

    name: ClassVar[str]
    needs_trap: ClassVar[bool] = True

    @property
    def objection(self) -> str:
        """Why it does not support this observation, whatever the image shows; or empty."""
        if self.observation.missing.all():
            return "No pixel is usable: all are NaN, masked or of weight 0."
        experiment = self.observation.experiment
        if self.needs_trap and not (experiment.has_scale and experiment.trap.round):
            return 'It needs a round harmonic trap of known frequency. Use method "flow".'
        if self.needs_trap and not experiment.trapped:
            return 'After a time of flight the cloud no longer fits its trap. Use method "flow".'
        return ""

    def shows(self, evidence: Evidence) -> bool:
        """For a supported observation. It does no more work than this question needs."""
        return evidence is Evidence.CONSISTENCY and self.result.verdict != "undetermined"

    @property
    def regret(self) -> str:
        """What an answer lacks because "auto" had to pass this method over; or empty."""
        return ""

    @property
    def findings(self) -> dict[str, float]:
        """The `details` that hold even if "auto" passes this method over."""
        return {}

    @cached_property
    def result(self) -> Reconstruction:
        try:
            return self.undetermined(self.objection) if self.objection else self.solve()
        except UnexplainedError as error:
            return self.undetermined(str(error))

    @abstractmethod
    def solve(self) -> Reconstruction:
        """The answer for a supported observation. It may raise `UnexplainedError`."""

    def undetermined(self, reason: str) -> Reconstruction:
        seen = self.observation
        return Reconstruction.undetermined(seen.image, reason, self.name, seen.camera.pixel_x0)


def solve(
    image: np.ndarray, weights: np.ndarray | None, config: ReconstructionConfig
) -> Reconstruction:
    """Apply the configured method to an image that is cropped to its cloud."""
    seen = Observation(
        image, config.camera(), weights, config.experiment, config.rotation, config.core_pixels
    )

    @cache
    def method(name: str) -> Method:
        settings = config.seed, config.model, config.colouring, config.min_probability
        return resolve_name(_HOMES[name])(seen, *settings, config.method == "auto")

    return _by_evidence(method) if config.method == "auto" else method(config.method).result


def _by_evidence(method: Callable[[str], Method]) -> Reconstruction:
    seen = method("wave").observation
    for evidence, name in product(Evidence, _AUTO):
        if not (chosen := method(name)).objection and chosen.shows(evidence):
            break
    result = chosen.result
    unknown = result.verdict == "undetermined" and seen.experiment.trapped
    if unknown and not (chosen.objection or chosen.shows(evidence)):
        reasons = (f"{gas}: {method(name).result.reason}" for name, gas in _GASES.items())
        return replace(result, method="auto", reason=" ".join(reasons))
    for passed in map(method, _AUTO[: _AUTO.index(name)]):
        reason = f"{result.reason} {passed.regret}".strip()
        result = replace(result, reason=reason, details=result.details | passed.findings)
    return result
