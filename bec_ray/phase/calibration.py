"""Constants that were fitted to simulations, each set in a file beside its method's weights."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from bec_ray.core.formats import make_header, parse_header
from bec_ray.core.staging import staged_file
from bec_ray.training.weights import own_or

if TYPE_CHECKING:  # the command's help loads this module
    import numpy as np


@dataclass(frozen=True)
class Calibration:
    """A script in benchmarks/ writes the file, with the range of the scenes that it measured."""

    kind: ClassVar[str]
    path: ClassVar[Path]

    @classmethod
    @cache
    def shipped(cls) -> Self:
        return cls.load(cls.path)

    @classmethod
    def of(cls, model: str | None) -> Self:
        """That of an adapted model's folder, if it has one."""
        return cls.load(own_or(cls.path, model)) if model else cls.shipped()

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = parse_header(path.read_text("utf-8"), path, cls.kind)
        return cls(**{field.name: stored[field.name] for field in fields(cls)})

    def save(self, path: Path | None = None) -> None:
        with staged_file(path or self.path, overwrite=True) as file:
            file.write(f"{make_header(self.kind, **asdict(self))}\n".encode())


def logistic(
    features: np.ndarray,
    shares: np.ndarray,
    start: Sequence[float] | float = 0.0,
    held: float = 0.1,
    offset: np.ndarray | float = 0.0,
) -> list[float]:
    """The likeliest weights for the log odds `offset` + features · weights.

    A squared change from `start` costs `held` nats, and a hundredth of that for the first weight,
    which is the constant's.
    """
    import numpy as np
    from scipy.optimize import minimize
    from scipy.special import log_expit

    first, shares = np.zeros(features.shape[1]) + start, 1.0 * shares

    def cost(change: np.ndarray) -> float:
        odds = features @ (first + change) + offset
        entropy = -shares @ log_expit(odds) - (1 - shares) @ log_expit(-odds)
        return float(entropy + held * (change[1:] @ change[1:] + 0.01 * change[0] ** 2))

    return list((first + minimize(cost, 0 * first).x).round(4).tolist())
