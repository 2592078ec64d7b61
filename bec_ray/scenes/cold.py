"""Simulated images of cold condensates, and the truth that they hide."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.ndimage import map_coordinates

from bec_ray import gpe
from bec_ray.imaging.camera import Camera
from bec_ray.imaging.forward import ForwardModel
from bec_ray.scenes.cold_states import ColdState
from bec_ray.scenes.scene import Scene

SCORED_SHARE = 0.2  # of the envelope's peak; further out a core is a notch in the cloud's edge


@dataclass(frozen=True, eq=False)
class ColdScene(Scene):
    """A state seen off centre, on a uniform background of 0.5 to 1.5 times its peak density.

    `noise` is Gaussian, per pixel, as a share of the peak density.
    """

    state: ColdState
    camera: Camera
    noise: float = 0.0
    seed: int = 0

    rim_by_partner = True

    @cached_property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The pixels' x and y, from the trap's centre."""
        reach = float(self.state.x[-1]) - 0.2
        lost = np.random.default_rng([self.seed, 0]).uniform(0, 0.8, (2, 2))
        x, y = (np.arange(low - reach, reach - high, self.camera.pixel_x0) for low, high in lost)
        return x, y

    @cached_property
    def psi(self) -> np.ndarray:
        return self.state.field.at(*self.axes).numpy()

    @cached_property
    def density(self) -> np.ndarray:
        """What the camera sees, without noise or background, as a share of the peak density."""
        return self._seen()

    def _seen(self, atoms: float | None = None) -> np.ndarray:
        fine = gpe.Field(self.state.psi.astype(complex), self.state.field.step).refined()
        model = ForwardModel(
            fine.step,
            counted=atoms and 1,
            blur=self.camera.psf_x0 or None,
            axes=(torch.tensor(self.axes[0]), torch.tensor(self.axes[1])),
            pixel=self.camera.pixel_x0 * self.camera.binned,
        )
        share = fine.density / fine.density.max()
        if atoms is None:
            return model.mean(share).numpy()
        return model.sample(atoms * share, np.random.default_rng([self.seed, 2])).numpy() / atoms

    @cached_property
    def image(self) -> np.ndarray:
        return self._exposed(self.density)

    def counted_image(self, atoms: float) -> np.ndarray:
        """With the blurred shot noise of a peak of `atoms` per square oscillator length."""
        return self._exposed(self._seen(atoms))

    def thick_image(self, optical_density: float = 4.0) -> np.ndarray:
        """As if 5% of the probe passed the atoms, which flattens the top of a thick cloud."""
        model = ForwardModel(self.camera.pixel_x0, cross_section=optical_density, stray_light=0.05)
        seen = model.mean(torch.tensor(self.density)).numpy()
        return self._exposed(seen / seen.max())

    def column_image(self, slices: int = 6) -> np.ndarray:
        """As if the cloud were 3D: a stack of 2D clouds, whose μ falls as 1 − z² along the view."""
        layer, column = self.state, 0 * self.density
        for height in (np.arange(slices) + 0.5) / slices:
            layer = replace(layer, mu=self.state.mu * float(1 - height**2)).relaxed(iterations=12)
            column += replace(self, state=layer).density * (abs(layer.psi) ** 2).max()
        return self._exposed(column / column.max())

    def _exposed(self, density: np.ndarray) -> np.ndarray:
        random = np.random.default_rng([self.seed, 1])
        model = ForwardModel(self.camera.pixel_x0, white_noise=self.noise)
        return model.sample(torch.tensor(density + random.uniform(0.5, 1.5)), random).numpy()

    def envelope_at(self, places: np.ndarray) -> np.ndarray:
        """The density without cores, as a share of its peak, at complex places in pixels."""
        state = self.state
        corner = complex(self.axes[0][0] - state.x[0], self.axes[1][0] - state.x[0])
        at = (corner + places * self.camera.pixel_x0) / state.field.step
        share = state.envelope / state.envelope.max()
        return map_coordinates(share, [at.imag, at.real], order=1, mode="nearest")

    def inside(self, places: np.ndarray) -> np.ndarray:
        return self.envelope_at(places) > SCORED_SHARE
