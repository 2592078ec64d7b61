"""A lab's own experiment, simulated: stirred gases in its trap, and their shots after its flight.

Lengths are in µm, with ħ = m = 1. Random numbers are from torch's generator; see `seeded`.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import fft
from scipy.ndimage import distance_transform_edt, gaussian_filter, map_coordinates
from torch import Tensor

from bec_ray import gpe
from bec_ray.core.errors import InputError
from bec_ray.core.experiment import Experiment, Trap
from bec_ray.gpe.flight import exposure
from bec_ray.imaging.forward import PEAK_OPTICAL_DENSITY, ForwardModel
from bec_ray.scenes.batch import Draw
from bec_ray.scenes.flown import HEALING, gases_in
from bec_ray.scenes.lab_shot import LabShot

RADII = 7.0, 200.0  # of the clouds that are simulated, in healing lengths
_AREA = 200.0  # for each vortex of a gas whose number is not stated, in ξ²
_DRAWN = 400  # points across a stated outline
_CPU = torch.device("cpu")


@contextmanager
def seeded(*entropy: int) -> Iterator[None]:
    """Within the block, torch's random numbers follow from these integers alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(np.random.default_rng(entropy).integers(2**62).item())
        yield


@dataclass(frozen=True, eq=False)
class Outline:
    """A box of any shape. `depth` is the distance inside its walls, in points `step` µm apart."""

    depth: np.ndarray
    step: float

    @classmethod
    def around(cls, floor: np.ndarray, step: float) -> Self:
        rows, columns = np.nonzero(floor)
        floor = np.pad(floor[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1], 24)
        depth = distance_transform_edt(floor) - distance_transform_edt(~floor)
        return cls(gaussian_filter(depth - np.sign(depth) / 2, 1), step)

    @classmethod
    def stated(cls, trap: Trap) -> Self:
        """An ellipse or a ring."""
        inner, outer = trap.ring_um or (0, 0)
        wide, high = trap.box_um or (outer, outer)
        step = max(wide, high) / _DRAWN
        x = (np.arange(_DRAWN) - (_DRAWN - 1) / 2) * 2 * step
        floor = np.hypot(x / wide, x[:, None] / high) < 1
        return cls.around(floor & (np.hypot(x, x[:, None]) >= inner), step)

    @cached_property
    def radius(self) -> float:
        rows, columns = np.nonzero(self.depth > 0)
        high, wide = self.depth.shape
        return float(np.hypot(rows - high / 2, columns - wide / 2).max()) * self.step

    def area(self, margin: float) -> float:
        return float((self.depth * self.step > margin).sum()) * self.step**2

    def depth_at(self, places: np.ndarray) -> np.ndarray:
        at = places / self.step + (complex(*self.depth.shape[::-1]) - 1 - 1j) / 2
        return self.step * map_coordinates(self.depth, [at.imag, at.real], order=1, cval=-1e3)


@dataclass(frozen=True, eq=False)
class Background:
    """A camera's measured noise, in atoms per µm².

    Attributes:
        gains: the root of its power spectrum, as `rfft2` has it for an even width. White noise has
            its RMS everywhere, and fringes are peaks.
        inside: the RMS of the white noise that the cloud's shadow adds, at its peak density.
    """

    gains: np.ndarray
    inside: float

    def added(self, image: Tensor, share: Tensor) -> Tensor:
        """`share` is the density over its peak."""
        high, wide = len(self.gains), 2 * self.gains.shape[1] - 2
        # Only the phases are random, or a fringe, which has few modes, would often be missing.
        phases = torch.fft.rfft2(torch.randn(high, wide)).sgn()
        noise = torch.fft.irfft2(phases * torch.tensor(self.gains), norm="ortho")
        tiled = noise[torch.arange(len(image)) % high][:, torch.arange(image.shape[1]) % wide]
        return image + tiled + self.inside * share.clamp(0, 1).sqrt() * torch.randn_like(image)


@dataclass(frozen=True, eq=False)
class Released:
    """A gas at release, with |ψ|² in atoms per µm². Places are from the middle of its grid."""

    field: gpe.Field
    amplitude: np.ndarray
    places: np.ndarray
    charges: np.ndarray

    def reversed(self) -> Self:
        """In time."""
        field = gpe.Field(self.field.psi.conj().resolve_conj(), self.field.step)
        return replace(self, field=field, charges=-self.charges)


