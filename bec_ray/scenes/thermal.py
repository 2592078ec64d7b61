"""The benchmark of thermal gases: images of simulated snapshots, and the truth that they hide."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bec_ray.core.vortices import phase_gradient
from bec_ray.imaging.camera import Camera
from bec_ray.imaging.exposure import Exposure, photograph
from bec_ray.pgpe import Snapshot, render, render_slopes
from bec_ray.pgpe.basis import pixel_axes
from bec_ray.scenes.scene import Scene

SHAPE = (256, 256)
PIXEL_X0 = 24 / 256
BACKGROUND_RANGE = (0.5, 1.5)  # in units of ρ₀


def radii() -> np.ndarray:
    """Each pixel's distance from the trap's centre, in oscillator lengths."""
    x, y = pixel_axes(SHAPE, PIXEL_X0)
    return np.hypot(x, y[:, None])


def mask_radius(energy: float) -> float:
    """Scores count r ≤ 1.3 √E, where the mean density has fallen to about a quarter of ρ₀."""
    return 1.3 * float(np.sqrt(energy))


def central_density(modes: np.ndarray) -> float:
    """ρ₀: the mean density within r < 1.5 of an ensemble (..., M, M)."""
    shape = (32, 32)  # the middle of the benchmark's grid
    x, y = pixel_axes(shape, PIXEL_X0)
    return float(
        (abs(render(modes, shape, PIXEL_X0)) ** 2)[..., np.hypot(x, y[:, None]) < 1.5].mean()
    )


@dataclass(frozen=True)
class ThermalScene(Scene):
    """One snapshot on the benchmark's grid. Give its ensemble's ρ₀ to add a background.

    `exposure` adds noise, in units of ρ₀, and `psf_x0` a blur. With `background` off, ρ₀ only
    sets the noise's scale.
    """

    snapshot: Snapshot
    rho_0: float = 0.0
    exposure: Exposure | None = None
    psf_x0: float = 0.0
    background: bool = True

    @property
    def camera(self) -> Camera:
        return Camera(PIXEL_X0, self.psf_x0)

    @cached_property
    def psi(self) -> np.ndarray:
        return render(self.snapshot.modes.astype(complex), SHAPE, PIXEL_X0)

    @cached_property
    def image(self) -> np.ndarray:
        """What a method is given. Background and noise depend on the dataset's seed and the row."""
        random = np.random.default_rng([self.snapshot.seed, self.snapshot.row, 1])
        level = random.uniform(*BACKGROUND_RANGE) * self.background
        if self.exposure is None and not self.psf_x0:
            return abs(self.psi) ** 2 + self.rho_0 * level
        axes, camera = pixel_axes(SHAPE, PIXEL_X0), self.camera
        exposure = replace(self.exposure or Exposure(), background=level)
        return photograph(abs(self.psi) ** 2, axes[0], axes, camera, exposure, self.rho_0, random)

    @cached_property
    def mask(self) -> np.ndarray:
        return radii() <= mask_radius(self.snapshot.energy)

    @cached_property
    def phase_gradient(self) -> np.ndarray:
        slopes = render_slopes(self.snapshot.modes.astype(complex), SHAPE, PIXEL_X0)
        return phase_gradient(self.psi, slopes)

    def inside(self, places: np.ndarray) -> np.ndarray:
        middle = (SHAPE[0] - 1) / 2 * (1 + 1j)
        return abs(places - middle) * PIXEL_X0 <= mask_radius(self.snapshot.energy)


def thermal_scenes(snapshots: list[Snapshot], *, background: bool) -> list[ThermalScene]:
    """A scene for each snapshot, with ρ₀ taken from those of the same energy."""
    ensembles: dict[float, list[np.ndarray]] = {}
    for snapshot in snapshots:
        ensembles.setdefault(snapshot.energy, []).append(snapshot.modes)
    rho_0 = {energy: central_density(np.stack(modes)) for energy, modes in ensembles.items()}
    return [ThermalScene(snapshot, rho_0[snapshot.energy] * background) for snapshot in snapshots]
