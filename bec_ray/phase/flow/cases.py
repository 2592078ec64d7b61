"""Simulated images of cold condensates, and the truth that they hide."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import fft

from bec_ray.imaging.camera import Camera
from bec_ray.pgpe.cold_states import ColdState
from bec_ray.phase.flow.frame import sample
from bec_ray.phase.scores import VortexCounts, count_vortices
from bec_ray.phase.vortices import find_vortices

SCORED_SHARE = 0.2  # of the envelope's peak; further out a core is a notch in the cloud's edge


@dataclass(frozen=True, eq=False)
class ColdCase:
    """A state seen off centre, on a uniform background of 0.5 to 1.5 times its peak density.

    `noise` is Gaussian, per pixel, as a share of the peak density.
    """

    state: ColdState
    camera: Camera
    noise: float = 0.0
    seed: int = 0

    @cached_property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The pixels' x and y, from the trap's centre."""
        reach = float(self.state.cloud.x[-1]) - 0.2
        lost = np.random.default_rng([self.seed, 0]).uniform(0, 0.8, (2, 2))
        x, y = (np.arange(low - reach, reach - high, self.camera.pixel_x0) for low, high in lost)
        return x, y

    @cached_property
    def psi(self) -> np.ndarray:
        return self._sample(self.state.cloud.psi, Camera(self.camera.pixel_x0), *self.axes)

    @cached_property
    def density(self) -> np.ndarray:
        """What the camera sees, without noise or background, as a share of the peak density."""
        cloud = self.state.cloud
        # A density has twice the bandwidth of its field.
        fine = cloud.x[0] + cloud.step_x0 / 2 * np.arange(2 * len(cloud.x))
        density = abs(self._sample(cloud.psi, Camera(1.0), fine, fine)) ** 2
        if self.camera.spread_x0:
            seen = self._sample(density, self.camera, *self.axes).real
        else:
            seen = abs(self.psi) ** 2
        return np.asarray(seen / density.max(), float)

    @cached_property
    def image(self) -> np.ndarray:
        return self._exposed(self.density)

    def thick_image(self, optical_density: float = 4.0) -> np.ndarray:
        """As if 5% of the probe passed the atoms, which flattens the top of a thick cloud."""
        seen = -np.log(0.95 * np.exp(-optical_density * self.density) + 0.05)
        return self._exposed(seen / seen.max())

    def column_image(self, slices: int = 6) -> np.ndarray:
        """As if the cloud were 3D: a stack of 2D clouds, whose μ falls as 1 − z² along the view."""
        cloud, column = self.state.cloud, 0 * self.density
        for height in (np.arange(slices) + 0.5) / slices:
            mu = self.state.cloud.mu * float(1 - height**2)
            cloud = replace(cloud, mu=mu).relaxed(self.state.omega, iterations=12)
            layer = replace(self, state=replace(self.state, cloud=cloud))
            column += layer.density * (abs(cloud.psi) ** 2).max()
        return self._exposed(column / column.max())

    def _exposed(self, density: np.ndarray) -> np.ndarray:
        random = np.random.default_rng([self.seed, 1])
        return density + random.normal(random.uniform(0.5, 1.5), self.noise, density.shape)

    @cached_property
    def vortices(self) -> pa.Table:
        """Every zero of the field, even far outside the cloud."""
        return find_vortices(self.psi)

    def envelope_at(self, places: np.ndarray) -> np.ndarray:
        """The density without cores, as a share of its peak, at complex places in pixels."""
        cloud, envelope = self.state.cloud, self.state.envelope
        corner = complex(self.axes[0][0] - cloud.x[0], self.axes[1][0] - cloud.x[0])
        return sample(
            envelope / envelope.max(), (corner + places * self.camera.pixel_x0) / cloud.step_x0
        )

    def scored(self, vortices: pa.Table) -> np.ndarray:
        """Whether each lies where the envelope has `SCORED_SHARE` of its peak."""
        return (
            self.envelope_at(vortices["x"].to_numpy() + 1j * vortices["y"].to_numpy())
            > SCORED_SHARE
        )

    def count(self, found: pa.Table) -> VortexCounts:
        """Compare a method's vortices with the true ones, within the scored part of the cloud."""
        truth, inside = self.vortices, self.scored(self.vortices)
        partner = self.partners(found)
        # A vortex on the border is in or out together with its true partner.
        counted = np.where(partner >= 0, inside[partner], self.scored(found))
        return count_vortices(found.filter(counted), truth.filter(inside))

    def partners(self, found: pa.Table, pixels: float = 1) -> np.ndarray:
        """The row of the nearest true vortex within `pixels` in each axis, or −1."""
        if not len(self.vortices):
            return np.full(len(found), -1)
        dx, dy = (found[axis].to_numpy()[:, None] - self.vortices[axis].to_numpy() for axis in "xy")
        apart = np.maximum(abs(dx), abs(dy))
        return np.asarray(np.where(apart.min(axis=1) <= pixels, apart.argmin(axis=1), -1))

    def true_charges(self, found: pa.Table, pixels: float = 1) -> np.ndarray:
        """The charge of each one's partner, and 0 for a false detection."""
        partners = self.partners(found, pixels)
        return np.asarray(np.append(self.vortices["charge"].to_numpy(), 0)[partners])

    def _sample(self, grid: np.ndarray, camera: Camera, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The Fourier series of values on the state's periodic square, through a camera."""
        cloud = self.state.cloud
        k = 2 * np.pi * fft.fftfreq(len(grid), cloud.step_x0 * len(cloud.x) / len(grid))
        transfer = camera.observe(lambda at: np.cos(np.outer(k, at)), np.zeros(1))

        def waves(axis: np.ndarray) -> np.ndarray:
            # Single precision is several times faster, and is what the field was evolved in.
            turns = np.outer(k / (2 * np.pi), axis - cloud.x[0])
            angle = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
            return np.asarray(transfer.astype(np.float32) * (np.cos(angle) + 1j * np.sin(angle)))

        return np.asarray(waves(y).T @ fft.fft2(grid, norm="forward") @ waves(x))


def relative_hits(charges: np.ndarray, confidence: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """+1 for each charge that is right, −1 if wrong, and 0 if it or its true charge is 0.

    The overall sign is the one that the *other* charges favour, the surer ones more. Choosing the
    better sign for all would count a guess between two vortices as half right at worst.
    """
    agreement = charges * truth
    votes = agreement * (2 * confidence - 1) ** 2
    return np.asarray(agreement * np.sign(votes @ (1 - np.eye(len(votes)))))
