"""`bec_ray.infer`: from an ensemble of shots to Q, λ_T and a test of equilibrium."""

import math
from dataclasses import replace

import numpy as np

from bec_ray.core.errors import InputError, check_integer, check_number
from bec_ray.core.units import find_species
from bec_ray.inference.ensemble import prepare
from bec_ray.inference.fit import LAMBDA_T_UM, MAX_Q, Fit, Problem, polish, search
from bec_ray.inference.forward import (
    BLUR,
    COUPLING,
    DITHER_RAD,
    FLIGHT,
    LENGTH,
    NOISE,
    SCATTER,
    Optics,
    from_q,
    to_q,
)
from bec_ray.inference.result import LEVEL, Inference, Verdict
from bec_ray.inference.significance import HALF_WIDTH, non_negative_interval, p_value
from bec_ray.inference.summaries import Summaries
from bec_ray.latent.shots import check_imaging
from bec_ray.sine_gordon.statistics import Estimate
from bec_ray.sine_gordon.transfer import ground_state

BLUR_ERROR = 0.2  # relative, unless the caller gives one
_USUAL_TOF_MS, _USUAL_LAMBDA_T_UM = 15.0, 20.0
_FLIGHT_COST = 6.0  # the fall in χ² for which an unstated flight is believed
_UNKNOWN = Estimate(math.nan, math.nan, math.nan)


def infer(
    phases: object,
    pixel_um: float,
    psf_um: float | None = None,
    *,
    psf_error_um: float | None = None,
    tof_ms: float | None = None,
    species: str = "Rb87",
    seed: int = 0,
) -> Inference:
    """Q and λ_T of shots taken at one setting, and whether they are a thermal sine-Gordon state.

    The fit noise, the blur and the scatter of λ_T between shots are fitted too, and the intervals
    allow for them.

    Args:
        phases: (shots, pixels) in radians, wrapped or not: 20 shots or more, of 16 to 128 pixels.
            NaN marks a missing pixel.
        pixel_um: the size of a pixel along the gas.
        psf_um: σ of the Gaussian blur. It is required.
        psf_error_um: its standard error: 20% of it by default, and 0 to hold it fixed.
        tof_ms: the time of flight before the picture. 0 is the paper's simpler model, which blurs
            the phase itself, as `sine_gordon.sample` does. By default the data decides.
        species: the isotope, whose mass sets how far the gases spread in flight.
        seed: of the simulations.

    >>> from bec_ray import sine_gordon
    >>> state = infer(sine_gordon.sample(q=3.0), pixel_um=2.0, psf_um=3.0)
    >>> round(state.q.value), state.verdict
    (3, 'thermal')
    """
    pixel_um, psf_um = check_imaging(pixel_um, psf_um)
    error_um = BLUR_ERROR * psf_um if psf_error_um is None else psf_error_um
    error_um = check_number("psf_error_um", error_um, at_least=0, at_most=psf_um)
    if tof_ms is not None:
        tof_ms = check_number("tof_ms", tof_ms, at_least=0, at_most=100)
    find_species(species)
    rng = np.random.default_rng(check_integer("seed", seed))
    phase, notes = prepare(phases)
    shots, pixels = phase.shape
    if not 0.1 <= pixel_um <= 10 or psf_um > pixels * pixel_um / 8:
        raise InputError(
            f"Inference needs pixels of 0.1 to 10 µm and shots at least 8 blurs long, got {pixels} "
            f"pixels of {pixel_um:g} µm and a blur of {psf_um:g} µm. Check that both are in µm."
        )
    dithered = phase + DITHER_RAD * rng.standard_normal(phase.shape, np.float32)
    summaries = Summaries(pixels, psf_um / pixel_um)
    blur_um = max(psf_um, pixel_um / 100)
    start = _first_guess(dithered, summaries, pixel_um, blur_um, tof_ms or _USUAL_TOF_MS)
    problem = Problem(
        mean=summaries(dithered).mean(axis=0, dtype=float),
        shots=shots,
        summaries=summaries,
        optics=Optics(pixels, pixel_um, bool(tof_ms), species),
        prior=np.where(np.arange(len(start)) == LENGTH, math.log(_USUAL_LAMBDA_T_UM), start),
        # All but the blur's are wide, and matter only where the data is silent.
        width=np.array([1.5, error_um / blur_um, 0, 10, 0.7, 0.1]),
        seed=seed,
    )
    fit, settled = polish(problem, search(problem, start)[0])
    if tof_ms is None and (flown := _fit_with_flight(problem, fit)):
        problem, fit, settled = flown
    chance = p_value(fit, shots, rng)
    verdict, reason = _judge(fit, chance, settled)
    estimates = _estimates(fit, problem.optics.flight)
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
        deviations=dict(zip(summaries.names, fit.deviations.tolist(), strict=True)),
        phase=phase,
        fitted_phase=fit.example,
        settings={
            "pixel_um": pixel_um, "psf_um": psf_um, "psf_error_um": error_um, "tof_ms": tof_ms,
            "species": species, "seed": seed,
        },
    )  # fmt: skip


