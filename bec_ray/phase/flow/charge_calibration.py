"""What turns the evidence for a charge into its confidence."""

from dataclasses import asdict, dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from bec_ray.core.formats import make_header, parse_header

SUREST = 0.999
PATH = Path(__file__).with_name("charges.json")
_KIND = "charge calibration"


@dataclass(frozen=True)
class ChargeCalibration:
    """benchmarks/flow_calibrate.py fits it, and writes it beside the weights.

    Attributes:
        sharpness: multiplies the network's log odds of a moving charge.
        margin: is then taken off them, since a wrong charge costs more than a missing one.
        rigid_odds: the log odds of a lattice, before the places are seen.
        sound: the weight of sound against a lattice, in `Rivals.alike`.
        couplings_sha256: of the weights that were calibrated.
        moving, arranged: what the first two, and `sound`, were measured on: the number of images,
            and the least and greatest of each property. Beyond the greatest number of cores or
            roughness, no moving charge is given.
    """

    sharpness: float
    margin: float
    rigid_odds: float
    sound: float
    couplings_sha256: str
    moving: dict[str, Any]
    arranged: dict[str, Any]

    @classmethod
    @cache
    def shipped(cls) -> Self:
        stored = parse_header(PATH.read_text(), PATH, _KIND)
        return cls(**{field.name: stored[field.name] for field in fields(cls)})

    def to_json(self) -> str:
        return make_header(_KIND, **asdict(self)) + "\n"

    def confidence(self, chance: np.ndarray) -> np.ndarray:
        """From the network's probability of each moving charge."""
        return np.asarray(expit(self.sharpness * logit(chance) - self.margin).clip(0.5, SUREST))
