"""The posterior of a field whose modes have a known spectrum, on a grid of its own.

    cost = Σ (camera(|ψ|²) − image)²/2σ² + Σ |c|²/n

The modes that are too faint to keep beat with the field, and so add to σ² in proportion to ρ.
At the nodes the usual density is 1.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage
from scipy.special import expit

from bec_ray.core.vectors import whole_vectors
from bec_ray.pgpe.basis import hermite_functions, hermite_slopes
from bec_ray.phase.observation import UnexplainedError
from bec_ray.phase.wave import kernels
from bec_ray.phase.wave.grid import REAL, quadrants, whole
from bec_ray.phase.wave.kernels import Filter, Separable, padded
from bec_ray.phase.wave.picture import filtered
from bec_ray.phase.wave.spectrum import Modes, Powers

_BULK = 0.85  # of the atoms
_MOST_NODES = 240  # along an axis
_SLIGHT = 0.6  # a blur that passes this much of every ripple is simply undone
_LIGHT_ERROR = 0.002  # of the probe, which matters where little of it comes through
_RIM = 3  # nodes along the frame's edge, which its resampling spoils
_MEANS, _APART = 5, 30  # the snapshots in a search's answer, and the iterations between them


@dataclass(frozen=True)
class Axis:
    """Nodes about a centre, and `count` modes: an oscillator's of this `length`, or cosines."""

    centre: float
    step: float
    half: int
    count: int
    length: float | None

    @property
    def nodes(self) -> np.ndarray:
        return self.centre + (np.arange(2 * self.half) - self.half + 0.5) * self.step

    @property
    def wave_numbers(self) -> np.ndarray:
        """Of all the grid's cosines."""
        return np.pi / self.step * np.arange(2 * self.half) / (2 * self.half)

    @property
    def levels(self) -> np.ndarray:
        return np.arange(self.count) + 0.5 if self.length else self.wave_numbers[: self.count]

    def functions(self, x: np.ndarray, slopes: bool = False) -> np.ndarray:
        """(count, len(x)), orthonormal over the nodes."""
        if self.length:
            values = (hermite_slopes if slopes else hermite_functions)(
                self.count, (x - self.centre) / self.length
            )
            return np.asarray(values * (self.step / self.length) ** 0.5 / self.length**slopes)
        k, reach = self.levels[:, None], self.half * self.step
        phases, norms = k * (x - self.centre + reach), np.sqrt(self.half * (1 + (k == 0)))
        return np.asarray(
            (-k * np.sin(phases) if slopes else np.cos(phases))
            / norms
            * (abs(x - self.centre) <= reach)
        )


@dataclass(frozen=True, eq=False)
class Trial:
    """Amplitudes [n_y, n_x], and at the nodes their field, cost and χ².

    The `excess` is the mean by which its image lies above the data.
    """

    modes: np.ndarray
    field: np.ndarray
    costs: np.ndarray
    misfits: np.ndarray
    excess: float

    @property
    def cost(self) -> float:
        return float(self.costs.sum())


