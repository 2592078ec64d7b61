"""A field that is given, as by a simulation: nothing is fitted, and its vortices are exact."""

from dataclasses import replace

import numpy as np

from bec_ray.core.vortices import exact_vortices, phase_gradient, places_of
from bec_ray.files.readers import as_field
from bec_ray.imaging.lab import window_of
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.settings import ReconstructionConfig

METHOD = "field"


def describe_field(
    values: np.ndarray, weights: np.ndarray | None, config: ReconstructionConfig
) -> Reconstruction:
    """Only vortices within any `roi`, and on pixels whose weight is not 0, are listed."""
    psi, pixel_x0 = as_field(values, "image"), config.camera().pixel_x0
    result = Reconstruction.undetermined(abs(psi) ** 2, "The field is empty.", METHOD, pixel_x0)
    if not (peak := abs(psi).max()):
        return result
    listed = np.ones(psi.shape, bool) if weights is None else weights > 0
    if config.roi is not None:
        window, listed = window_of(config.roi, psi.shape), np.zeros_like(whole := listed)
        listed[window] = whole[window]
    vortices = exact_vortices(psi / peak)
    at = places_of(vortices).round()
    vortices = vortices.filter(listed[at.imag.astype(int), at.real.astype(int)])
    row, column = (np.average(each, weights=abs(psi / peak) ** 2) for each in np.indices(psi.shape))
    return replace(
        result,
        psi=psi,
        phase_gradient=phase_gradient(psi / peak, _slopes(psi / peak)) / pixel_x0,
        vortices=vortices,
        verdict="certified",
        reason="The field was given, so its vortices and its flow are exact.",
        centre=(float(column), float(row)),
        absolute=True,
    )


def _slopes(psi: np.ndarray) -> np.ndarray:
    """∂ψ/∂x and ∂ψ/∂y per pixel, by splines, which unlike Fourier's series need no period."""
    from scipy.interpolate import make_interp_spline

    def along(axis: int) -> np.ndarray:
        points = np.arange(psi.shape[axis])
        return make_interp_spline(points, psi, min(7, len(points) - 1), axis=axis)(points, 1)

    return np.array([along(1), along(0)])
