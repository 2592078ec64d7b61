"""The forward model as the benchmarks state it: in oscillator units and shares of ρ₀, in numpy."""

import math
from dataclasses import dataclass

import numpy as np

from bec_ray.core.config import Config
from bec_ray.core.options import option
from bec_ray.imaging.camera import Camera


@dataclass(frozen=True)
class Exposure(Config):
    """Everything between a cloud and its image but the optics. The defaults add nothing.

    Levels are shares of a reference density ρ₀, usually the cloud's mean central density.
    """

    background: float = option(0.0, at_least=0)  # the thermal cloud's density at the trap's centre
    background_width_x0: float | None = option(None, above=0)  # its Gaussian σ; None is uniform
    atoms: float | None = option(None, above=0)  # imaged in the cloud itself, and counted singly
    photons: float | None = option(None, above=0)  # that reach a pixel in the probe frame
    optical_density: float = option(1.0, above=0)  # at ρ₀, which sets the photons' noise
    read_noise: float = option(0.0, at_least=0)  # Gaussian, per pixel


def photograph(
    density: np.ndarray,
    grid: np.ndarray,
    axes: tuple[np.ndarray, np.ndarray],
    camera: Camera,
    exposure: Exposure,
    rho_0: float,
    random: np.random.Generator,
) -> np.ndarray:
    """The image, in the density's unit, with NaN where no photon came through.

    `density` is given on the square `grid` × `grid`, finely enough to resolve it. `axes` are the
    pixels' x and y from the trap's centre, which is how a cloud is put off centre. With
    `photons` the camera acts on the light, and without them on the density.
    """
    import torch

    from bec_ray.imaging.forward import ForwardModel

    # The model's grid is periodic, so it must reach past every pixel, and past what blurs into one.
    step, middle = float(grid[1] - grid[0]), (grid[0] + grid[-1]) / 2
    reach = max(abs(axis - middle).max() for axis in axes) + 7 * camera.spread_x0
    more = max(math.ceil((reach - grid[-1] + middle) / step - 1e-6), 0)
    x = grid[0] + step * np.arange(-more, len(grid) + more)
    bell = np.exp(-0.5 * (x / (exposure.background_width_x0 or np.inf)) ** 2)
    gas = np.pad(density, more) + exposure.background * rho_0 * np.outer(bell, bell)
    atoms = exposure.atoms / (density.sum() * step**2) if exposure.atoms else 1.0
    model = ForwardModel(
        step,
        imaged_fraction=atoms,
        counted=1.0 if exposure.atoms else None,
        cross_section=exposure.optical_density / rho_0 / atoms if exposure.photons else None,
        blur=camera.psf_x0 or None,
        axes=(torch.tensor(axes[0] - middle), torch.tensor(axes[1] - middle)),
        pixel=camera.pixel_x0 * camera.binned,
        photons=exposure.photons,
        white_noise=exposure.read_noise * rho_0 or None,
    )
    return model.sample(torch.tensor(gas, dtype=torch.float64), random).numpy()
