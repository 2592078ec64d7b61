"""Preparing an image for the networks, and refusing one that they cannot be trusted with."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from bec_ray.imaging.camera import Camera
from bec_ray.phase.networks.cloud import exact_cloud, likeness, scale
from bec_ray.phase.networks.interpolation import find_minima
from bec_ray.phase.networks.model import Model
from bec_ray.phase.networks.restoration import fill, noise_within, restore_density
from bec_ray.phase.networks.sight import Sight, frame
from bec_ray.phase.observation import Cloud, Observation, UnexplainedError

_COARSEST_PIXEL_X0 = 0.19  # beyond this, the ripples of a thermal cloud alias
_LEAST_FRAME = 1.6  # cloud radii from the centre to each edge
_BEARABLE = 1e-4  # an error of the density that even networks trained without any can bear
_FARTHEST = np.array([0.08, 0.25, 0.1])  # from a cloud of training, in each entry of `likeness`
_WORST_FILL = 0.01  # a missing pixel that cannot be filled this well is a hole
_LEAST_SEEN = 0.7  # the share of the cloud that holes must leave in one piece


@dataclass(frozen=True)
class Subject:
    """A cloud that the networks know.

    Attributes:
        density: restored, in the networks' unit, on the image's pixels.
        unseen: the pixels of the image that are in a hole, or cut off by one.
    """

    cloud: Cloud
    density: np.ndarray
    unseen: np.ndarray
    sight: Sight


def look(seen: Observation, model: Model) -> Subject:
    """Find, restore and frame the cloud, or refuse one that is unlike those of training."""
    try:
        return _look(seen, model)
    except UnexplainedError:
        # Lab units imply binned pixels, but a clean simulated image shows that it holds points.
        if seen.camera.binned:
            with suppress(UnexplainedError):
                return _look(replace(seen, camera=replace(seen.camera, binned=False)), model)
        raise


def _look(seen: Observation, model: Model) -> Subject:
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
    sight = frame(density, error + fill_error, unseen, camera.pixel_x0, cloud, model)
    _check_likeness(sight, camera, cloud, model)
    _check_dips(sight)
    return Subject(cloud, density, unseen, sight)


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


def _check_likeness(sight: Sight, camera: Camera, cloud: Cloud, model: Model) -> None:
    trained, error = model.header["config"], sight.error
    rho_0 = max(sight.window["density"][sight.window["potential"] < 1.5**2 / 2].mean(), 1e-9)
    noise = cloud.noise * scale(cloud) / sight.spacing / rho_0  # per pixel of the window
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
    kind = likeness(sight.window["density"], cloud.radius)
    if not (abs(np.array(model.header["clouds"]) - kind) <= _FARTHEST + error).all(axis=1).any():
        raise UnexplainedError(
            "The cloud's ripples are unlike those of any thermal cloud of its size that the "
            "networks learnt from. It may be cold or blurred, or the pixel size may be wrong."
        )


def _check_dips(sight: Sight) -> None:
    """Most deep dips of a thermal cloud are vortices, and reach zero.

    A blur too slight to change the ripples, or an uneven background, fills them. The networks
    would then find no vortex, and be sure of it.
    """
    density, smooth = sight.density, ndimage.gaussian_filter(sight.density, 5)
    dips = (density == ndimage.minimum_filter(density, 3)) & (density < 0.2 * smooth) & sight.mask
    row, column = np.nonzero(dips)
    least = find_minima(sight.window["density"], row, column, reach=2.0)[2]
    floor = np.quantile(least, 0.15) if len(least) >= 5 else 0.0
    if floor < -0.01 - 3 * sight.error:
        raise UnexplainedError(
            "The cloud's dips fall below the background, as no density can. The blur given may be "
            "too wide, or the background uneven."
        )
    if floor > (_BEARABLE + sight.error) / 2:
        raise UnexplainedError(
            "The cloud's dips do not reach the background, as a vortex must. Give the blur if "
            "there is one, or flatten an uneven background."
        )