def _fit_with_flight(problem: Problem, plain: Fit) -> tuple[Problem, Fit, bool] | None:
    """The fit with a free flight time, if that explains the shots clearly better than `plain`.

    Only polished fits decide: a search's χ² is noisy enough to favour a flight that never was.
    """
    target = plain.chi_squared - _FLIGHT_COST
    if target < len(problem.mean) - len(problem.free):
        return None
    index = np.arange(len(problem.prior))
    flown = replace(
        problem,
        optics=replace(problem.optics, flight=True),
        width=problem.width + 0.7 * (index == FLIGHT),
    )
    point, rough = search(flown, np.where(index == BLUR, problem.prior, plain.parameters))
    if rough > target:
        return None
    fit, settled = polish(flown, point)
    return (flown, fit, settled) if fit.chi_squared < target else None


def _first_guess(
    phase: np.ndarray, summaries: Summaries, pixel_um: float, blur_um: float, tof_ms: float
) -> np.ndarray:
    """Q from the ideal field's coherence, and λ_T from the increments of a blurred random walk."""
    qs = (0, 1, 1.5, 2, 3, 5, 8, 12)
    coherence = [ground_state(q).coherence for q in qs]
    q = float(np.interp(0.93 * np.cos(phase).mean(), coherence, qs))
    noise = max(summaries.power(phase)[:, -1].mean() / 3.5, DITHER_RAD**2)
    variance = np.mean(1 - np.cos(np.diff(phase))) * 2
    variance = max(variance - 2 * noise, variance / 4)
    width_um = math.sqrt(4 * math.pi * blur_um**2 + 2.25 * pixel_um**2)
    free_um = 4 * pixel_um**2 / width_um / variance  # λ_T, if the coupling did not stiffen φ
    lambda_t_um = np.clip(free_um / (1 + q / 5), *LAMBDA_T_UM)
    logs = np.log([math.sqrt(noise), blur_um, tof_ms, 1, lambda_t_um, 1])
    logs[COUPLING] = from_q(q)
    return logs


def _judge(fit: Fit, chance: float, settled: bool) -> tuple[Verdict, str]:
    if chance < LEVEL:
        return "not thermal", (
            "No thermal state fits, so the fitted Q and λ_T do not describe these shots. Wrong "
            "imaging, or shots of several settings, also give this verdict."
        )
    q, lambda_t_um = to_q(fit.parameters[COUPLING]), math.exp(fit.parameters[LENGTH])
    if not settled or q > MAX_Q or not LAMBDA_T_UM[0] < lambda_t_um < LAMBDA_T_UM[1]:
        return "undetermined", (
            f"The fit found no best state with Q up to {MAX_Q:g} and λ_T from {LAMBDA_T_UM[0]:g} "
            f"to {LAMBDA_T_UM[1]:g} µm. Check the pixel size and the blur, or give more shots."
        )
    return "thermal", "The shots are consistent with a thermal sine-Gordon state."


def _estimates(fit: Fit, flight: bool) -> dict[str, Estimate]:
    def positive(index: int) -> np.ndarray:
        reach = HALF_WIDTH * fit.errors[index]
        return np.exp(np.minimum(fit.parameters[index] + np.array([0, -reach, reach]), 50))

    def non_negative(index: int) -> np.ndarray:
        value = fit.parameters[index]
        return np.array([max(value, 0), *non_negative_interval(value, fit.errors[index])])

    found = {
        "q": [to_q(each) for each in non_negative(COUPLING).clip(max=50)],
        "lambda_t_um": positive(LENGTH),
        "psf_um": positive(BLUR),
        "fit_noise_rad": np.sqrt(np.maximum(positive(NOISE) ** 2 - DITHER_RAD**2, 0)),
        "scatter": np.sqrt(non_negative(SCATTER)),
        "tof_ms": positive(FLIGHT) * flight,
    }
    return {name: Estimate(*map(float, values)) for name, values in found.items()}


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
