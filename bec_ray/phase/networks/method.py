"""`method="networks"`: from an image to a reconstruction."""

from pathlib import Path
from typing import get_args

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.imaging.camera import Camera
from bec_ray.phase.benchmark import PIXEL_X0
from bec_ray.phase.networks.cloud import Cloud, find_cloud, likeness
from bec_ray.phase.networks.config import Colouring
from bec_ray.phase.networks.flow import current, integrate
from bec_ray.phase.networks.model import Model, load_model
from bec_ray.phase.networks.sight import Sight, frame
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.vortices import in_cloud

METHOD = "networks"
_COARSEST_PIXEL_X0 = 0.19  # beyond this, the ripples of a thermal cloud alias
_LEAST_FRAME = 1.6  # cloud radii from the centre to each edge
_CLEAN = 1e-5  # noise, as a share of ρ₀, that even networks trained without any can bear
_FARTHEST = 0.2  # from every cloud of the training set, in any entry of `likeness`


class Unfamiliar(Exception):
    """An image unlike any that the networks learnt from. The message says how."""


def apply_networks(
    image: np.ndarray,
    camera: Camera,
    *,
    model: str | Path | None = None,
    colouring: str | None = None,
    seed: int = 0,
) -> Reconstruction:
    """Reconstruct with the weights in `model`, by default those of the package.

    `colouring` is "products" or the paper's "watershed"; by default, the best that the model has.
    """
    networks = load_model(model)
    route = choose_colouring(networks, colouring)
    try:
        cloud, sight = look(image, camera, networks)
    except Unfamiliar as reason:
        return Reconstruction.undetermined(image, str(reason), METHOD, camera.pixel_x0)
    maps = networks.predict(sight.window)
    steps, vortices = sight.decode(maps, networks.thresholds, route, seed)

    amplitude = np.sqrt(sight.density.clip(1e-12)) * sight.mask
    within = (
        _distances(image.shape, cloud) * camera.pixel_x0
        <= networks.architecture.reach * cloud.radius
    )
    density = (image - cloud.background).clip(0)
    phase = np.angle(sight.to_image(integrate(steps, amplitude), image.shape))
    flow = sight.to_image(current(steps, amplitude), image.shape) / PIXEL_X0
    return Reconstruction(
        image=image,
        psi=within * np.sqrt(density) * np.exp(1j * phase),
        phase_gradient=within * flow / ((density + cloud.noise) * cloud.scale + 1e-9),
        vortices=in_cloud(vortices, density, camera.pixel_x0),
        verdict="estimated",
        reason="Predicted by networks trained on simulated thermal clouds; no residual proves it.",
        method=METHOD,
        pixel_x0=camera.pixel_x0,
        centre=cloud.centre,
        details={"background": cloud.background, "radius_x0": cloud.radius, "colouring": route},
    )


def choose_colouring(model: Model, colouring: str | None) -> Colouring:
    has_products = model.architecture.family == "compact"
    if colouring not in (None, *get_args(Colouring)):
        raise InputError(f'colouring must be "products" or "watershed", got {colouring!r}.')
    if colouring == "products" and not has_products:
        raise InputError('The paper\'s networks predict no products. Use colouring="watershed".')
    return "products" if has_products and colouring != "watershed" else "watershed"


def look(image: np.ndarray, camera: Camera, model: Model) -> tuple[Cloud, Sight]:
    """Find and frame the cloud, or raise `Unfamiliar`."""
    if camera.psf_x0:
        raise Unfamiliar("The networks learnt from images without blur.")
    if camera.pixel_x0 > _COARSEST_PIXEL_X0:
        raise Unfamiliar(
            f"Pixels of {camera.pixel_x0:.3g} oscillator lengths are too coarse for the networks, "
            f"which need {_COARSEST_PIXEL_X0} or less."
        )
    if not np.isfinite(image).all():
        raise Unfamiliar("The networks need a value at every pixel, and some are missing.")
    cloud = find_cloud(image, camera.pixel_x0)
    if cloud is None:
        raise Unfamiliar("No cloud stands out from the background.")
    to_edges = [*cloud.centre, *(np.array(image.shape[::-1]) - 1 - cloud.centre)]
    if min(to_edges) * camera.pixel_x0 < _LEAST_FRAME * cloud.radius:
        raise Unfamiliar("The image does not show one whole cloud on a uniform background.")
    known = np.array(model.header["clouds"])
    radii = np.exp([known[:, 0].min() - _FARTHEST, known[:, 0].max() + _FARTHEST])
    if not radii[0] <= cloud.radius <= radii[1]:
        raise Unfamiliar(
            f"The cloud's radius is {cloud.radius:.3g} oscillator lengths, and the networks know "
            f"{radii[0]:.2g} to {radii[1]:.2g}. Check the pixel size."
        )
    sight = frame(image, camera.pixel_x0, cloud, model)
    rho_0 = sight.window["density"][sight.window["potential"] < 1.5**2 / 2].mean()
    noise = cloud.noise * cloud.scale / sight.spacing / max(rho_0, 1e-9)  # per pixel of the window
    if noise > 1.2 * (limit := max(model.header["config"]["noise"], _CLEAN)):
        raise Unfamiliar(
            f"The noise is {noise:.2g} of the central density; the networks know up to {limit:g}."
        )
    distances = abs(known - likeness(sight.window["density"], cloud.radius)).max(axis=1)
    if distances.min() > _FARTHEST:
        raise Unfamiliar(
            "The cloud's ripples are unlike those of any thermal cloud of its size that the "
            "networks learnt from. It may be cold or blurred, or the pixel size may be wrong."
        )
    return cloud, sight


def _distances(shape: tuple[int, ...], cloud: Cloud) -> np.ndarray:
    return np.hypot(
        np.arange(shape[1]) - cloud.centre[0], np.arange(shape[0])[:, None] - cloud.centre[1]
    )
