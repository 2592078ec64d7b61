"""A cold gas with vortices of both signs in a round box, and its image after a short flight."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch

from bec_ray import gpe
from bec_ray.core.flows import WallFlow
from bec_ray.core.vortices import find_vortices, places_of, vortex_table
from bec_ray.imaging.forward import ForwardModel
from bec_ray.imaging.lab import Lab
from bec_ray.scenes.scene import Scene

RADIUS_UM, PIXEL_UM = 16.0, 0.8
# Rubidium, at about 50 atoms per µm², which makes the healing length 0.6 µm
LAB: dict[str, Any] = {
    "pixel_um": PIXEL_UM, "psf_um": 0.6, "tof_ms": 6, "axial_hz": 500, "atoms": 37_000
}  # fmt: skip
_VORTICES, _APART_UM, _HOLD_MS, _TEMPERATURE_NK = 12, 4.0, 4.0, 10.0
_WHITE_NOISE = 2.0  # atoms per µm², or 4% of the density in the trap
_RIM_UM = 1.5  # nearer to the wall, a vortex is only a notch in the edge


@dataclass(frozen=True, eq=False)
class ColdBoxScene(Scene):
    """The truth is that at release: `field`, in µm from the image's middle, and `vortices`."""

    field: gpe.Field
    shot: np.ndarray

    reach, rim_by_partner = 1.5 / PIXEL_UM, True

    @classmethod
    def draw(cls, seed: int = 0) -> Self:
        """Every atom is imaged, with its counting noise, as by a weakly absorbed probe."""
        random = np.random.default_rng(seed)
        experiment = Lab(**LAB, box_um=(2 * RADIUS_UM, 2 * RADIUS_UM)).experiment
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            gas = _stirred(gpe.Condensate.of(experiment), random)
            gas = gas.with_phonons(_TEMPERATURE_NK).evolved(_HOLD_MS)
        flown = gas.released()
        camera = replace(
            ForwardModel.of(experiment, flown),
            cross_section=None,
            imaged_fraction=1.0,
            counted=1.0,
            white_noise=_WHITE_NOISE,
        )
        return cls(gas.field, camera.sample(flown.density, random).double().numpy())

    @cached_property
    def image(self) -> np.ndarray:
        return self.shot

    @cached_property
    def psi(self) -> np.ndarray:
        rows, columns = self.shot.shape
        return self.psi_at(np.arange(columns) * PIXEL_UM, np.arange(rows) * PIXEL_UM)

    def psi_at(self, x_um: np.ndarray, y_um: np.ndarray) -> np.ndarray:
        """On axes that count from the image's first pixel."""
        x, y = x_um - self._middle.real * PIXEL_UM, y_um - self._middle.imag * PIXEL_UM
        edge = float(self.field.x[-1])  # beyond it, the periodic grid would repeat the cloud
        on_grid = (abs(x) <= edge) & (abs(y[:, None]) <= edge)
        return np.asarray(self.field.at(x, y).numpy() * on_grid)

    @cached_property
    def vortices(self) -> pa.Table:
        zeros = find_vortices(self.field.psi.numpy())
        from_middle = places_of(zeros) * self.field.step + float(self.field.x[0]) * (1 + 1j)
        places = self._middle + from_middle / PIXEL_UM
        table = vortex_table(places.real, places.imag, zeros["charge"])
        return table.filter(abs(from_middle) < RADIUS_UM)

    def inside(self, places: np.ndarray) -> np.ndarray:
        return np.asarray(abs(places - self._middle) * PIXEL_UM < RADIUS_UM - _RIM_UM)

    def at_release(self, found: pa.Table) -> pa.Table:
        """A result's vortices at their places at release, in pixels, as `count` takes them."""
        x, y = (found[f"{axis}_trap_um"].to_numpy() / PIXEL_UM for axis in "xy")
        return vortex_table(x, y, found["charge"]).filter(np.isfinite(x + y))

    def fidelity(self, psi: np.ndarray, x_um: np.ndarray, y_um: np.ndarray) -> float:
        """|⟨ψ, ψ′⟩|² of the normalised fields. A conjugate is wrong, and so is a missing part."""
        overlap = abs(np.vdot(self.psi_at(x_um, y_um), psi)) ** 2 / np.vdot(psi, psi).real
        return float(overlap * (x_um[1] - x_um[0]) * (y_um[1] - y_um[0]) / float(self.field.atoms))

    @property
    def _middle(self) -> complex:
        return complex(self.shot.shape[1] - 1, self.shot.shape[0] - 1) / 2


def _stirred(gas: gpe.Condensate, random: np.random.Generator) -> gpe.Condensate:
    """With vortices, and the flow that keeps theirs from running into the wall."""
    places = np.empty(0, complex)
    while len(places) < _VORTICES:
        place = (RADIUS_UM - 3) * np.sqrt(random.random()) * np.exp(2j * np.pi * random.random())
        if (abs(places - place) > _APART_UM).all():
            places = np.append(places, place)
    charges, ground = np.resize([1, -1], _VORTICES), gas.field
    on_grid = (places - float(ground.x[0]) * (1 + 1j)) / ground.step
    flow = ground.real(WallFlow(ground.psi.abs().numpy()).phase(on_grid, charges))
    psi = gas.with_vortices(places, charges).field.psi * (1j * flow).exp()
    return replace(gas, field=gpe.Field(psi, ground.step))
