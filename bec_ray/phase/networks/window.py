"""One image as the networks see it, unless they cannot be trusted with it, and what follows."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import ndimage

from bec_ray.core.vortices import vortex_table
from bec_ray.imaging.camera import Camera
from bec_ray.phase.networks.colouring import colour_borders, colour_products
from bec_ray.phase.networks.config import Colouring, Thresholds
from bec_ray.phase.networks.cores import (
    charges_by_circulation,
    charges_by_vorticity,
    find_cores,
    find_minima,
    verify_cores,
)
from bec_ray.phase.networks.flow import current
from bec_ray.phase.networks.labels import MARGIN, inner
from bec_ray.phase.networks.model import Model
from bec_ray.phase.networks.restoration import (
    descriptors,
    exact_cloud,
    fill,
    noise_within,
    potential,
    resample,
    restore_density,
    scale,
)
from bec_ray.phase.observation import Cloud, Observation, UnexplainedError
from bec_ray.scenes.thermal import PIXEL_X0
from bec_ray.training.task import Arrays

_CONTEXT = 3  # pixels between the mask and the window's edge
_COARSEST_PIXEL_X0 = 0.19  # beyond this, the ripples of a thermal cloud alias
_LEAST_FRAME = 1.6  # cloud radii from the centre to each edge
_BEARABLE = 1e-4  # an error of the density that even networks trained without any can bear
_FARTHEST = np.array([0.08, 0.25, 0.1])  # from a cloud of training, in each entry of `descriptors`
_WORST_FILL = 0.01  # a missing pixel that cannot be filled this well is a hole
_LEAST_SEEN = 0.7  # the share of the cloud that holes must leave in one piece


@dataclass(frozen=True)
class Window:
    """A square window on the networks' grid, around the cloud of an image.

    Attributes:
        inputs: the networks' input, as `nets` describes it.
        mask: where the networks have learnt to answer, and the cloud is seen.
        origin: the image's (column, row) at the window's first pixel within the margin.
        spacing: the image's pixels in one of the window's.
    """

    inputs: Arrays
    mask: np.ndarray
    origin: tuple[int, int]
    spacing: float

    @property
    def density(self) -> np.ndarray:
        return inner(self.inputs["density"])

    @property
    def error(self) -> float:
        return float(self.inputs["error"])

    @property
    def amplitude(self) -> np.ndarray:
        """√ρ within the mask, where it is never 0."""
        return np.sqrt(self.density.clip(self.error / 2 + 1e-12)) * self.mask

    def within(self, radii: float) -> np.ndarray:
        """The part of the mask within so many of the cloud's radii from its centre."""
        limit = (radii * self.inputs["radius"]) ** 2 / 2
        return self.mask & (inner(self.inputs["potential"]) <= limit)

    def from_image(self, values: np.ndarray) -> np.ndarray:
        """A smooth function on the image's pixels, at those of the window."""
        return resample(values, self.origin, self.spacing, self.mask.shape)

    def to_image(self, maps: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Smooth maps (..., size, size), at the pixels of the image."""
        start = -self.origin[0] / self.spacing, -self.origin[1] / self.spacing
        return resample(maps, start, 1 / self.spacing, shape)

    def decode(
        self, maps: Arrays, thresholds: Thresholds, colouring: Colouring, seed: int
    ) -> tuple[np.ndarray, pa.Table]:
        """The signed phase steps on the window, and the vortices in the image's pixels.

        "watershed" follows the paper throughout, in finding and signing the cores as well.
        """
        probability, density = maps["vortex"][0] * self.mask, self.inputs["density"]
        if colouring == "products":
            steps = maps["magnitude"] * colour_products(maps["product"], self.mask)
            x, y, confidence = verify_cores(probability, thresholds.vortex, density, self.error)
            charge = charges_by_vorticity(x, y, current(steps, self.amplitude))
        else:
            rng = np.random.default_rng(seed)
            steps = maps["magnitude"] * colour_borders(
                maps["border"], maps["magnitude"], self.mask, thresholds.border, rng
            )
            x, y, confidence = find_cores(probability, thresholds.vortex, density)
            charge = charges_by_circulation(x, y, steps)
        return steps, self.vortices(x, y, charge, confidence)

    def vortices(
        self, x: np.ndarray, y: np.ndarray, charge: np.ndarray, confidence: np.ndarray
    ) -> pa.Table:
        """Vortices on the window, in the image's pixels."""
        left, top = self.origin
        return vortex_table(left + self.spacing * x, top + self.spacing * y, charge, confidence)


def cut_window(
    density: np.ndarray,
    error: float,
    unseen: np.ndarray,
    pixel_x0: float,
    cloud: Cloud,
    model: Model,
) -> Window:
    """Resample a restored density. An image that already has the networks' pixels is only cut."""
    reach, stride = model.architecture.reach * cloud.radius, model.architecture.stride
    size = stride * math.ceil(2 * (reach / PIXEL_X0 + _CONTEXT) / stride)
    size = max(size, model.header["config"]["window"])
    spacing = PIXEL_X0 / pixel_x0
    left, top = (round(at - spacing * (size - 1) / 2) for at in cloud.centre)
    side, start = size + 2 * MARGIN, (left - spacing * MARGIN, top - spacing * MARGIN)
    x, y = (cloud.centre[0] - left) / spacing, (cloud.centre[1] - top) / spacing
    inputs = {
        "density": resample(density, start, spacing, (side, side)),
        "error": np.array(error),
        "potential": potential(side, (x + MARGIN, y + MARGIN)),
        "background": np.array(cloud.background * scale(cloud)),
        "radius": np.array(cloud.radius),
    }
    mask = inner(inputs["potential"]) <= reach**2 / 2
    if unseen.any():
        mask &= resample(unseen.astype(float), (left, top), spacing, mask.shape) < 0.5
    return Window(inputs, mask, (left, top), spacing)


@dataclass(frozen=True)
class Prepared:
    """A cloud that the networks know.

    Attributes:
        density: restored, in the networks' unit, on the image's pixels.
        unseen: the pixels of the image that are in a hole, or cut off by one.
    """

    cloud: Cloud
    density: np.ndarray
    unseen: np.ndarray
    window: Window


def prepare(seen: Observation, model: Model) -> Prepared:
    """Find, restore and frame the cloud, or refuse one that is unlike those of training."""
    try:
        return _prepare(seen, model)
    except UnexplainedError:
        # Lab units imply binned pixels, but a clean simulated image shows that it holds points.
        if seen.camera.binned:
            with suppress(UnexplainedError):
                return _prepare(replace(seen, camera=replace(seen.camera, binned=False)), model)
        raise


def _prepare(seen: Observation, model: Model) -> Prepared:
    image, camera, unseen, fill_error = seen.image, seen.camera, seen.missing, 0.0
    cloud = _whole_cloud(seen, model)
    if seen.weights is not None:
        image, errors = fill(seen, cloud)
        if ((seen.weights > 0) & (seen.weights < seen.weights.max())).any():
            cloud = exact_cloud(Observation(image, camera))  # without the worse pixels' noise
        unseen = _unseen(errors, cloud, camera.pixel_x0)
        fill_error = float(np.sqrt(np.mean(errors[~unseen] ** 2)))
    cloud = replace(cloud, noise=max(cloud.noise, noise_within(image, camera.pixel_x0, cloud)))
    density, error = restore_density(image, camera, cloud)
    window = cut_window(density, error + fill_error, unseen, camera.pixel_x0, cloud, model)
    _check_kind(window, camera, cloud, model)
    _check_dips(window)
    return Prepared(cloud, density, unseen, window)


def _whole_cloud(seen: Observation, model: Model) -> Cloud:
    image, camera = seen.image, seen.camera
    if camera.pixel_x0 > _COARSEST_PIXEL_X0:
        raise UnexplainedError(
            f"Pixels of {camera.pixel_x0:.3g} oscillator lengths are too coarse for the networks, "
            f"which need {_COARSEST_PIXEL_X0} or less."
        )
    cloud = exact_cloud(seen)
    to_edges = [*cloud.centre, *(np.array(image.shape[::-1]) - 1 - cloud.centre)]
    if min(to_edges) * camera.pixel_x0 < _LEAST_FRAME * cloud.radius:
        raise UnexplainedError("The image does not show one whole cloud on a uniform background.")
    known = np.array(model.header["clouds"])[:, 0]
    least, most = np.exp([known.min() - 0.2, known.max() + 0.2])
    if not least <= cloud.radius <= most:
        raise UnexplainedError(
            f"The cloud's radius is {cloud.radius:.3g} oscillator lengths, and the networks know "
            f"{least:.2g} to {most:.2g}. Check the pixel size."
        )
    return cloud


def _unseen(errors: np.ndarray, cloud: Cloud, pixel_x0: float) -> np.ndarray:
    """Holes with a rim, and what they cut off: nothing would tie its signs to the rest."""
    holes = errors > _WORST_FILL + cloud.noise * scale(cloud)
    if not holes.any():
        return holes
    radii = cloud.distances(errors.shape) * pixel_x0 / cloud.radius
    rimmed = ndimage.distance_transform_edt(~holes) * pixel_x0 < 0.2
    pieces = ndimage.label(~rimmed & (radii < 2))[0]
    areas = np.bincount(pieces[radii < 1.3], minlength=2)
    largest = 1 + int(areas[1:].argmax())
    if areas[largest] < _LEAST_SEEN * areas.sum():
        raise UnexplainedError(
            f"Missing pixels leave only {areas[largest] / areas.sum():.0%} of the cloud in one "
            f"piece, and the networks need {_LEAST_SEEN:.0%}."
        )
    return rimmed | ((pieces != largest) & (radii < 2))


def _check_kind(window: Window, camera: Camera, cloud: Cloud, model: Model) -> None:
    trained, error = model.header["config"], window.error
    rho_0 = max(window.inputs["density"][window.inputs["potential"] < 1.5**2 / 2].mean(), 1e-9)
    noise = cloud.noise * scale(cloud) / window.spacing / rho_0  # per pixel of the window
    # One image's ρ₀ is its ensemble's only to a third or so.
    if error > _BEARABLE and noise > 1.5 * trained["noise"]:
        raise UnexplainedError(
            f"The noise is {noise:.2g} of the central density, and these networks know up to "
            f"{trained['noise']:g}."
        )
    if error > _BEARABLE and camera.psf_x0 > trained["psf_x0"]:
        raise UnexplainedError(
            f"The blur is {camera.psf_x0:.2g} oscillator lengths, and these networks know up to "
            f"{trained['psf_x0']:g}."
        )
    kind = descriptors(window.inputs["density"], cloud.radius)
    if not (abs(np.array(model.header["clouds"]) - kind) <= _FARTHEST + error).all(axis=1).any():
        raise UnexplainedError(
            "The cloud's ripples are unlike those of any thermal cloud of its size that the "
            "networks learnt from. It may be cold or blurred, or the pixel size may be wrong."
        )


def _check_dips(window: Window) -> None:
    """Most deep dips of a thermal cloud are vortices, and reach zero.

    A blur too slight to change the ripples, or an uneven background, fills them. The networks
    would then find no vortex, and be sure of it.
    """
    density, smooth = window.density, ndimage.gaussian_filter(window.density, 5)
    dips = (density == ndimage.minimum_filter(density, 3)) & (density < 0.2 * smooth) & window.mask
    row, column = np.nonzero(dips)
    least = find_minima(window.inputs["density"], row, column, reach=2.0)[2]
    floor = np.quantile(least, 0.15) if len(least) >= 5 else 0.0
    if floor < -0.01 - 3 * window.error:
        raise UnexplainedError(
            "The cloud's dips fall below the background, as no density can. The blur given may be "
            "too wide, or the background uneven."
        )
    if floor > (_BEARABLE + window.error) / 2:
        raise UnexplainedError(
            "The cloud's dips do not reach the background, as a vortex must. Give the blur if "
            "there is one, or flatten an uneven background."
        )
