"""What the network makes of a shot, and the lists of vortices that its maps suggest."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from bec_ray.phase.flight.net import SPREAD, TRAINED_PIXELS, flight_inputs
from bec_ray.phase.flow.core_net import STRIDE, core_maps
from bec_ray.phase.flow.frame import Frame, local_mean, resampler, smooth
from bec_ray.phase.flow.weights import load_layers
from bec_ray.phase.observation import UnexplainedError

WEIGHTS = Path(__file__).with_name("flight.safetensors")
_LARGEST = 320  # of the network's pixels, along a cloud
_NEAR, _FAR = 2.0, 3.5  # blurs through which a list is compared with the maps, in their pixels
_LEAST = 0.4  # of a vortex, for which one is listed


@dataclass(frozen=True, eq=False)
class Vortices:
    """Complex places x + iy in µm, from the image's first pixel, and their charges ±1."""

    places: np.ndarray
    charges: np.ndarray

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(self.places[chosen], self.charges[chosen])

    def __add__(self, other: Vortices) -> Self:
        return type(self)(np.r_[self.places, other.places], np.r_[self.charges, other.charges])


def paired(these: Vortices, those: Vortices, reach: float) -> np.ndarray:
    """For each of `these`, the index of a partner of its own sign within `reach`, or −1."""
    apart = abs(these.places[:, None] - those.places)
    apart[(apart > reach) | (these.charges[:, None] != those.charges)] = 1e6
    rows, columns = linear_sum_assignment(apart)
    partners = np.full(len(these), -1)
    partners[rows] = np.where(apart[rows, columns] <= reach, columns, -1)
    return partners


@dataclass(frozen=True, eq=False)
class Maps:
    """The gas at release, on pixels `step` µm apart of which the first lies at `origin`.

    Attributes:
        densities: (views, 2, rows, columns): of positive and of negative vortices, as the network
            sees them in each turned and mirrored view of the shot.
        amplitude: √n without vortices, with a peak near 1.
        span, blur: its estimates of μt, and of the optics' σ in µm.
    """

    origin: complex
    step: float
    densities: np.ndarray
    amplitude: np.ndarray
    span: float
    blur: float

    def pixels(self, places: np.ndarray) -> np.ndarray:
        return (places - self.origin) / self.step

    def masses(self, vortices: Vortices, width: float = _NEAR) -> np.ndarray:
        """(views, 2, vortices): how many vortices of its own sign lie at each, and of the other."""
        at, own = self.pixels(vortices.places), (vortices.charges < 0) * 1
        extra, (rows, columns) = width**2 - SPREAD**2, map(np.arange, self.amplitude.shape)
        down = _bell(rows[:, None] - at.imag, extra**0.5)
        both = (self.densities @ _bell(columns[:, None] - at.real, extra**0.5) * down).sum(axis=2)
        return np.asarray(both[:, [own, 1 - own], np.arange(len(at))] * width**2 / extra)

    @cached_property
    def depths(self) -> np.ndarray:
        """How much of the phase depends on a vortex at each pixel: 1 at the heart of the cloud."""
        inward = distance_transform_edt(np.pad(self.amplitude > 0.5, 1))[1:-1, 1:-1]
        return np.asarray((1 - (1 - inward / (inward.max() or 1)) ** 2) ** 2)

    def disagreement(self, vortices: Vortices) -> float:
        """How far the views' net charge is from that of a list, in vortices squared."""
        at, (rows, columns) = self.pixels(vortices.places), map(np.arange, self.amplitude.shape)
        down, across = (
            _bell(rows[:, None] - at.imag, _FAR),
            _bell(columns[:, None] - at.real, _FAR),
        )
        excess = _blurred(self.densities[:, 0] - self.densities[:, 1], _FAR)
        excess -= (down * vortices.charges) @ across.T
        return float((self.depths * excess**2).sum() / (len(excess) * np.pi * _FAR**2))

    def decoded(self, density: np.ndarray) -> Vortices:
        """As many vortices of each sign as a `density` (2, rows, columns) holds, where it has them.

        Picking its peaks would lose those that share a hole, and with them the far flow.
        """
        rows, columns = (np.arange(length) for length in density.shape[1:])

        def share(place: complex) -> np.ndarray:
            return np.outer(_bell(rows - place.imag, _NEAR), _bell(columns - place.real, _NEAR))

        found = Vortices(np.zeros(0, complex), np.zeros(0, int))
        for sign, own in zip((1, -1), density * (self.amplitude > 0.3), strict=True):
            wanted = _blurred(own, _NEAR)
            places: list[complex] = []
            for _ in range(3):
                earlier, places = places, []
                # Each is taken out and put back where it does most good, and then more are added.
                while earlier or wanted.max() > _LEAST:
                    if earlier:
                        wanted += share(earlier.pop(0))
                    if wanted.max() > _LEAST:
                        row, column = np.unravel_index(wanted.argmax(), wanted.shape)
                        places.append(complex(column, row))
                        wanted -= share(places[-1])
            at = self.origin + self.step * np.array(places, complex)
            found += Vortices(at, np.full(len(at), sign))
        return found


