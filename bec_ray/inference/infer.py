"""`bec_ray.infer`: from an ensemble of shots to Q, λ_T and a test of equilibrium."""

import math
from typing import Any

import numpy as np

from bec_ray.core.errors import check_number
from bec_ray.core.options import with_keywords
from bec_ray.inference.config import InferenceConfig
from bec_ray.inference.ensemble import prepare
from bec_ray.inference.fit import Fit
from bec_ray.inference.forward import DITHER_RAD, Optics
from bec_ray.inference.intervals import HALF_WIDTH, non_negative_interval
from bec_ray.inference.parameters import BLUR, FLIGHT, LAMBDA_T_UM, NOISE, SCATTER, THINNING
from bec_ray.inference.result import LEVEL, Inference, Verdict
from bec_ray.inference.significance import p_value
from bec_ray.inference.thermal import BLUR_ERROR, fit_thermal
from bec_ray.latent.shots import check_imaging
from bec_ray.sine_gordon.statistics import Estimate
from bec_ray.sine_gordon.zero import Zero

_UNKNOWN = Estimate(math.nan, math.nan, math.nan)


@with_keywords(InferenceConfig.options())
def infer(
    phases: object, pixel_um: float, psf_um: float | None = None, **keywords: Any
) -> Inference:
    """Q and λ_T of shots taken at one setting, and whether they are a thermal sine-Gordon state.

    Both are those at the middle of the picture. The density's profile, the noise, the blur and the
    scatter of λ_T between shots are fitted too, and the intervals allow for them.

    Args:
        phases: (shots, pixels) in radians, wrapped or not: 20 shots or more, of 16 to 1024 pixels.
            NaN marks a missing pixel.
        pixel_um: the size of a pixel along the gas.
        psf_um: σ of the Gaussian blur. It is required, unless the pupil is given.
        keywords: …

    >>> from bec_ray import sine_gordon
    >>> state = infer(sine_gordon.sample(q=3.0), pixel_um=2.0, psf_um=3.0)
    >>> round(state.q.value), state.verdict
    (3, 'thermal')
    """
    known = InferenceConfig(**InferenceConfig.overridden({}, keywords))
    tof_ms, aperture, seed = known.tof_ms, known.numerical_aperture, known.seed
    pixel_um, psf_um = check_imaging(pixel_um, (psf_um or 0.0) if aperture else psf_um)
    ensemble = prepare(phases, known.density_drop)
    optics = Optics(
        ensemble.phase.shape[1], pixel_um, bool(tof_ms), known.species, aperture, known.defocus_um
    )
    blur_um = math.hypot(psf_um, optics.pupil_um)
    error_um = BLUR_ERROR * blur_um if known.psf_error_um is None else known.psf_error_um
    error_um = check_number("psf_error_um", error_um, at_most=blur_um)
    problem, fit, settled = fit_thermal(ensemble, optics, psf_um, error_um, tof_ms, seed)
    chance = p_value(fit, problem.shots, np.random.default_rng([seed, 1]))
    verdict, reason = _judge(fit, chance, settled)
    estimates, notes = _estimates(fit, problem.optics.flight), list(ensemble.notes)
    if verdict == "undetermined":
        estimates, chance = dict.fromkeys(estimates, _UNKNOWN), math.nan
    elif verdict == "thermal":
        notes += _imaging_notes(estimates, psf_um, error_um, tof_ms)
    return Inference(
        **estimates,
        equilibrium_p_value=chance,
        verdict=verdict,
        reason=reason,
        notes=notes,
        deviations=dict(zip(problem.summaries.names, fit.deviations.tolist(), strict=True)),
        phase=ensemble.phase,
        referenced=ensemble.referenced,
        fitted_phase=Zero(referenced=ensemble.referenced).removed_from(fit.example),
        settings={"pixel_um": pixel_um, "psf_um": psf_um}
        | vars(known)
        | {"psf_error_um": error_um},
    )


def _judge(fit: Fit, chance: float, settled: bool) -> tuple[Verdict, str]:
    if chance < LEVEL:
        return "not thermal", (
            "No thermal state fits, so the fitted Q and λ_T do not describe these shots. Wrong "
            "imaging, or shots of several settings, also give this verdict."
        )
    if not settled or not LAMBDA_T_UM[0] < fit.region.lambda_t_um.value < LAMBDA_T_UM[1]:
        return "undetermined", (
            f"The fit found no best state with λ_T from {LAMBDA_T_UM[0]:g} to {LAMBDA_T_UM[1]:g} "
            "µm. Check the pixel size and the blur, or give more shots."
        )
    return "thermal", "The shots are consistent with a thermal sine-Gordon state."


def _estimates(fit: Fit, flight: bool) -> dict[str, Estimate]:
    def plain(index: int) -> np.ndarray:
        return fit.parameters[index] + HALF_WIDTH * fit.errors[index] * np.array([0, -1, 1])

    def non_negative(index: int) -> np.ndarray:
        value = fit.parameters[index]
        return np.array([max(value, 0), *non_negative_interval(value, fit.errors[index])])

    found = {
        "psf_um": np.sqrt(plain(BLUR).clip(min=0)),
        "fit_noise_rad": np.sqrt(np.maximum(np.exp(2 * plain(NOISE)) - DITHER_RAD**2, 0)),
        "scatter": np.sqrt(non_negative(SCATTER)),
        "density_drop": -np.expm1(-plain(THINNING)),
        "tof_ms": np.exp(plain(FLIGHT)) * flight,
    }
    state = {"q": fit.region.q, "lambda_t_um": fit.region.lambda_t_um}
    return state | {name: Estimate(*map(float, values)) for name, values in found.items()}


def _imaging_notes(
    found: dict[str, Estimate], psf_um: float, error_um: float, tof_ms: float | None
) -> list[str]:
    notes = []
    if error_um and abs(found["psf_um"].value - psf_um) > 2 * error_um:
        notes.append(f"The data prefers a blur of {found['psf_um'].value:.2g} µm to {psf_um:g} µm.")
    if tof_ms is None and found["tof_ms"].value:
        notes.append("The flight time was fitted. Give it (--tof-ms) for narrower intervals.")
    if found["lambda_t_um"].high > 2.5 * found["lambda_t_um"].low:
        notes.append("The shots say little about λ_T, whose value leans on a prior around 20 µm.")
    if found["scatter"].low > 0.25:
        notes.append("λ_T scatters widely between shots. Check that they are of one setting.")
    return notes
