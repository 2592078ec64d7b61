"""Which modes a thermal field fills, and how much, from its density alone.

The modes are those of an oscillator, which may be elliptical, or plane waves within a disc or a
square of wave numbers. A mode whose energy is u times the cutoff's holds

    n(u) = n₁/(u + u₀) × (1/(1 + exp((u − 1)/w)) + s/(1 + exp((u − 1)/0.3))).

So the cutoff has the width w. The shelf s holds the atoms that collisions have thrown beyond it.

The density's own modes are of the same kind, with twice the wave number. Sorted by energy, their
powers are the most unequal for the right kind, centre and shape. The rest follows
from those powers, since a Gaussian field's density has the local spectrum ∫ n(k) n(k + q) d²k/4π².
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
from scipy import fft, ndimage
from scipy.special import expit

from bec_ray.pgpe.basis import hermite_functions
from bec_ray.phase.observation import UnexplainedError
from bec_ray.phase.wave.picture import Picture, filtered

Kind = Literal["oscillator", "disc", "square"]
_EDGES = [(width, 0.0) for width in (0.008, 0.015, 0.025, 0.04, 0.06, 0.08, 0.11, 0.15)]  # w and s
_EDGES += [(width, shelf) for width in (0.02, 0.05) for shelf in (0.015, 0.04, 0.1)]
_FADING = 0.3  # of the shelf, in u
_OFFSET = 0.05  # u₀
_LEVELS = np.linspace(0, 2.6, 105)  # of the density's modes, over twice the cutoff
_PLACES = (np.arange(12) + 0.5) / 12  # the share of a mode's energy that is potential
_HIGHEST = 80  # quantum number, to which a faint tail is followed
_BINS, _MOST_SHELLS = 70, 200
_DEPTHS = (0.2, 0.35, 0.5, 0.7, 0.9, 1.15, 1.4)  # optical densities at the usual density
_ROUND = 0.03  # the logarithm of an aspect that is not told from 1


@dataclass(frozen=True)
class Modes:
    """Pairs are (y, x), in a picture's frame.

    Attributes:
        lengths: of the oscillator.
        tops: the cutoff along each axis: the oscillator's quantum number, or else a wave number.
        width, shelf, occupation: w, s and n₁.
    """

    kind: Kind
    centre: tuple[float, float] = (0, 0)
    lengths: tuple[float, float] = (1, 1)
    tops: tuple[float, float] = (1, 1)
    width: float = 0
    shelf: float = 0
    occupation: float = 0

    @property
    def wave_numbers(self) -> np.ndarray:
        """The cutoff's, in the middle of the cloud."""
        tops = np.array(self.tops)
        return np.sqrt(2 * tops) / self.lengths if self.kind == "oscillator" else tops

    def energies(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """u, for n + ½ or the wave number along each axis."""
        y, x = down[:, None] / self.tops[0], across / self.tops[1]
        if self.kind == "oscillator":
            return y + x
        return y**2 + x**2 if self.kind == "disc" else np.maximum(y, x) ** 2

    def occupations(self, energies: np.ndarray) -> np.ndarray:
        edge = expit((1 - energies) / self.width) + self.shelf * expit((1 - energies) / _FADING)
        return np.asarray(self.occupation * edge / (energies + _OFFSET))

    @property
    def reach(self) -> float:
        """The u beyond which modes are too faint to fit."""
        reach = 1.03 + max(6.5 * self.width, 2 * _FADING * bool(self.shelf))
        return (
            min(reach, max(_HIGHEST / max(self.tops), 1.03)) if self.kind == "oscillator" else reach
        )


class Powers:
    """A picture's coefficients in the density's modes, and their mean power in bins of energy."""

    def __init__(self, picture: Picture, modes: Modes) -> None:
        self.picture, self.modes, pixel = picture, modes, picture.pixel
        if modes.kind == "oscillator":
            count = int(min(0.2 * (np.pi / pixel) ** 2, _MOST_SHELLS, min(picture.values.shape)))
            self._down, self._across = (
                hermite_functions(count, (x - at) * 2**0.5 / length)
                * (pixel * 2**0.5 / length) ** 0.5
                for x, at, length in zip(picture.axes, modes.centre, modes.lengths, strict=True)
            )
            levels, self.last = [np.arange(count) / 2 + 0.25] * 2, count / 2
            self._place = modes.energies(*levels) / self.last
        else:
            self._down, self._across = (
                fft.dct(np.eye(n), axis=0, norm="ortho") for n in picture.values.shape
            )
            levels = [np.pi / 2 / pixel * np.arange(n) / n for n in picture.values.shape]
            self.last = np.pi / 2 / pixel
            self._place = np.sqrt(modes.energies(*levels)) / self.last
        self._place = np.minimum(self._place * _BINS, _BINS).ravel()
        self.coefficients = self._down @ picture.values @ self._across.T
        self.sizes, self.sums = self.binned(np.ones(1)), self.binned(self.coefficients**2)

    def binned(self, values: np.ndarray) -> np.ndarray:
        """Each mode is shared between two bins, so that the sums are smooth in the shape."""
        low, share = self._place.astype(int), self._place % 1
        parts = (low, 1 - share), (low + 1, share)
        return np.sum([np.bincount(i, w * values.ravel(), _BINS + 2) for i, w in parts], 0)[:_BINS]

    @property
    def cost(self) -> float:
        """Minus the log-likelihood, if each bin has its own variance, and all the rest another."""
        values = self.picture.values
        sizes = np.append(self.sizes, values.size - self.sizes.sum()) + 1e-9
        sums = np.append(self.sums, max((values**2).sum() - self.sums.sum(), 0))
        return float(sizes @ np.log(sums / sizes + self.picture.floor / 2) / 2)

    @property
    def noise(self) -> np.ndarray:
        picture = self.picture
        variance = (picture.floor + picture.slope * picture.smooth) * (picture.weights > 0)
        return self.binned(self._down**2 @ variance @ self._across.T**2)

    def denoised(self) -> np.ndarray:
        """The picture, without the modes in which noise prevails."""
        gains = np.clip(1.3 * (1 - self.noise / (self.sums + 1e-300)) - 0.1, 0, 1)
        gain = np.interp(self._place, np.arange(_BINS), gains).reshape(self.coefficients.shape)
        return np.asarray(self._down.T @ (gain * self.coefficients) @ self._across)


def survey_modes(picture: Picture, harmonic: bool) -> tuple[Powers, Modes]:
    """The likeliest modes. Lengths are the oscillator's, if the trap is `harmonic`."""
    waves = min((Powers(picture, Modes(kind)) for kind in ("disc", "square")), key=_cost)
    # A blur would pass for a disc's cutoff.
    if harmonic and ((trapped := _oscillator(picture))[1] < waves.cost or not picture.sharp):
        powers, modes = _surveyed(trapped[0])
        if max(modes.tops) < _HIGHEST or modes.width < max(_EDGES)[0]:  # else no cutoff was found
            return powers, modes
    return _surveyed(waves)


def _surveyed(powers: Powers) -> tuple[Powers, Modes]:
    """With the likeliest optical density, and the spectrum."""
    if not (picture := powers.picture).sharp:
        bent = (
            Powers(picture.linearised(depth / picture.usual), powers.modes) for depth in _DEPTHS
        )
        powers = min(powers, *bent, key=_cost)
    return powers, _fit_spectrum(powers)


def _cost(powers: Powers) -> float:
    return powers.cost


def _oscillator(picture: Picture) -> tuple[Powers, float]:
    """The best oscillator's powers, and their cost in the picture's own frame."""
    outline = np.clip(picture.smooth / picture.usual - 0.03, 0, 0.1)
    places = picture.axes[1] + 1j * picture.axes[0][:, None]
    centre = np.average(places, weights=outline)
    offsets = places - centre
    oval = np.average(offsets**2, weights=outline) / np.average(abs(offsets) ** 2, weights=outline)
    angle = (np.angle(oval) / 2 + np.pi / 4) % (np.pi / 2) - np.pi / 4
    more = -picture.values.size
    if abs(oval) > _ROUND:
        picture, oval, centre = (
            picture.turned(angle),
            oval / np.exp(2j * angle),
            centre / np.exp(1j * angle),
        )
    more += picture.values.size

    k = np.hypot(
        *np.meshgrid(
            *(np.pi / picture.pixel * np.arange(n) / n for n in picture.values.shape), indexing="ij"
        )
    )
    plain = picture
    if picture.lens.aperture < np.inf:
        plain = replace(picture, values=filtered(picture.values, picture.lens.softening(k, 0.5)))

    def powers(shape: np.ndarray) -> Powers:
        """The centre; and as logarithms, the aspects of size and wave number, and the scale."""
        y, x, size, wave, scale = shape
        lengths = np.exp(scale + np.array([-1, 1]) * (size - wave) / 4)
        tops = np.exp(np.array([-1, 1]) * (size + wave) / 2)
        return Powers(plain, Modes("oscillator", (y, x), tuple(lengths), tuple(tops)))

    aspect = np.arctanh(np.clip(oval.real, -0.9, 0.9))
    starts = [np.array([centre.imag, centre.real, aspect, wave, 0]) for wave in (0, -aspect)]
    shape = min(starts, key=lambda start: powers(start).cost)
    best = powers(shape)
    # A blur, or noise that follows the density, would pass for a longer oscillator.
    steps = np.diag([0.12, 0.12, 0.04, 0.04, 0.03])[: 4 + (picture.sharp and picture.noise < 0.1)]
    for step in [*steps, *steps]:
        ahead, behind = powers(shape + step).cost, powers(shape - step).cost
        curvature = max(ahead + behind - 2 * best.cost, abs(ahead - behind) / 5, 1e-9)
        shape = shape + step * (behind - ahead) / (2 * curvature)
        best = powers(shape)
    best = Powers(picture, best.modes)
    rest = best.sums[-_BINS // 8 :].sum() / best.sizes[-_BINS // 8 :].sum()
    return best, best.cost - more * np.log(rest + picture.floor / 2) / 2


def _fit_spectrum(powers: Powers) -> Modes:
    picture, modes, noise = powers.picture, powers.modes, powers.noise
    trapped, bins = modes.kind == "oscillator", np.arange(_BINS) / _BINS * powers.last
    if picture.lens.aperture < np.pi / picture.pixel:  # its hard edge rings into the higher modes
        noise = noise * np.maximum(np.quantile(powers.sums / (noise + 1e-300), 0.55), 1)
    clear = np.flatnonzero(powers.sums > noise * (1.5 + 6 / np.sqrt(powers.sizes + 1)))
    if len(clear) < 8 or (end := clear[np.diff(clear, append=2 * _BINS) > 3][0]) < 8:
        raise UnexplainedError("The density shows no ripples above its noise.")
    use = np.arange(
        int((0.4 if trapped else 0.75) * end), min(int((1.6 if trapped else 1.3) * end), _BINS)
    )
    tops = bins[end] * np.geomspace(0.55, 1.8, 80)
    levels = (bins[use] / tops[:, None]) ** (1 if trapped else 2)
    reach = np.sqrt(2 * tops / np.prod(modes.lengths)) if trapped else tops
    k = 2 * reach[:, None, None] * np.sqrt(levels[..., None] * (1 - _PLACES * trapped))
    passed = picture.lens.transfer(k) ** 2
    # Plane waves span the frame, of which the cloud fills a part.
    filled = 1 if trapped else picture.smooth.mean() / picture.usual
    local = _local_spectra(modes.kind)[:, np.rint(levels / _LEVELS[1]).astype(int).clip(0, 104)]
    shapes = (local * passed).mean(-1) * (reach[:, None] / picture.pixel) ** 2 * filled
    shapes = shapes * powers.sizes[use] + 1e-12 * noise[use]
    found, noise = powers.sums[use], noise[use]
    guess = np.median(
        (found - noise).clip(1e-300)[: end - use[0]] / shapes[..., : end - use[0]], -1
    )
    heights = guess[..., None] * np.geomspace(0.6, 1.7, 7)
    errors = np.log(found / (heights[..., None] * shapes[..., None, :] + noise))
    spread = 0.02 * (1 - noise / found).clip(0) ** 2 + 0.003 + 2 / powers.sizes[use]
    costs = np.log1p(errors**2 / spread / 4).sum(-1) + 10 * np.sum(_EDGES, axis=1)[:, None, None]
    best = edge, top, _ = np.unravel_index(costs.argmin(), costs.shape)
    scaled, (width, shelf) = tuple(tops[top] * np.array(modes.tops)), _EDGES[edge]
    if trapped and picture.lens.aperture == np.inf:
        # The less noise, the more an error in the oscillator's shape shows beyond the cutoff.
        width = max(width, float(np.interp(picture.noise, (0.005, 0.03), (0.05, 0.02))))
    return replace(modes, tops=scaled, width=width, shelf=shelf, occupation=heights[best] ** 0.5)


@cache
def _local_spectra(kind: Kind) -> np.ndarray:
    """For n₁ = 1 and a cutoff at the wave number 1: (edges, levels, places)."""
    step, potentials = 1 / 20, np.linspace(0, 1.6, 17 if kind == "oscillator" else 1)
    k, places = abs(fft.fftfreq(128, 1 / 128 / step)), _PLACES * (kind == "oscillator")
    kinetic = Modes("square" if kind == "square" else "disc").energies(k, k)
    ring = np.rint(np.sqrt(kinetic) / step).astype(int).ravel()
    at = _LEVELS[:, None] * places / 0.1, 2 * np.sqrt(_LEVELS[:, None] * (1 - places)) / step
    tables = []
    for width, shelf in _EDGES:
        n = Modes(kind, width=width, shelf=shelf, occupation=1).occupations(
            kinetic + potentials[:, None, None]
        )
        spectra = fft.irfft2(abs(fft.rfft2(n)) ** 2) * (step / 2 / np.pi) ** 2
        rings = [np.bincount(ring, each.ravel()) / np.bincount(ring) for each in spectra]
        logs = np.log(np.maximum(rings, 1e-13))
        tables.append(np.exp(ndimage.map_coordinates(logs, at, order=1, mode="nearest")))
    return np.array(tables)
