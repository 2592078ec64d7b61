"""`method="networks"`: from an image to a reconstruction."""

from dataclasses import replace

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.core.vortices import in_cloud, places_of, vortex_table
from bec_ray.phase.methods import Method
from bec_ray.phase.networks.config import Colouring, NetworksCalibration
from bec_ray.phase.networks.flow import current, integrate
from bec_ray.phase.networks.model import Model, load_model
from bec_ray.phase.networks.restoration import scale
from bec_ray.phase.networks.window import Window, prepare
from bec_ray.phase.result import Reconstruction
from bec_ray.scenes.thermal import PIXEL_X0

_PREDICTED = "Predicted by networks trained on simulated thermal clouds; no residual proves it."
_UNSIGNED = (
    "The networks cannot tell the flow's direction through this noise or blur. The vortices listed "
    "are likely places only."
)


class Networks(Method):
    """A thermal cloud's flow and vortices, by the weights in `model` or those of the package.

    `colouring` is "products" or the paper's "watershed"; by default, the best that the model has.
    Missing pixels are filled where their neighbours fix them, and left NaN elsewhere.
    """

    name = "networks"

    def solve(self) -> Reconstruction:
        networks, camera = load_model(self.model), self.observation.camera
        route, shape = choose_colouring(networks, self.colouring), self.observation.image.shape
        prepared = prepare(self.observation, networks)
        cloud, window, density = prepared.cloud, prepared.window, prepared.density.clip(0)
        maps = networks.predict(window.inputs)
        steps, vortices = window.decode(maps, networks.thresholds, route, self.seed)
        details = {
            "background": cloud.background,
            "radius_x0": cloud.radius,
            "density_error": window.error / scale(cloud),
            "colouring": route,
        }
        found = replace(
            self.undetermined(_UNSIGNED),
            vortices=vortices.filter(in_cloud(places_of(vortices), density, camera.pixel_x0)),
            centre=cloud.centre,
            details=details,
        )
        if "product" in maps:
            details["sign_certainty"] = certainty = sign_certainty(maps["product"], window)
            if certainty < NetworksCalibration.shipped().least_certainty:
                x, y, confidence = (found.vortices[name] for name in ("x", "y", "confidence"))
                return replace(found, vortices=vortex_table(x, y, np.zeros(len(x)), confidence))

        known = np.where(prepared.unseen, np.nan, 1)
        reach = networks.architecture.reach * cloud.radius / camera.pixel_x0
        known[cloud.distances(shape) > reach] = 0
        phase = np.angle(window.to_image(integrate(steps, window.amplitude), shape))
        flow = window.to_image(current(steps, window.amplitude), shape) / PIXEL_X0
        return replace(
            found,
            psi=known * np.sqrt(density / scale(cloud)) * np.exp(1j * phase),
            phase_gradient=known * flow / (density + window.error + 1e-9),
            verdict="estimated",
            reason=_PREDICTED,
        )


def choose_colouring(model: Model, colouring: str | None) -> Colouring:
    has_products = model.architecture.family == "compact"
    if colouring == "products" and not has_products:
        raise InputError('The paper\'s networks predict no products. Use colouring="watershed".')
    return "products" if has_products and colouring != "watershed" else "watershed"


def sign_certainty(log_odds: np.ndarray, window: Window) -> float:
    """The mean of |2p − 1| over the products of signs, within the bulk of the cloud."""
    return float(np.tanh(abs(log_odds[:, window.within(1.3)]) / 2).mean())
