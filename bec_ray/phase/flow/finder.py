"""The core finder: where the vortices of any cloud are, and how likely each is to be real."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter, label, maximum_filter
from scipy.spatial import KDTree
from scipy.special import expit

from bec_ray.core.vortices import LEAST_PROBABILITY
from bec_ray.phase.flow.core_net import STRIDE, core_maps, network_inputs
from bec_ray.phase.flow.core_odds import candidate_features, log_odds
from bec_ray.phase.flow.frame import Frame, local_mean, sample
from bec_ray.phase.flow.weights import load_layers

CORES, ODDS = (Path(__file__).with_name(f"{name}.safetensors") for name in ("cores", "odds"))
THIN = 0.12  # of the envelope's peak, below which a place is outside the cloud
_FIRST, _LARGEST = 300, 1500  # the sides of the first, binned look at an image, and of any look
_NARROW, _WIDE = 1.8, 5.0  # σ of a core in a frame's pixels, between which the network is best
_FAINTEST = 0.04  # the least probability of a candidate
_FEWEST = 30  # pixels in the dense part of a cloud
_VIEW_PIXELS = 100_000  # in all the views of one frame


@dataclass(frozen=True, eq=False)
class CoreMaps:
    """What the network makes of a frame. The maps are (rows, columns), in that frame's pixels.

    Attributes:
        density: the expected number of vortices in each pixel.
        nearby: the probability of a vortex within a core's σ, or within 1.5 pixels.
        envelope: the density without cores, as a share of its peak.
        width: σ of a core.
        model: the folder of an adapted model, or None for the package's.
    """

    frame: Frame
    density: np.ndarray
    nearby: np.ndarray
    envelope: np.ndarray
    width: float
    model: str | None = None

    @property
    def has_cloud(self) -> bool:
        dense = (self.envelope > 0.6) & (self.frame.weights > 0)
        return bool(dense[1:-1, 1:-1].sum() >= _FEWEST and self.levels[1] > 0)

    @property
    def is_bounded(self) -> bool:
        """Whether the gas is one piece that ends in the frame, unlike an offset or fringes."""
        lit = self.envelope > 0.3
        seen, pieces = lit & (self.frame.weights > 0), np.bincount(label(lit)[0][lit], minlength=1)
        border = np.r_[seen[0], seen[-1], seen[:, 0], seen[:, -1]]
        return bool(border.mean() < 0.85 and pieces.max() > 0.8 * pieces.sum())

    @cached_property
    def visible(self) -> np.ndarray:
        """Where enough pixels are known to show a core, though its own centre may be masked."""
        known = (self.frame.weights > 0) * 1.0
        return local_mean(known, np.ones_like(known), 1.5 * self.width) > 0.5

    @cached_property
    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """Complex places in the frame, and the probability that the maps alone give to each."""
        places, chances = _decode(self.density, self.nearby, self.width)
        inside = (sample(self.envelope, places) > THIN) & self.has_cloud & (chances > _FAINTEST)
        inside &= sample(self.visible * 1.0, places) > 0.5
        return places[inside], chances[inside]

    @property
    def features(self) -> np.ndarray:
        frame, (background, peak) = self.frame, self.levels
        image = (frame.values - background) / peak
        return candidate_features(image, frame.weights, self.envelope, self.width, *self.candidates)

    @cached_property
    def cores(self) -> tuple[np.ndarray, np.ndarray]:
        """Complex places in the image's pixels, and their probabilities, the likeliest first."""
        places, chances = self.candidates
        if len(places):
            layers = load_layers(ODDS, self.model)
            chances = expit(log_odds(self.features, np.ones((1, len(places))), layers, np))
        order = np.argsort(-chances, kind="stable")
        return self.frame.origin + self.frame.step * places[order], chances[order]

    @property
    def likely(self) -> np.ndarray:
        places, chances = self.cores
        return np.asarray(places[chances >= LEAST_PROBABILITY])

    @cached_property
    def levels(self) -> tuple[float, float]:
        """The background and the cloud's peak above it, in the frame's unit."""
        seen = self.frame.weights > 0
        envelope, values = self.envelope[seen], self.frame.values[seen]
        background = np.median(values[envelope < THIN]) if (envelope < THIN).any() else 0
        dense = envelope > 0.5 * envelope.max()
        return float(background), float(np.median((values[dense] - background) / envelope[dense]))

    @property
    def centre(self) -> tuple[float, float]:
        """The envelope's centre of mass, in the image's pixels."""
        middle = np.average(self.frame.image_places, weights=self.envelope)
        return float(middle.real), float(middle.imag)

    def details(self, unit: float) -> dict[str, Any]:
        """What docs/cold-condensates.md lists of a cloud. The frame's values are in `unit`s."""
        frame, (background, peak) = self.frame, self.levels
        cloud = frame.image_places[self.envelope > THIN]
        axes = 2 * np.sqrt(np.linalg.eigvalsh(np.cov(cloud.real, cloud.imag, bias=True)).clip(0))
        rest = (frame.values - peak * self.envelope) * (frame.weights > 0)
        finest = np.diff(np.diff(rest, 2, 0), 2, 1)[self.envelope[1:-1, 1:-1] > THIN] / 6
        details = {
            "background": background * unit,
            "peak": peak * unit,
            "noise": 1.48 * float(np.median(abs(finest))) * frame.step * unit,
            "semi_axes_pixels": axes[::-1].tolist(),
            "roughness": 1 / self.contrast(self.width),
        }
        if not len(at := (self.likely - frame.origin) / frame.step):
            return details | {"healing_pixels": None, "core_depth": None}
        left = (sample(frame.values, at) - background) / (peak * sample(self.envelope, at))
        healing = np.sqrt(max(self.width**2 - frame.blur**2, 0)) * frame.step
        return details | {
            "healing_pixels": float(healing),
            "core_depth": 1 - float(np.median(left)),
        }

    def contrast(self, width: float) -> float:
        """How many standard deviations of the cloud's own noise an empty core of this σ would be.

        The filter is a difference of Gaussians, of σ and 2.5σ, to which the core gives 0.36.
        """
        background, peak = self.levels
        weights, rest = self.frame.weights, self.frame.values - background - peak * self.envelope
        dips = local_mean(rest, weights, width) - local_mean(rest, weights, 2.5 * width)
        dense = (self.envelope > 0.6 * self.envelope.max()) & (weights > 0)
        spread = 1.48 * np.median(abs(dips[dense])) if dense.any() else np.inf
        height = np.median(self.frame.values[dense]) - background if dense.any() else 0
        return float(0.36 * max(height, 1e-9 * peak) / (spread + 1e-30))