@dataclass(frozen=True, eq=False)
class SimulatedLab:
    """An experiment whose trap, atom number, pixel and photons are known.

    Attributes:
        outline: of a box or a ring; None for a harmonic trap.
        upright: whether the trap's angle in the image is known.
        background: replaces the photons' noise.
        vortices: their mean number; by default one to `_AREA`.
        saturation: the probe's I/I_sat; by default the least that keeps the peak optical density
            at 1.5 or below.
    """

    experiment: Experiment
    outline: Outline | None = None
    upright: bool = False
    background: Background | None = None
    vortices: float | None = None
    saturation: float | None = None

    @cached_property
    def mu(self) -> float:
        """From the atom number. Within 1.5 ξ of a wall, the gas is taken to be empty."""
        energy = self.experiment.coupling * (self.experiment.gas.atoms or 0)
        if self.outline is None:
            return math.sqrt(energy * math.prod(self._frequencies) / math.pi)
        mu, whole = math.inf, self.outline.area(0)
        for _ in range(4):
            mu = energy / max(self.outline.area(1.5 * mu**-0.5), whole / 3)
        return mu

    @property
    def healing(self) -> float:
        return float(self.mu**-0.5)

    @property
    def radius(self) -> float:
        """The farthest that the trapped cloud reaches from its middle."""
        if self.outline is None:
            return math.sqrt(2 * self.mu) / min(self._frequencies)
        return self.outline.radius

    @property
    def time(self) -> float:
        return self.experiment.flight.tof_ms * self.experiment.gas.um2_per_ms

    @property
    def density(self) -> float:
        """At the trapped cloud's peak."""
        return self.mu / self.experiment.coupling

    @property
    def imaged_fraction(self) -> float:
        return self.experiment.optics.imaged_fraction or min(1, self._share(self.saturation or 0))

    @property
    def summary(self) -> str:
        return (
            f"The healing length is {self.healing:.2g} µm. Of {self.density:.3g} atoms per µm², "
            f"{self.density * self.imaged_fraction:.3g} are imaged."
        )

    def check(self) -> None:
        if not RADII[0] <= (size := self.radius / self.healing) <= RADII[1]:
            raise InputError(
                f"This cloud's radius is {size:.3g} healing lengths, and simulations cover "
                f"{RADII[0]:g} to {RADII[1]:g}. Check `atoms`, axial_hz and the trap's size."
            )
        if not 8 <= (pixels := 2 * self.radius / self._pixel) <= 2000:
            raise InputError(f"This cloud is {pixels:.3g} pixels across. Check pixel_um.")

    def having(self, **parts: dict[str, object]) -> Self:
        """With some values of the experiment's parts replaced: `having(flight={"tof_ms": 4})`."""
        changed = {
            name: replace(getattr(self.experiment, name), **new) for name, new in parts.items()
        }
        return replace(self, experiment=replace(self.experiment, **changed))

    def varied(self, spread: float) -> Self:
        """As the lab may really be. Each value is off by a share of about `spread` times its own
        weight: 1 for most, less for lengths and times, and more for the light.
        """

        def off(value: float | None, weight: float = 1, most: float = math.inf) -> float | None:
            factor = math.exp(weight * spread * float(torch.randn(()).clamp(-2.5, 2.5)))
            return value and min(value * factor, most)

        given, size, noise = self.experiment, off(1, 1 / 3) or 1, off(1, 1.5) or 1
        trap, optics, hz = given.trap, given.optics, given.trap.trap_hz
        lab = self.having(
            trap={
                "axial_hz": off(trap.axial_hz, 0.5),
                "trap_hz": hz and tuple(each / size for each in np.broadcast_to(hz, 2).tolist()),
            },
            gas={"atoms": off(given.gas.atoms)},
            flight={"tof_ms": off(given.flight.tof_ms, 0.2)},
            optics={
                "psf_um": off(optics.psf_um),
                "numerical_aperture": off(optics.numerical_aperture, 0.5, most=1),
                "defocus_um": off(optics.defocus_um),
                "imaged_fraction": off(self.imaged_fraction, most=1),
            },
            noise={"photons": (given.noise.photons or 0) / noise**2},
        )
        outline, measured = self.outline, self.background
        return replace(
            lab,
            outline=outline and replace(outline, step=outline.step * size),
            background=measured and Background(measured.gains * noise, measured.inside * noise),
        )

    def gases(self, traps: int = 1) -> list[Released]:
        """Several for each of the `traps`, which differ in their angle, walls and floor."""
        draw, step = Draw(traps, _CPU), self.healing / HEALING
        # A harmonic cloud has a wider rim, and it sloshes.
        reach = self.radius / step * (1 if self.outline else 1.1) + 6
        empty = gpe.grid(2 * fft.next_fast_len(math.ceil(reach), real=True), step)
        places = (empty.x + 1j * empty.y[:, None]) * draw.turn().pow(int(not self.upright))
        if self.outline is None:
            across, down = self._frequencies
            shape = ((across * places.real) ** 2 + (down * places.imag) ** 2) / (2 * self.mu)
        else:
            beyond = -torch.tensor(self.outline.depth_at(places.numpy())).float() / step
            shape = 5 * (beyond / draw.log_uniform(0.3, 1.2) - 1.4).sigmoid()
            shape += draw.chance(0.3) * draw.uniform(0, 0.08) * draw.swell(shape, 14)
        vortices = self.vortices or float((shape[0] < 0.75).sum()) / HEALING**2 / _AREA
        made = gases_in(draw, shape.clamp(max=5) / HEALING**2, 2 * vortices - 1)
        atoms = self.experiment.gas.atoms or 0  # exactly, though cores displace some
        return [
            Released(
                gpe.Field(psi * (atoms / gpe.Field(psi, step).atoms).sqrt(), step),
                amplitude.numpy(),
                step * at[charges != 0].numpy(),
                charges[charges != 0].long().numpy(),
            )
            for psi, amplitude, at, charges in zip(*vars(made).values(), strict=True)
        ]

    def shot(self, gas: Released) -> LabShot:
        given, field = self.experiment, gas.field
        optics, slow = given.optics, given.flight.slow
        blur = math.hypot(optics.psf_um or 0, given.pupil_um, optics.binned * self._pixel / 12**0.5)
        phase = self.mu * float(exposure(torch.tensor(self.time), torch.tensor(given.axial), slow))
        # The edge flies out at about the speed of sound, and the frame must show it end.
        room = (0.8 * self.time / self.healing + 6 * self._pixel) / field.step
        side = 2 * fft.next_fast_len(math.ceil(len(field.x) / 2 + room), real=True)
        flown = gpe.fly(
            field, self.time, coupling=given.coupling, axial=given.axial, slow=slow,
            padding=(side - len(field.x)) // 2, steps=2 + round(2 * phase),
        )  # fmt: skip
        if blur < 0.8 * field.step:  # the camera sees more than this grid holds of the density
            flown = flown.refined()
        camera = ForwardModel.of(self._probed.experiment, flown)
        if self.background is None:
            image = camera.sample(flown.density)
        else:
            image = replace(camera, photons=None).sample(flown.density)
            image = self.background.added(image, image / self.density)
        assert camera.axes is not None
        corner = float(camera.axes[0][0])
        axis = field.x.double().numpy() - corner
        return LabShot(
            image.numpy(), self._pixel, field.psi.numpy(), gas.amplitude, (axis, axis),
            gas.places - corner * (1 + 1j), gas.charges, self.healing, blur, self.mu * self.time,
            phase,
        )  # fmt: skip

    @cached_property
    def _probed(self) -> Self:
        weak, fraction = self._share(0), self.imaged_fraction
        needed = max(0, (fraction - weak) / (self._share(1) - weak))
        saturation = needed if self.saturation is None else self.saturation
        return self.having(optics={"imaged_fraction": fraction, "saturation": saturation})

    def _share(self, saturation: float) -> float:
        """The share of the atoms that gives a probe of this I/I_sat the peak optical density."""
        wanted = self.experiment.absorption(PEAK_OPTICAL_DENSITY, saturation)
        return wanted / (self.experiment.cross_section_um2 * self.density)

    @property
    def _pixel(self) -> float:
        return self.experiment.optics.pixel_um or math.nan

    @property
    def _frequencies(self) -> list[float]:
        hz = np.broadcast_to(self.experiment.trap.trap_hz or math.nan, 2)
        return list((2e-3 * np.pi * hz / self.experiment.gas.um2_per_ms).tolist())
