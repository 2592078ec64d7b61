"""From an image to a smooth cloud with cores, or to the reason why it is not one."""

from dataclasses import dataclass

import numpy as np

from bec_ray.phase.flow.cores import Cores
from bec_ray.phase.flow.detection import find_cores, guess_healing
from bec_ray.phase.flow.frame import Frame, local_mean
from bec_ray.phase.flow.outline import Outline, fit_outline, without_background

_LARGEST = 256  # pixels along the side of a working frame
_CORE_PIXELS = 2.0  # a frame is binned while a core keeps this width
_SMALLEST = 6  # pixels along a cloud's short semi-axis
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


def fit_cloud(whole: Frame, pixel_x0: float | None = None) -> Cloud:
    """`pixel_x0` is given for a cloud in its trap, whose radius R suggests ξ ≈ √2/R."""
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
    frame = whole.at_most(_LARGEST)
    expected = pixel_x0 and 1.6 / (outline.radius * pixel_x0**2 * frame.step)
    healing = frame.step * guess_healing(frame, outline, expected)
    width = np.hypot(healing / whole.step, whole.blur)
    frame = whole.binned(max(int(width / _CORE_PIXELS), frame.step // whole.step))
    return Cloud(
        background, find_cores(frame, outline, healing / frame.step, trapped=bool(pixel_x0))
    )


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
