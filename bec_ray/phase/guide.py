"""The networks' phases for a density that the wave fit has restored, as starts for its searches."""

import numpy as np

from bec_ray.phase.networks.flow import integrate
from bec_ray.phase.networks.model import load_model
from bec_ray.phase.networks.window import cut_window
from bec_ray.phase.observation import Cloud, moments


def guess_phase(density: np.ndarray, error: float, pixel_x0: float, view: int) -> np.ndarray:
    """The usual density is about 1. Each of the 8 mirrored and turned views errs elsewhere."""
    flips = tuple(axis for axis in (0, 1) if view >> axis & 1)
    order = (1, 0) if view & 4 else (0, 1)
    density = np.flip(density, flips).transpose(order).copy()
    model, cloud = load_model(None), Cloud(0, 0, 100, *moments(density, pixel_x0))
    window = cut_window(density, error, np.zeros(density.shape, bool), pixel_x0, cloud, model)
    steps, _ = window.decode(model.predict(window.inputs), model.thresholds, "products", view)
    field = window.to_image(integrate(steps, window.amplitude), density.shape)
    return np.flip(np.angle(field).transpose(order), flips)
