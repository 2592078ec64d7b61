"""Settings of the networks, of their training, and of the steps that follow them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError, check_integer
from bec_ray.core.options import option
from bec_ray.phase.calibration import Calibration
from bec_ray.training.config import TrainingConfig

Colouring = Literal["products", "watershed"]


@dataclass(frozen=True)
class Architecture(Config):
    """The paper's four U-Nets of `widths`, or one compact net of five `widths` and `blocks`.

    The nets learn, and answer, within `reach` times the cloud's root mean square radius.
    """

    family: Literal["paper", "compact"] = "compact"
    widths: tuple[int, ...] = option((40, 80, 96, 80, 48), at_least=1)
    blocks: tuple[int, ...] = option((1, 3, 1, 3, 1), at_least=0)
    reach: float = option(1.75, at_least=1, at_most=2)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.family == "compact" and not len(self.widths) == len(self.blocks) == 5:
            raise InputError("A compact network needs five widths and five counts of blocks.")
        check_integer("The number of widths", len(self.widths), at_least=1, at_most=7)

    @property
    def stride(self) -> int:
        """A window's size must be a multiple of this."""
        return 8 if self.family == "compact" else 2 ** (len(self.widths) - 1)


@dataclass(frozen=True)
class Thresholds(Config):
    """The probability above which there is a `vortex`, or a `border` (watershed only)."""

    vortex: float = option(0.5, above=0, at_most=1)
    border: float = option(0.3, above=0, at_most=1)


@dataclass(frozen=True)
class NetworksCalibration(Calibration):
    """benchmarks/calibrate_networks.py measures it with the shipped weights. It serves any others.

    Attributes:
        least_certainty: of the signs. Below it, images are coloured little better than by chance.
        measured: the number of images behind that, and the range of each of their settings.
        spectrum: (A, k₁, k₂, n) of S = A R⁻⁶ exp(−(k/k₁R)² − (k/k₂R)ⁿ), a fit to the ripples of
            simulated clouds of radius R. Networks learn through it, so the script keeps it.
    """

    least_certainty: float
    measured: dict[str, Any]
    spectrum: list[float]

    kind, path = "networks calibration", Path(__file__).with_name("calibration.json")


@dataclass(frozen=True)
class NetworksConfig(Config):
    """A run of training. A file names a `preset`, and lists only what differs from it.

    Attributes:
        fine_tune: start from the weights that the package ships, unless others are named.
        window: the side of the square of pixels that a sample shows. Under the benchmark's 256
            it is cut at a random place.
        background: whether each image gets a random uniform background.
        degraded_share: this share of the training images get Gaussian noise of up to `noise`
            times ρ₀, and half of those a blur of up to `psf_x0`.
        validation_share: this last part of each trajectory is held out.
        vortex_weight: how much more a vortex pixel counts; by default, its rarity.
        vortex_rate: the share of the learning rate that the paper's vortex net takes.
        loss_weights: of the magnitude, vortex, border and product losses.
    """

    preset: Literal["compact", "paper", "tiny"] = option("compact", "Settings to start from.")
    architecture: Architecture = field(default_factory=Architecture)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    fine_tune: bool = False
    window: int = 256
    background: bool = True
    degraded_share: float = option(0.0, at_least=0, at_most=1)
    noise: float = option(0.0, at_least=0, at_most=1)
    psf_x0: float = option(0.0, at_least=0, at_most=1)
    validation_share: float = option(0.25, above=0, at_most=0.9)
    vortex_weight: float | None = option(None, above=0)
    vortex_rate: float = option(0.5, above=0)
    loss_weights: tuple[float, float, float, float] = option((1.0,) * 4, at_least=0, form="A,B,C,D")

    def __post_init__(self) -> None:
        super().__post_init__()
        stride = self.architecture.stride
        if check_integer("window", self.window, at_least=stride, at_most=256) % stride:
            raise InputError(f"window must be a multiple of {stride}, got {self.window}.")
        if bool(self.degraded_share) != bool(self.noise or self.psf_x0):
            raise InputError("Set degraded_share together with noise or psf_x0, or all three to 0.")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        preset = PRESETS.get(str(values.get("preset", "compact")), {})
        merged = {**preset, **values}
        for table in ("architecture", "training"):
            if isinstance(values.get(table), Mapping):
                merged[table] = {**preset.get(table, {}), **values[table]}
        return super().from_dict(merged)


_QUICK = {"optimiser": "muon", "schedule": "trapezoid", "weight_decay": 0.05, "clip_norm": 1.0}
_CROPPED = {"vortex_weight": 2.0, "loss_weights": (3.0, 6.0, 0.15, 1.0)}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "architecture": {
            "family": "paper",
            "widths": (32, 64, 128, 256, 512),
            "blocks": (),
            "reach": 1.5,
        },
        "training": {"epochs": 30, "batch_size": 8, "learning_rate": 1e-3, "checkpoint_every": 140},
    },
    "compact": _CROPPED
    | {
        "training": _QUICK
        | {"epochs": 12, "batch_size": 6, "learning_rate": 3e-3, "checkpoint_every": 500},
        "window": 96,
        "degraded_share": 0.15,
        "noise": 0.1,
        "psf_x0": 0.2,
        "validation_share": 0.02,
    },
    "tiny": _CROPPED
    | {
        "architecture": {"widths": (8, 8, 8, 8, 8), "blocks": (0, 1, 0, 0, 0)},
        "training": _QUICK
        | {"epochs": 2, "batch_size": 4, "learning_rate": 1e-2, "checkpoint_every": 10},
        "window": 32,
    },
}
