"""`method="networks"`: from an image to a reconstruction."""

from pathlib import Path
from typing import get_args

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.imaging.camera import Camera
from bec_ray.phase.benchmark import PIXEL_X0
from bec_ray.phase.networks.config import Colouring
from bec_ray.phase.networks.flow import current, integrate
from bec_ray.phase.networks.inspection import Unfamiliar, look
from bec_ray.phase.networks.model import Model, load_model
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.vortices import in_cloud

METHOD = "networks"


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
        subject = look(image, camera, networks)
    except Unfamiliar as reason:
        return Reconstruction.undetermined(image, str(reason), METHOD, camera.pixel_x0)
    cloud, sight, density = subject.cloud, subject.sight, subject.density.clip(0)
    maps = networks.predict(sight.window)
    steps, vortices = sight.decode(maps, networks.thresholds, route, seed)
    vortices = in_cloud(vortices, density, camera.pixel_x0)

    amplitude = np.sqrt(sight.density.clip(1e-12)) * sight.mask
    reach = networks.architecture.reach * cloud.radius / camera.pixel_x0
    known = np.where(subject.unseen, np.nan, 1)
    known[cloud.distances(image.shape) > reach] = 0
    phase = np.angle(sight.to_image(integrate(steps, amplitude), image.shape))
    flow = sight.to_image(current(steps, amplitude), image.shape) / PIXEL_X0
    return Reconstruction(
        image=image,
        psi=known * np.sqrt(density / cloud.scale) * np.exp(1j * phase),
        phase_gradient=known * flow / (density + sight.window["error"] + 1e-9),
        vortices=vortices,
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
