"""One setting of the experiment: the gases, how they were prepared, and how they are imaged."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from bec_ray.core.config import Config
from bec_ray.core.errors import InputError, check_number
from bec_ray.core.options import option
from bec_ray.core.units import BOLTZMANN, HBAR, find_species

MAX_Q, MAX_PIXELS = 1000.0, 4096
IMAGING, FLAWS, HISTORY = "The imaging", "Imperfections", "Out of equilibrium"


@dataclass(frozen=True, kw_only=True)
class Conditions(Config):
    """What stays the same when Q, λ_T or the hold time is scanned."""

    pixels: int = option(35, "Pixels along the gas.", group=IMAGING, at_least=1, at_most=MAX_PIXELS)
    pixel_um: float = option(2.0, "Pixel size.", group=IMAGING, above=0)
    # 0 leaves pixel binning alone; None, not even that.
    psf_um: float | None = option(3.0, "Gaussian blur: its σ.", group=IMAGING, at_least=0)
    fit_noise_rad: float = option(
        0.0, "Gaussian noise in each pixel's phase.", group=FLAWS, at_least=0, at_most=math.pi
    )
    temperature_scatter: float = option(
        0.0, "Standard deviation of ln T between shots.", group=FLAWS, at_least=0, at_most=0.5
    )
    density_scatter: float = option(
        0.0, "Standard deviation of ln n between shots.", group=FLAWS, at_least=0, at_most=0.5
    )
    density_drop: float = option(
        0.0, "Fall of n, a parabola, to the picture's ends.", group=FLAWS, at_least=0, at_most=0.8
    )
    solitons_per_shot: float = option(
        0.0, "Fast cooling: mean solitons in a picture.", group=HISTORY, at_least=0, at_most=20
    )
    sound_um_per_ms: float = option(
        2.0, "Speed of sound, √(gn/m): the pace after a quench.", group=HISTORY, above=0
    )


@dataclass(frozen=True, kw_only=True)
class Setting(Conditions):
    """A thermal state; with `solitons_per_shot`, a fast-cooled one; with `hold_ms`, a quench.

    Q and λ_T are the values at the centre of the gas, in the median shot. In a quench they are
    those of the final coupling at the initial temperature.
    """

    q: float
    lambda_t_um: float = option(25.0, above=0)
    hold_ms: float | None = option(None, at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("q", self.q, at_least=0, at_most=MAX_Q)
        if self.solitons_per_shot and self.q == 0:
            raise InputError("Solitons need tunnel coupling. Give q above 0, or no solitons.")
        if self.hold_ms is not None and (self.solitons_per_shot or self.density_drop):
            raise InputError(
                "A quench starts from a uniform, uncoupled gas. With hold_ms, leave out "
                "solitons_per_shot and density_drop."
            )


class Scales(NamedTuple):
    q: float
    lambda_t_um: float


def from_lab(
    *, tunnel_hz: float, density_per_um: float, temperature_nk: float, species: str = "Rb87"
) -> Scales:
    """Q = λ_T / l_J and λ_T = 2ħ²n / (m k_B T), with l_J = √(ħ / 4mJ).

    `tunnel_hz` is J/2π, and `density_per_um` the linear density n of one of the two gases.

    >>> q, lambda_t_um = from_lab(tunnel_hz=0.5, density_per_um=100, temperature_nk=45)
    >>> round(q, 1), round(lambda_t_um, 1)
    (3.3, 24.8)
    """
    tunnel = 2 * math.pi * check_number("tunnel_hz", tunnel_hz, at_least=0)
    density = 1e6 * check_number("density_per_um", density_per_um, above=0)
    temperature = 1e-9 * check_number("temperature_nk", temperature_nk, above=0)
    mass = find_species(species).mass_kg
    lambda_t = 2 * HBAR**2 * density / (mass * BOLTZMANN * temperature)
    return Scales(lambda_t * math.sqrt(4 * mass * tunnel / HBAR), 1e6 * lambda_t)
