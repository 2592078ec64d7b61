"""A smooth, oval cloud with its cores, as the charges need it, or why the image is not one."""

from dataclasses import dataclass

import numpy as np

from bec_ray.phase.flow.cores import Cores
from bec_ray.phase.flow.finder import THIN, CoreMaps
from bec_ray.phase.flow.frame import Frame, local_mean
from bec_ray.phase.flow.outline import Outline, fit_outline, without_background
from bec_ray.phase.flow.zeros import find_zeros

_LARGEST = 256  # pixels along the side of a working frame
_CORE_PIXELS = 2.0  # a frame is binned while a core keeps this width
_SMALLEST = 6  # pixels along a cloud's short semi-axis
_STILL = 0.06  # the roughness below which the model of the cores places them best
_FEW_GREYS = 1024
_MOST_LUMPS = 0.22  # the RMS misfit of the outline, as a share of its peak


class NotACloudError(Exception):
    """The image is no smooth cloud with resolved cores. The message says why."""


@dataclass(frozen=True, eq=False)
class Cloud:
    """`background` is the level under the cloud's centre, in the image's unit."""

    background: float
    cores: Cores

    @property
    def places(self) -> np.ndarray:
        """The cores in the image's pixels."""
        return self.cores.frame.origin + self.cores.frame.step * self.cores.places


def fit_cloud(whole: Frame, found_cores: CoreMaps) -> Cloud:
    """The model of a cloud with the finder's likely cores, or with its exact zeros if they show."""
    whole = whole.at_most(4 * _LARGEST)
    if min(whole.values.shape) < 2 * _SMALLEST or not (found := fit_outline(whole)):
        raise NotACloudError("The image shows no cloud.")
    outline = found[0]
    _check_outline(whole, outline)
    whole, background = without_background(_around(whole, outline, 1.9), *found)
    whole = _around(whole, outline, 1.25)
    outline = (fit_outline(whole, outline) or found)[0]
    _check_outline(whole, outline)
    if lumpiness(whole, outline) > _MOST_LUMPS:
        raise NotACloudError("The image is not one smooth, oval cloud.")
    width = found_cores.width * found_cores.frame.step / whole.step
    frame = whole.binned(max(int(width / _CORE_PIXELS), whole.at_most(_LARGEST).step // whole.step))
    healing = np.sqrt(max(width**2 - whole.blur**2, width**2 / 6)) * whole.step / frame.step
    cores = Cores(frame, outline, healing)
    places = (found_cores.likely - frame.origin) / frame.step
    zeros = find_zeros(cores, THIN)
    if len(np.unique(found_cores.frame.values)) < _FEW_GREYS:
        # Rounding makes zeros of its own, where nothing looks like a core.
        possible = (found_cores.cores[0] - frame.origin) / frame.step
        apart = abs(zeros[:, None] - possible).min(axis=1, initial=np.inf)
        zeros = zeros[apart < 2.5 * width * whole.step / frame.step]
    # A blur that was not stated leaves zeros only in the largest holes.
    cores.sharp = len(zeros) > len(places) / 2
    cores.places = zeros if cores.sharp else places
    for _ in range(2):
        cores.update()
        cores.refit_outline()
        cores.refine(2, places=False)
        cores.measure_noise()
    if not cores.sharp and cores.roughness < _STILL:
        cores.refine(2)
    return Cloud(background, cores)


def lumpiness(frame: Frame, outline: Outline) -> float:
    """The RMS misfit of an outline, smoothed over a tenth of its radius, as a share of its peak."""
    frame = frame.at_most(64)
    misfit = frame.values - outline.density(frame.image_places)
    misfit = local_mean(misfit, frame.weights, outline.radius / frame.step / 10)
    return float(np.sqrt(np.mean(misfit**2)) / outline.peak)


def _around(frame: Frame, outline: Outline, radii: float) -> Frame:
    centre, reach = (outline.centre - frame.origin) / frame.step, radii * outline.reach / frame.step
    return frame.cropped(centre - reach, centre + reach)


def _check_outline(frame: Frame, outline: Outline) -> None:
    long, short = (length / frame.step for length in outline.semi_axes)
    if short < _SMALLEST or long > 4 * short or frame.blur > short / 4:
        raise NotACloudError("The cloud is too small or too narrow for its cores to be resolved.")
    coarse = frame.at_most(128)
    inside = (abs(outline.scaled(coarse.image_places)) < 1) & (coarse.weights > 0)
    if inside.sum() * coarse.step**2 < 0.6 * np.pi * long * short * frame.step**2:
        raise NotACloudError("The image shows no whole cloud: too much is cut off or masked.")
