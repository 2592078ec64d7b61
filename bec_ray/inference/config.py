"""The options of the work on two 1D gases: fitting fringes, encoding, and inferring."""

from dataclasses import dataclass
from typing import Any

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError
from bec_ray.core.experiment import OPTICS, RAW
from bec_ray.core.options import option
from bec_ray.core.units import find_species
from bec_ray.imaging.lab import FILES, Lab

_GAS, _FLAGS = "The gas", "Frozen solitons"
# The keys of a lab that bear on pictures of fringes
PICTURES = Lab.options(
    "pixel_um", "psf_um", "camera_pixel_um", "magnification", "roi", "species", RAW, FILES
)


@dataclass(frozen=True)
class FringeConfig(Config):
    origin: str = option(
        "ensemble",
        "Origin of the phase: the envelope's centre averaged over all pictures (ensemble), each "
        "picture's own (shot), or a column, counted from 0.",
    )
    transpose: bool = option(False, "Transposed: each column, not each row, crosses the fringes.")


@dataclass(frozen=True)
class EncodingConfig(Config):
    model: str | None = option(
        None, "The VAE: single, grouped, a weights file, or a run's folder.", unset="single"
    )
    false_alarms: float = option(
        0.01, "Share of thermal shots to flag.", group=_FLAGS, at_least=0.001, at_most=0.2
    )
    lambda_t_um: float = option(
        25.0, "λ_T, where the shots say little about it.", group=_FLAGS, above=0
    )


@dataclass(frozen=True, kw_only=True)
class InferenceConfig(Config):
    """The keywords of `bec_ray.infer`."""

    psf_error_um: float | None = option(
        None,
        "Blur's standard error, the pupil's included. 0 holds it fixed.",
        group=OPTICS,
        at_least=0,
        unset="20% of it",
    )
    tof_ms: float | None = option(
        None,
        "Time of flight. 0 is the paper's simpler model, which blurs the phase itself.",
        at_least=0,
        at_most=100,
        unset="fitted",
    )
    numerical_aperture: float | None = option(
        None,
        "Numerical aperture. The Gaussian blur is then that beside the pupil's.",
        group=OPTICS,
        at_least=0.02,
        at_most=1,
    )
    defocus_um: float = option(
        0.0, "Distance from the lens's focus.", group=OPTICS, at_least=-1000, at_most=1000
    )
    density_drop: float | None = option(
        None,
        "Density's drop: the fraction by which it is lower at the picture's ends, as a parabola. "
        "0 in a box.",
        group=_GAS,
        at_least=0,
        at_most=0.95,
        unset="fitted, which widens the intervals",
    )
    species: str = option("Rb87", "Isotope: for the flight and the wavelength.", group=_GAS)
    seed: int = option(0, "Seed of the simulations.", group=_GAS)

    def __post_init__(self) -> None:
        super().__post_init__()
        find_species(self.species)
        if self.defocus_um and self.numerical_aperture is None:
            raise InputError("A defocus needs the pupil. Give numerical_aperture too.")

    @classmethod
    def keywords(cls, lab: Lab, **given: Any) -> dict[str, Any]:
        """Those that a lab states, under the ones `given`."""
        stated = {name: getattr(lab, name, None) for name in cls.options()}
        return cls(**cls.overridden({}, stated | given)).to_dict()
