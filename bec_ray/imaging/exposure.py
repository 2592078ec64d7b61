"""A simulated photograph of a density: background, atoms, optics, photons and read noise."""

from dataclasses import dataclass

import numpy as np

from bec_ray.core.config import Config
from bec_ray.core.errors import check_number
from bec_ray.imaging.camera import Camera


@dataclass(frozen=True)
class Exposure(Config):
    """Everything between a cloud and its image but the optics. The defaults add nothing.

    Levels are shares of a reference density ρ₀, usually the cloud's mean central density.
    """

    background: float = 0.0  # the thermal cloud's density at the trap's centre
    background_width_x0: float | None = None  # its Gaussian σ; None is uniform
    atoms: float | None = None  # imaged, in the cloud itself; they are counted one by one
    photons: float | None = None  # that reach a pixel in the probe frame
    optical_density: float = 1.0  # at ρ₀, which sets the photons' noise
    read_noise: float = 0.0  # Gaussian, per pixel

    def __post_init__(self) -> None:
        for name in ("background", "read_noise"):
            check_number(name, getattr(self, name), at_least=0)
        for name in ("background_width_x0", "atoms", "photons", "optical_density"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), above=0)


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
    pixels' x and y from the trap's centre, which is how a cloud is put off centre.
    """
    total = density.sum()
    width = exposure.background_width_x0 or np.inf

    def background(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.asarray(exposure.background * rho_0 * np.exp(-(x**2 + y**2) / 2 / width**2))

    if exposure.atoms is not None:
        thermal, atom = background(grid, grid[:, None]), total / exposure.atoms
        density = atom * random.poisson((density + thermal) / atom) - thermal
    along_x, along_y = (camera.response(grid, axis) for axis in axes)
    image: np.ndarray = along_y @ density @ along_x.T + background(axes[0], axes[1][:, None])
    if exposure.photons is not None:
        section = exposure.optical_density / rho_0
        probe = random.poisson(exposure.photons, image.shape)
        shadow = random.poisson(exposure.photons * np.exp(-section * image))
        seen = (probe > 0) & (shadow > 0)
        image = np.log(np.divide(probe, shadow, out=np.full(image.shape, np.nan), where=seen))
        image /= section
    if exposure.read_noise:
        image += random.normal(0, exposure.read_noise * rho_0, image.shape)
    return image
