"""What a lab's own shots show without any label: the cloud's outline, and the camera's noise."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy import fft
from scipy.ndimage import binary_dilation, label

from bec_ray.core.errors import InputError
from bec_ray.core.experiment import Experiment
from bec_ray.evaluation.config import SimulatedConfig
from bec_ray.evaluation.flights import first_look
from bec_ray.files.sources import find_sources, read_source
from bec_ray.imaging.lab import Lab
from bec_ray.phase.flow.finder import find_cores
from bec_ray.phase.flow.frame import Frame, local_mean, sample, smooth
from bec_ray.phase.observation import UnexplainedError
from bec_ray.phase.region import find_region
from bec_ray.scenes.lab import Background, Outline, SimulatedLab, seeded

_MOST = 48  # shots that are read


@dataclass(frozen=True, eq=False)
class RealShots:
    """`images` are cropped to their cloud, and scaled so that they hold the lab's atoms on average.

    They are in atoms per µm². `notes` say which files were not used.
    """

    images: np.ndarray
    experiment: Experiment
    notes: list[str]

    @classmethod
    def read(cls, folder: Path, lab: Lab) -> Self:
        found, experiment = find_sources([folder.absolute()], lab), lab.experiment
        images, notes = [], list(found.notes)
        for source in found.sources[:: -(-len(found.sources) // _MOST) or 1]:
            try:
                images.append(read_source(source, lab).image)
            except InputError as error:
                notes.append(f"Passed over a shot: {error}")
        if not images:
            raise InputError(f"{folder} holds no shot that can be read. {' '.join(notes[-1:])}")
        ((shape, count),) = Counter(image.shape for image in images).most_common(1)
        if count < len(images):
            notes.append(f"Passed over {len(images) - count} shots of another size than {shape}.")
        whole = np.ma.masked_invalid([image for image in images if image.shape == shape])
        window = find_region(whole.mean(axis=0).filled(np.nan), None, lab.roi).window
        stack = np.ma.array(whole[:, *window], dtype=float)
        mean = stack.mean(axis=0).filled(np.nan)
        if min(mean.shape) < 16 or (empty := _empty(mean)).mean() < 0.1:
            raise InputError(
                f"The shots in {folder} must show one cloud, with some empty background around it."
            )
        stack -= np.median(mean[empty])
        atoms = stack.mean(axis=0).sum() * (experiment.optics.pixel_um or 0) ** 2
        if not atoms > 0:
            raise InputError(f"The shots in {folder} show no cloud.")
        return cls((stack * (experiment.gas.atoms / atoms)).filled(np.nan), experiment, notes)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.images.astype(np.float32).tobytes()).hexdigest()[:12]

    def imitated(self, config: SimulatedConfig) -> SimulatedLab:
        """The lab with these shots' noise and, if its trap is a box, with their outline."""
        if config.trap_hz or config.ring_um:  # a flight fills a ring's hole, and hides its size
            return config.simulated(background=self.background())
        outline, background = self.outline(), self.background()
        for _ in range(2):  # the networks misjudge an unusual outline's size, which the shots show
            lab = config.simulated(outline=outline, upright=True, background=background)
            with seeded(config.seed):
                simulated = [lab.shot(gas).image for gas in lab.gases()]
            factor = np.clip((_area(self.images) / _area(simulated)) ** 0.5, 0.8, 1.25)
            outline = replace(outline, step=outline.step * float(factor))
        return config.simulated(outline=outline, upright=True, background=background)

    def background(self) -> Background:
        """The spectrum beside the cloud, where fringes are peaks, and the excess within it."""
        mean = self._mean
        frame, empty = Frame.whole(mean), _empty(mean)
        rest = self.images - local_mean(frame.values, frame.weights, 3)
        taper = smooth(empty * 1.0, 1.5)
        taper = empty * (taper / taper.max()) ** 4  # a sharp edge would smear the peaks
        shape = len(mean), mean.shape[1] + mean.shape[1] % 2
        power = (abs(fft.rfft2(np.nan_to_num(rest) * taper, shape)) ** 2).mean(axis=0)
        finest = (np.diff(np.diff(self.images, 2, 1), 2, 2) / 6) ** 2
        inside, outside = (
            np.nanmean(finest[:, part[1:-1, 1:-1]]) for part in (_level(mean) > 0.7, empty)
        )
        # The correlation over that of the taper is free of the cloud's hole in the background.
        pairs = fft.irfft2(abs(fft.rfft2(taper, shape)) ** 2)
        power = fft.rfft2(fft.irfft2(power) / pairs.clip(0.1 * pairs.max())).real
        kept = power.clip(0) * (power.sum() / power.clip(1e-300).sum())
        gains = np.sqrt(kept).astype(np.float32)
        return Background(gains, float(max(inside - outside, 0) ** 0.5))

    def outline(self) -> Outline:
        """Where the shipped networks see a sixth of the full density at release."""
        try:
            density = self._released(self._mean)
        except UnexplainedError as error:
            raise InputError(f"The shots give no outline. {error}") from None
        pieces, count = label(density > 1 / 6)
        if not count:
            raise InputError("The shots show no cold cloud, and so no outline.")
        largest = np.bincount(pieces[pieces > 0]).argmax()
        return Outline.around(pieces == largest, self.experiment.optics.pixel_um or 0)

    @property
    def _mean(self) -> np.ndarray:
        """In which fringes and vortices have faded."""
        return np.asarray(np.ma.masked_invalid(self.images).mean(axis=0).filled(np.nan))

    def _released(self, image: np.ndarray) -> np.ndarray:
        frame, given = Frame.whole(image), self.experiment
        if not given.flight.tof_ms:
            cores = find_cores(frame)
            return sample(cores.envelope, (frame.places - cores.frame.origin) / cores.frame.step)
        pixel = given.optics.pixel_um or 0
        maps = first_look(image, pixel, given.flight.tof_ms * given.gas.um2_per_ms, views=2)
        return sample(maps.amplitude**2, maps.pixels(pixel * frame.places))


def _area(images: Iterable[np.ndarray]) -> float:
    """The clouds' mean number of pixels."""
    return float(np.mean([(_level(image) > 0.35).sum() for image in images]))


def _level(image: np.ndarray) -> np.ndarray:
    """The smoothed image, from 0 at its floor to 1 at its peak."""
    frame = Frame.whole(image)
    wide = local_mean(frame.values, frame.weights, 3)
    floor = np.quantile(wide, 0.1)
    return np.asarray((wide - floor) / (wide.max() - floor + 1e-300))


def _empty(image: np.ndarray) -> np.ndarray:
    return np.asarray(np.isfinite(image) & ~binary_dilation(_level(image) > 0.25, iterations=5))
