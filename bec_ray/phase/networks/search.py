"""The hyperparameters that a sweep of the networks tries."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError
from bec_ray.core.options import option
from bec_ray.phase.networks.config import NetworksConfig

if TYPE_CHECKING:  # --help reads this module
    from bec_ray.training.sweep import Values


@dataclass(frozen=True)
class Search(Config):
    """A random search around a run's own settings, which are its first trial.

    Only settings that leave the loss's meaning alone are varied, and all trials have the same
    number of steps, so that their losses can be compared.

    Attributes:
        learning_rate: the lowest and highest, drawn evenly in the logarithm. By default, from a
            quarter to four times the run's own.
        weight_decay, batch_size: the values to draw from. With none, the run's own is kept.
        width: likewise, factors on every layer's channels.
        reduction, rungs: at each of `rungs` points, only the best 1/`reduction` so far go on.
            The first is at 1/`reduction`^`rungs` of the run.
    """

    trials: int = option(12, "Trials in all.", at_least=1, at_most=10_000)
    learning_rate: tuple[float, float] | None = option(None, above=0)
    weight_decay: tuple[float, ...] = option((0.0, 0.01, 0.05, 0.1), at_least=0)
    batch_size: tuple[int, ...] = option((), at_least=1)
    width: tuple[float, ...] = option((), above=0)
    reduction: int = option(3, at_least=2)
    rungs: int = option(2, at_least=1, at_most=10)
    seed: int = option(0, at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learning_rate and self.learning_rate[0] > self.learning_rate[1]:
            raise InputError("learning_rate must give the lowest first, and then the highest.")

    def points(self, config: NetworksConfig) -> dict[str, Values]:
        """Each trial's parameters. More trials leave the earlier ones as they were."""
        import numpy as np

        own = config.training.to_dict() | {"width": 1.0}
        low, high = self.learning_rate or (own["learning_rate"] / 4, own["learning_rate"] * 4)
        lists = {n: v for n in ("weight_decay", "batch_size", "width") if (v := getattr(self, n))}
        drawn = [{name: own[name] for name in ("learning_rate", *lists)}]
        for number in range(1, self.trials):
            rng = np.random.default_rng([self.seed, number])
            rate = float(f"{low * (high / low) ** rng.random():.3g}")
            drawn.append({"learning_rate": rate} | {n: rng.choice(lists[n]).item() for n in lists})
        return {f"trial-{number:03}": params for number, params in enumerate(drawn)}


def varied(config: NetworksConfig, width: float = 1.0, **training: float) -> NetworksConfig:
    """`config` with a trial's parameters."""
    widths = tuple(max(2, 2 * round(width * each / 2)) for each in config.architecture.widths)
    return replace(
        config,
        architecture=replace(config.architecture, widths=widths)
        if width != 1
        else config.architecture,
        training=config.training.from_dict(config.training.to_dict() | training),
    )
