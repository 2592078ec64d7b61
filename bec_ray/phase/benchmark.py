"""The benchmark: images made from simulated snapshots, and the truth that they hide."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from bec_ray.imaging.camera import Camera
from bec_ray.imaging.exposure import Exposure, photograph
from bec_ray.pgpe import Snapshot, render, render_slopes
from bec_ray.pgpe.basis import pixel_axes
from bec_ray.phase.scores import VortexCounts, count_vortices
from bec_ray.phase.vortices import find_vortices, phase_gradient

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
class Case:
    """One snapshot on the benchmark's grid. Give its ensemble's ρ₀ to add a background.

    `exposure` adds noise, in units of ρ₀, and `psf_x0` a blur. With `background` off, ρ₀ only
    sets the noise's scale.
    """

    snapshot: Snapshot
    rho_0: float = 0.0
    exposure: Exposure | None = None
    psf_x0: float = 0.0
    background: bool = True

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
        axes, camera = pixel_axes(SHAPE, PIXEL_X0), Camera(PIXEL_X0, self.psf_x0)
        exposure = replace(self.exposure or Exposure(), background=level)
        return photograph(abs(self.psi) ** 2, axes[0], axes, camera, exposure, self.rho_0, random)

    @cached_property
    def mask(self) -> np.ndarray:
        return radii() <= mask_radius(self.snapshot.energy)

    @cached_property
    def phase_gradient(self) -> np.ndarray:
        slopes = render_slopes(self.snapshot.modes.astype(complex), SHAPE, PIXEL_X0)
        return phase_gradient(self.psi, slopes)

    def count(self, vortices: pa.Table) -> VortexCounts:
        """Compare a method's vortices with the true ones, within the mask."""
        truth = find_vortices(self.psi)
        return count_vortices(self._within_mask(vortices), self._within_mask(truth))

    def _within_mask(self, vortices: pa.Table) -> pa.Table:
        x, y = (vortices[axis].to_numpy() - (SHAPE[0] - 1) / 2 for axis in "xy")
        return vortices.filter(np.hypot(x, y) * PIXEL_X0 <= mask_radius(self.snapshot.energy))


def make_cases(snapshots: list[Snapshot], *, background: bool) -> list[Case]:
    """A case for each snapshot, with ρ₀ taken from those of the same energy."""
    ensembles: dict[float, list[np.ndarray]] = {}
    for snapshot in snapshots:
        ensembles.setdefault(snapshot.energy, []).append(snapshot.modes)
    rho_0 = {energy: central_density(np.stack(modes)) for energy, modes in ensembles.items()}
    return [Case(snapshot, rho_0[snapshot.energy] * background) for snapshot in snapshots]