class Posterior:
    """`depth` is the optical density of the usual density, and `level` the background's error."""

    def __init__(self, powers: Powers, modes: Modes) -> None:
        self.picture = picture = powers.picture
        self.modes, self.depth = modes, picture.depth * picture.usual
        self.axes = axes = _axes(powers, modes)
        self._bases = [axis.functions(axis.nodes) for axis in axes]
        self._transform = Separable.of(*self._bases)
        self._energies = modes.energies(*(axis.levels for axis in axes))
        area = axes[0].step * axes[1].step
        self._kept = self._energies < modes.reach
        occupations = modes.occupations(self._energies) / area / picture.usual
        self.occupations = np.where(self._kept, np.maximum(occupations, 1e-7), np.inf)

        down, across = (
            np.sinc((axis.nodes[:, None] - x) / max(axis.step, picture.pixel))
            * min(picture.pixel / axis.step, 1)
            for axis, x in zip(axes, picture.axes, strict=True)
        )
        clean = powers.denoised()
        linear, denoised, smooth = (
            down @ each @ across.T / picture.usual
            for each in (picture.values, clean, picture.smooth)
        )
        self.smooth, self.level = smooth.clip(0), 0.0
        if modes.kind != "oscillator":  # the gas may reach the corners, but its vortices are empty
            dips = (clean == ndimage.minimum_filter(clean, 5)) & (
                picture.smooth > 0.3 * picture.usual
            )
            self.level = min(float(np.quantile(clean[dips], 0.2)) / picture.usual, 0)
        places = np.meshgrid(
            *((a.nodes - x[0]) / picture.pixel for a, x in zip(axes, picture.axes, strict=True)),
            indexing="ij",
        )
        weights = ndimage.uniform_filter(picture.weights, 3, mode="constant")
        self.seen = ndimage.map_coordinates(weights, places, order=1).clip(0) ** 2
        self.seen *= ndimage.binary_erosion(
            ndimage.binary_fill_holes(self.seen > 0), iterations=_RIM
        )
        ranked = np.sort(self.smooth[self.seen > 0.5])
        self.bulk = (self.seen > 0.5) & (
            self.smooth >= ranked[ranked.cumsum() > (1 - _BULK) * ranked.sum()][0]
        )
        local = ndimage.gaussian_filter(denoised, 0.7).clip(0)
        variance = (picture.floor + picture.slope * picture.usual * local) / picture.usual**2
        variance *= picture.pixel**2 / area

        k = np.hypot(axes[0].wave_numbers[:, None], axes[1].wave_numbers)
        softening = picture.lens.softening(k)
        transfer, data = picture.lens.transfer(k) * softening, filtered(linear, softening)
        linear, denoised = data, filtered(denoised, softening)
        if self.depth:  # it is the light that has no finer ripples than the nodes can hold
            shadow = down @ np.expm1(-picture.depth * (picture.values + picture.bend)) @ across.T
            light = (1 + filtered(shadow, softening)).clip(0.01)
            data = -np.log(light) / self.depth
            variance *= ndimage.uniform_filter(light**2, 3).clip(light**2) / light**2
            variance += (_LIGHT_ERROR * (1 - light) / self.depth / light) ** 2
        self.blurred = bool(picture.lens.transfer(2 * modes.wave_numbers.max()) < _SLIGHT)
        self.hides = bool(picture.lens.transfer(1.7 * modes.wave_numbers.max()) < 0.1)
        known = np.ones_like(transfer)
        if self.blurred:
            known = self._known(linear, transfer, float(np.average(variance, weights=self.smooth)))
        else:
            transfer = transfer.clip(_SLIGHT)
            data, variance = filtered(data, 1 / transfer), variance * (transfer**-2).mean()
        self._lens, self._unseen = self._filter(transfer), self._filter(1 - known)
        self.transfer, self._inverse = transfer, known / transfer.clip(1e-9)
        self.data, self._denoised, self._correction = data, denoised + data - linear, linear - data
        cloud = self.smooth.sum() / self.smooth.clip(0, 0.5).max()
        left_out = occupations[~self._kept].sum() / cloud
        variance += left_out * local * (transfer**2).mean() ** self.blurred
        self.variance = variance / (self.seen + 1e-6)
        self._planes = padded(np.zeros((8, axes[0].half, axes[1].half)))

    @property
    def density(self) -> np.ndarray:
        """With the noise and the lens undone, as far as the image alone allows."""
        return filtered(self._denoised + self._correction - self.level, self._inverse)

    def field(self, modes: np.ndarray) -> np.ndarray:
        return _product(self._bases[0].T, modes, self._bases[1])

    def project(self, field: np.ndarray) -> np.ndarray:
        return np.asarray(_product(self._bases[0], field, self._bases[1].T) * self._kept)

    def search(
        self, start: np.ndarray, iterations: int, damping: float, softness: float, cut: float
    ) -> np.ndarray:
        """Amplitudes from reflect-reflect, in the modes up to `cut` widths beyond the cutoff."""
        width, u = self.modes.width, self._energies
        gains = (1 - damping * u).clip(0) * expit(1.5 * ((1 - u) / width + cut)) * self._kept
        blocks, state = self._blocks(self.project(start)), _planes(start)
        error = np.sqrt(self.variance)
        usual = np.average(error, weights=self.smooth * (self.seen > 0.5))
        fixed = self._blocks(gains * (1 + 1j)), state, quadrants(self.density), quadrants(error)
        snapshots = []
        for count in (iterations - _APART * (_MEANS - 1), *[_APART] * (_MEANS - 1)):
            rest = (
                softness * (1 + 4 * self.hides) / usual,
                self._unseen,
                self._planes,
                max(count, 1),
            )
            kernels.reflect(self._transform, blocks, *fixed, *rest)
            snapshots.append(self._modes(blocks))
        return np.mean([c * np.exp(1j * np.angle(np.vdot(c, snapshots[-1]))) for c in snapshots], 0)

    def polish(self, modes: np.ndarray, iterations: int) -> Trial:
        """Toward the nearest least cost. Bright peaks count less, or they would set the step."""
        bright, data = self.data.clip(1e-3) / self.variance, self.data - self.level
        stiffness = np.quantile(bright[self.bulk], 0.75)
        weights, precision = np.minimum(1, stiffness / bright) / self.variance, 1 / self.occupations
        steps = self._kept * 2.0 / (2 * stiffness * (1 + 0.3 * self.depth) + precision)
        blocks, frictions = (
            self._blocks(modes),
            (4 / (np.arange(iterations) + 8)).clip(0.003).astype(REAL),
        )
        fixed = (
            *(self._blocks(each * (1 + 1j)) for each in (steps, precision)),
            quadrants(data),
            quadrants(weights),
        )
        kernels.descend(
            self._transform, blocks, *fixed, self._lens, self.depth, self._planes, frictions
        )
        modes = self._modes(blocks)
        field = self.field(modes)
        residual = self.image(field) - data
        misfits = weights * residual**2
        costs = misfits / 2 + abs(self.field(modes * precision**0.5)) ** 2
        return Trial(modes, field, costs, misfits, float(np.average(residual, weights=weights)))

    def image(self, field: np.ndarray) -> np.ndarray:
        image = quadrants(self.data)
        kernels.photograph(
            _planes(field), self._lens, self.depth, image, np.empty((2, image.size), REAL)
        )
        return whole(image)

    def linearise(self, field: np.ndarray) -> None:
        """For the searches, remove what the light's exponential adds to this field's image."""
        if self.depth:
            self._correction = filtered(abs(field) ** 2, self.transfer) - self.image(field)

    def _known(self, data: np.ndarray, transfer: np.ndarray, noise: float) -> np.ndarray:
        """The share of each cosine mode's power in the cloud that is signal."""
        y, x = np.indices(data.shape) / np.reshape(data.shape, (2, 1, 1))
        ring = (np.hypot(y, x) * 40).astype(int)
        power = np.bincount(ring.ravel(), fft.dctn(data * self.smooth, norm="ortho").ravel() ** 2)
        power /= np.bincount(ring.ravel()) * (self.smooth**2).mean()
        known = np.minimum.accumulate((1 - 1.2 * noise / power).clip(0))
        return np.asarray(known[ring] * transfer**2 / (transfer**2 + 1e-4))

    def _filter(self, gains: np.ndarray) -> Filter:
        cosines = Separable.of(*(fft.dct(np.eye(n), axis=0, norm="ortho") for n in gains.shape))
        return Filter(cosines, cosines.blocks(gains), cosines.blocks(gains), self.blurred)

    def _blocks(self, modes: np.ndarray) -> np.ndarray:
        return padded(
            np.concatenate([self._transform.blocks(part) for part in (modes.real, modes.imag)])
        )

    def _modes(self, blocks: np.ndarray) -> np.ndarray:
        modes = np.empty(self._kept.shape, complex)
        for q in range(4):
            part = modes[q // 2 :: 2, q % 2 :: 2]
            part[:] = (blocks[q] + 1j * blocks[q + 4])[: part.shape[0], : part.shape[1]]
        return modes


def _axes(powers: Powers, modes: Modes) -> list[Axis]:
    """The grid resolves the density, and holds the modes or, for plane waves, the cloud."""
    picture, top, axes = powers.picture, modes.reach, []
    for i, k in enumerate(modes.wave_numbers):
        step = np.pi / (2 * k * np.sqrt(0.75 + modes.reach / 4))
        if step < 0.9 * picture.pixel:
            raise UnexplainedError("The pixels are too coarse for the cloud's finest ripples.")
        if modes.kind == "oscillator":
            centre, length, count = modes.centre[i], modes.lengths[i], int(top * modes.tops[i])
            half = whole_vectors(int((np.sqrt(2 * count) + 0.2) * length / step), REAL)
        else:
            inside = picture.axes[i][(picture.smooth > 0.25 * picture.usual).any(axis=1 - i)]
            centre, length = (inside[0] + inside[-1]) / 2, None
            half = whole_vectors(int(np.ptp(inside) / 2 / step) + 2 * _RIM, REAL)
            count = min(int(2 * half * step * k * top**0.5 / np.pi) + 1, 2 * half)
        if 2 * half > _MOST_NODES:
            raise UnexplainedError("The cloud has more modes than the fit covers. Crop it.")
        axes.append(Axis(centre, step, half, count, length))
    return axes


def _planes(field: np.ndarray) -> np.ndarray:
    return padded(np.concatenate([quadrants(field.real), quadrants(field.imag)]))


def _product(left: np.ndarray, values: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.asarray(left @ values.real.copy() @ right + 1j * (left @ values.imag.copy() @ right))
