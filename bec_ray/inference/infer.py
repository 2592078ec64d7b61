"""`bec_ray.infer`: from an ensemble of shots to Q, λ_T and a test of equilibrium."""

import math

import numpy as np

from bec_ray.core.errors import InputError, check_integer, check_number
from bec_ray.core.units import find_species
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


def infer(
    phases: object,
    pixel_um: float,
    psf_um: float | None = None,
    *,
    psf_error_um: float | None = None,
    tof_ms: float | None = None,
    numerical_aperture: float | None = None,
    defocus_um: float = 0.0,
    density_drop: float | None = None,
    species: str = "Rb87",
    seed: int = 0,
) -> Inference:
    """Q and λ_T of shots taken at one setting, and whether they are a thermal sine-Gordon state.

    Both are those at the middle of the picture. The density's profile, the noise, the blur and the
    scatter of λ_T between shots are fitted too, and the intervals allow for them.

    Args:
        phases: (shots, pixels) in radians, wrapped or not: 20 shots or more, of 16 to 1024 pixels.
            NaN marks a missing pixel.
        pixel_um: the size of a pixel along the gas.
        psf_um: σ of the Gaussian blur. It is required, unless the pupil is given.
        psf_error_um: the standard error of the whole blur, the pupil's included: 20% of it by
            default, and 0 to hold it fixed.
        tof_ms: the time of flight before the picture. 0 is the paper's simpler model, which blurs
            the phase itself, as `sine_gordon.sample` does. By default the data decides.
        numerical_aperture, defocus_um: the lens's pupil, and the gas's distance from its focus.
            `psf_um` is then the blur beside the pupil's.
        density_drop: the fraction by which the density, a parabola, is lower at the picture's
            ends: 0 in a box. By default it is fitted, which widens the intervals.
        species: the isotope, which sets how far the gases spread in flight, and the wavelength.
        seed: of the simulations.

    >>> from bec_ray import sine_gordon
    >>> state = infer(sine_gordon.sample(q=3.0), pixel_um=2.0, psf_um=3.0)
    >>> round(state.q.value), state.verdict
    (3, 'thermal')
    """
    defocus_um = check_number("defocus_um", defocus_um, at_least=-1000, at_most=1000)
    if numerical_aperture is not None:
        check_number("numerical_aperture", numerical_aperture, at_least=0.02, at_most=1)
        psf_um = psf_um or 0.0
    elif defocus_um:
        raise InputError("A defocus needs the pupil. Give numerical_aperture too.")
    pixel_um, psf_um = check_imaging(pixel_um, psf_um)
    if tof_ms is not None:
        tof_ms = check_number("tof_ms", tof_ms, at_least=0, at_most=100)
    if density_drop is not None:
        check_number("density_drop", density_drop, at_least=0, at_most=0.95)
    find_species(species)
    ensemble = prepare(phases, density_drop)
    optics = Optics(
        ensemble.phase.shape[1], pixel_um, bool(tof_ms), species, numerical_aperture, defocus_um
    )
    blur_um, seed = math.hypot(psf_um, optics.pupil_um), check_integer("seed", seed)
    error_um = BLUR_ERROR * blur_um if psf_error_um is None else psf_error_um
    error_um = check_number("psf_error_um", error_um, at_least=0, at_most=blur_um)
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
        settings={
            "pixel_um": pixel_um, "psf_um": psf_um, "psf_error_um": error_um, "tof_ms": tof_ms,
            "numerical_aperture": numerical_aperture, "defocus_um": defocus_um, "species": species,
            "density_drop": density_drop, "seed": seed,
        },
    )  # fmt: skip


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
