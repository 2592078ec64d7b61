"""The fit's parameters, in a form in which an ensemble's summaries are nearly linear.

Where the blur hides l_J = λ_T/Q, the shots fix only Q²/λ_T, and the states that fit lie on a
curve. It is straight in the level and the shape of the harmonic spectrum
S(k) = 4/(λ_T (k² + 1/l_J²)), so those two stand for Q and λ_T.
"""

import math
from dataclasses import dataclass

import numpy as np

# The entries of a parameter vector. Those that need a new flight come last.
NOISE = 0  # ln of the noise in a pixel's phase, dither included
COUNTING = 1  # the spectral density of the atoms' shot noise in the phase before the blur, in µm
OPACITY = 2  # how far the shadow falls short of following a ripple of the density
BLUR = 3  # σ², in µm²
FLATNESS = 4  # ln p, for the blur's transfer exp(−(σ²k²/2)^p): a lens's has a flat top
FLIGHT = 5  # ln of the time, in ms
THINNING = 6  # −ln of the density at the picture's ends, over that at its centre
SCATTER = 7  # the variance of ln λ_T between shots
SHAPE = 8  # 1/(1 + k²l_J²), from 0 without coupling to 1
LEVEL = 9  # ln(S(k) + the noise's spectral density)
STATE = [SHAPE, LEVEL]
LAMBDA_T_UM = (4.0, 200.0)  # the range in which a fit is believed


@dataclass(frozen=True)
class Spectrum:
    """Converts between (Q, λ_T) and (shape, level), at a wavenumber that the imaging resolves."""

    per_um: float  # k
    noise_um: float

    @property
    def least_level(self) -> float:
        """Below it the gas's own fluctuations are lost in the noise, and Q has no upper bound."""
        return math.log(1.25 * self.noise_um)

    def of(self, q: float, lambda_t_um: float) -> tuple[float, float]:
        total = self.per_um**2 + (q / lambda_t_um) ** 2
        return 1 - self.per_um**2 / total, math.log(4 / (lambda_t_um * total) + self.noise_um)

    def scales(self, shape: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Q, and λ_T in µm."""
        lambda_t_um = 4 * (1 - shape) / (self.per_um**2 * (np.exp(level) - self.noise_um))
        return lambda_t_um * self.per_um * np.sqrt(shape / (1 - shape)), lambda_t_um

    def state(self, parameters: np.ndarray) -> tuple[float, float]:
        q, lambda_t_um = self.scales(*parameters[STATE])
        return float(q), float(lambda_t_um)

    def shape_step(self, parameters: np.ndarray) -> float:
        """A change that is small at any coupling: 1 in Q² where Q is low, and 12% where high."""
        (q, lambda_t_um), rest = self.state(parameters), 1 - parameters[SHAPE]
        return float(
            min((rest / (lambda_t_um * self.per_um)) ** 2 * math.hypot(1, q**2 / 4), rest / 4)
        )