def find_cores(whole: Frame, width: float | None = None, model: str | None = None) -> CoreMaps:
    """Look at the whole image, binned, and again at the cloud alone until its cores are resolved.

    `width` is a core's σ in the image's pixels, if it is known.
    """
    maps = _look(whole.at_most(_FIRST), width, model)
    for _ in range(3):
        frame = _next_frame(whole, maps, width) if maps.has_cloud else maps.frame
        if frame.step == maps.frame.step and frame.values.size > 0.4 * maps.frame.values.size:
            break
        maps = _look(frame, width, model)
    return maps


def _next_frame(whole: Frame, maps: CoreMaps, width: float | None) -> Frame:
    step, cloud = maps.frame.step, maps.frame.image_places[maps.envelope > THIN / 2]
    low, high = (complex(end(cloud.real), end(cloud.imag)) for end in (np.min, np.max))
    margin = 0.1 * (high - low) + 8 * step * (1 + 1j)
    frame = whole.cropped(low - margin - whole.origin, high + margin - whole.origin)
    if width is None and not (maps.candidates[1] > LEAST_PROBABILITY).any():
        step = 1  # they may be too small for this look
    elif not _NARROW <= (width := width or maps.width * step) / step <= _WIDE:
        step = max(1, int(width / 2.5))
    step = min(step, min(frame.values.shape) // (2 * STRIDE))
    return frame.binned(max(step, int(np.ceil(np.sqrt(frame.values.size) / _LARGEST))))


def _look(frame: Frame, width: float | None, model: str | None) -> CoreMaps:
    """A small frame is also seen transposed, since the mean of the two errs less."""
    # A density's mean is not negative, so such an image has an offset.
    values = frame.values - min(np.average(frame.values, weights=frame.weights + 1e-300), 0)
    image = np.where(frame.weights > 0, values / (abs(values).max() or 1), np.nan)
    image = image.astype(np.float32)
    hint, views = np.float32((width or 0) / frame.step), []
    for turns, mirror in ((0, 1), (1, -1))[: max(1, _VIEW_PIXELS // image.size)]:
        view = np.rot90(image[::mirror], turns)
        padded = np.pad(view, [(0, -side % STRIDE) for side in view.shape], constant_values=np.nan)
        maps = core_maps(network_inputs(padded[None], hint, np), load_layers(CORES, model), np)
        maps = np.rot90(maps[0, : view.shape[0], : view.shape[1]], -turns)[::mirror]
        log_density, near, log_width, envelope = np.moveaxis(maps, -1, 0)
        views.append([np.exp(log_density.clip(-40, 3)), expit(near), expit(envelope), log_width])
    density, nearby, envelope, log_width = np.mean(views, axis=0)
    weights = (density * nearby).astype(float) ** 2 + 1e-300
    typical = float(np.exp(np.average(log_width, weights=weights)))
    return CoreMaps(frame, density, nearby, envelope, typical, model)


def _decode(density: np.ndarray, nearby: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """Each peak of the density is a hole, and the sum around it counts the vortices in that hole.

    A hole that holds a vortex with the probability p, and m on average, holds m/p if it holds any.
    They lie along the peak's long axis.
    """
    smooth = gaussian_filter(density, max(0.3 * width, 0.6))
    tops = np.argwhere((smooth == maximum_filter(smooth, 3)) & (nearby > _FAINTEST))
    if not len(tops):
        return np.zeros(0, complex), np.zeros(0)
    pixels = np.argwhere(density > 1e-4 / width**2)
    distance, hole = KDTree(tops).query(pixels, distance_upper_bound=2.5 + width)
    pixels, hole = pixels[np.isfinite(distance)], hole[np.isfinite(distance)]
    z, mass = pixels @ [1j, 1], density[*pixels.T].astype(float)

    def sums(values: np.ndarray) -> np.ndarray:
        real, imaginary = (np.bincount(hole, v, len(tops)) for v in (values.real, values.imag))
        return np.asarray(real + 1j * imaginary)

    total = sums(mass).real + 1e-30
    middle = sums(mass * z) / total
    axis = np.sqrt(sums(mass * (z - middle[hole]) ** 2) / total)
    any_at_all = np.minimum(nearby[*tops.T], 2 * total)
    # Most holes hold one, so the sure ones tell what one weighs in this image.
    one = np.median([1, 1, *total[any_at_all > 0.9]])
    second = np.minimum(total / one / np.maximum(any_at_all, 0.5) - 1, 1) * any_at_all
    pair = (second > 0.5 * any_at_all) & (abs(axis) > 0.25 * width)
    places = np.concatenate([middle + pair * axis, (middle - axis)[pair]])
    return places, np.concatenate([any_at_all, second[pair]])
