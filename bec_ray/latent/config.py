"""Settings of the VAE and of its training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError
from bec_ray.core.options import option
from bec_ray.imaging.lab import FILES, FileLayout
from bec_ray.training.config import TrainingConfig

GROUP_SIZE = 16  # where shots are grouped, unless another is asked for
# Below β = 1 a neuron pays for itself by describing one shot's noise. A group says so much more
# about its setting that the paper's own β leaves a wide margin on both sides.
BETA, GROUPED_BETA = 1.2, 3.0
_COMMON = {"schedule": "one_cycle", "precision": "float32", "checkpoint_every": 300}
_LIGHT = _COMMON | {"steps": 600, "batch_size": 256, "learning_rate": 1e-2, "clip_norm": 5.0}
PRESETS: dict[str, dict[str, Any]] = {
    "light": _LIGHT,
    "paper": _COMMON | {"epochs": 128, "batch_size": 512, "learning_rate": 5e-4},
    "tiny": _LIGHT | {"steps": 20, "batch_size": 64, "checkpoint_every": 10},
}


@dataclass(frozen=True)
class _PhaseFiles(Config):
    pixel_um: float | None = option(None, "Pixel size along the gas.", above=0, unset="the files'")
    psf_um: float | None = option(None, "Gaussian blur: its σ.", at_least=0, unset="the files'")
    group_by: str | None = option(
        None, "The scan value that tells settings apart, or `file` for one setting a file."
    )
    layout: str | None = option(
        None, "Axes of the phases: shots-by-pixels or pixels-by-shots.", group=FILES
    )


# The keywords of `inputs.load_phases`
READING = _PhaseFiles.options() | FileLayout.options("array", "labels", "recursive")


@dataclass(frozen=True)
class VaeConfig(Config):
    """A run of training. A file names a `preset`, and lists only what differs from it.

    Attributes:
        latents: the number of latent neurons.
        alpha, beta, gamma: the weights of the mutual information, the KL term and the total
            correlation, against the log-likelihood of a whole group.
        warm_up: the share of the run over which β rises from zero: all, for the paper's preset.
        free_nats: how much of the summed KL term goes unpenalised: 0.3 for the paper's preset.
        validation_share: the share of the groups that is held out.
        training: its `batch_size` counts shots, and is rounded down to whole groups.
    """

    preset: Literal["light", "paper", "tiny"] = option("light", "Settings to start from.")
    latents: int = option(6, at_least=1, at_most=12)
    channels: int = option(1, "Phases measured at each pixel of a shot.", at_least=1, at_most=16)
    group_size: int = option(
        1, "Shots of one setting that share a latent.", at_least=1, unset="1; 16 with group_by"
    )
    alpha: float = option(1e-4, at_least=0)
    beta: float = option(BETA, "KL term's weight.", at_least=0, unset="1.2; paper 2.2; groups 3")
    gamma: float = option(0.1, at_least=0)
    warm_up: float = option(0.2, at_least=0, at_most=1)
    free_nats: float = option(0.0, at_least=0)
    validation_share: float = option(0.1, above=0, at_most=0.5)
    training: TrainingConfig = field(default_factory=lambda: TrainingConfig(**PRESETS["light"]))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.training.batch_size < 2 * self.group_size:
            raise InputError(
                f"A batch of {self.training.batch_size} shots holds fewer than two groups of "
                f"{self.group_size}. Raise training.batch_size, or lower group_size."
            )
        if self.training.precision != "float32":
            raise InputError('The VAE trains in single precision. Set precision = "float32".')

    @property
    def family(self) -> Literal["light", "paper"]:
        return "paper" if self.preset == "paper" else "light"

    @classmethod
    def grouped(cls, path: str | Path | None = None, **overrides: Any) -> Self:
        """As `load`, for phases that are read with `group_by`: 16 shots a group by default."""
        config = cls.load(path, **overrides)
        if config.group_size > 1 or overrides.get("group_size"):
            return config
        return cls.load(path, **overrides | {"group_size": GROUP_SIZE})

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        preset = PRESETS.get(str(values.get("preset")), PRESETS["light"])
        training = values.get("training", {})
        if isinstance(training, Mapping):
            # A length in epochs replaces the preset's length in steps.
            training = preset | ({"steps": None} if "epochs" in training else {}) | dict(training)
        # The WaveNet learns slowly to use z, and the β that leaves it one neuron differs between
        # restarts. A β that rises until only the free nats are left finds each one's own.
        paper = {"beta": 2.2, "warm_up": 1.0, "free_nats": 0.3}
        own = paper if values.get("preset") == "paper" else {}
        own |= {} if values.get("group_size", 1) == 1 else {"beta": GROUPED_BETA}
        return super().from_dict({**own, **values, "training": training})


@dataclass(frozen=True)
class Restarts(Config):
    """A sweep of the VAE's training."""

    betas: tuple[float, ...] = option(
        (), "KL weights to try.", alias="beta", at_least=0, unset="the run's own"
    )
    restarts: int = option(3, "Seeds at each β.", at_least=1, at_most=1000)