def _bell(distance: np.ndarray, width: float) -> np.ndarray:
    return np.asarray(np.exp(-0.5 * (distance / width) ** 2))


def _blurred(density: np.ndarray, width: float) -> np.ndarray:
    """So that each vortex of a map becomes a bell of this width, and of height 1."""
    extra = width**2 - SPREAD**2
    return smooth(density, extra**0.5) * width**2 / extra


def look(
    frame: Frame,
    pixel_um: float,
    step: float,
    *,
    span: float = 0,
    phase: float = 0,
    views: int = 8,
    model: str | None = None,
) -> Maps:
    """For a whole image. `span` and `phase` are those of `flight_inputs`.

    A mirror reverses every charge and a turn does not, and the mean of the views obeys both.
    """
    coarse = frame.binned(int(step / pixel_um))
    cloud = local_mean(coarse.values, coarse.weights, 2.5 * step / pixel_um / coarse.step)
    floor, peak = np.quantile(cloud[coarse.weights > 0], [0.03, 1])
    lit = coarse.image_places[(cloud >= 0.7 * floor + 0.3 * peak) & (coarse.weights > 0)] * pixel_um
    axes, filters = [], []
    for along, length in zip((lit.imag, lit.real), frame.values.shape, strict=True):
        side = STRIDE * max(4, int(np.ceil((np.ptp(along) / step + 14) / STRIDE)))
        if side > _LARGEST:
            raise UnexplainedError("The cloud is too large for so short a flight.")
        axes.append((along.min() + along.max() + step * (2 * np.arange(side) - side + 1)) / 2)
        filters.append(resampler(axes[-1] / pixel_um, length, step / pixel_um))
    known = frame.weights > 0
    values, share = filters[0] @ np.array([frame.values * known, known]) @ filters[1].T
    image = np.where(share > 0.6, values / share.clip(0.6), np.nan).astype(np.float32)
    seen, layers = [], load_layers(WEIGHTS, model)
    for turns, mirror in [*product(range(4), (1, -1))][:views]:
        view = np.rot90(image[::mirror], turns)[None]
        inputs = flight_inputs(view, np.float32(span), np.float32(phase), np)
        maps = np.rot90(core_maps(inputs, layers, np, TRAINED_PIXELS)[0], -turns)[::mirror]
        seen.append(np.moveaxis(maps, -1, 0)[[*(0, 1)[::mirror], 2, 3, 4]])
    stack = np.array(seen, float)
    amplitude = expit(stack[:, 2]).mean(axis=0)
    root, blur = np.exp(np.average(stack[:, 3:].mean(axis=0), (1, 2), amplitude**2 + 1e-30))
    densities = np.exp(stack[:, :2].clip(-40, 1))
    origin = complex(axes[1][0], axes[0][0])
    return Maps(origin, step, densities, amplitude, float(root**2), float(blur * step))
