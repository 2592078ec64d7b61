"""The thermal state that fits an ensemble best: the shots used, the priors and the model."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.inference.fit import Fit, Problem, refine, search
from bec_ray.inference.forward import (
    BLUR,
    BLUR_ORDER,
    COUNTING,
    DITHER_RAD,
    DROP,
    FLIGHT,
    LAMBDA_T_UM,
    LEVEL,
    NOISE,
    OPACITY,
    SCATTER,
    SHAPE,
    Imaging,
    Spectrum,
)
from bec_ray.inference.summaries import Summaries
from bec_ray.latent.shots import (
    MIN_PIXELS,
    MIN_SHOTS,
    Zero,
    check_length,
    find_zero,
    left_out_note,
    unbiased_offset,
    whole_shots,
)
from bec_ray.sine_gordon.phases import as_phases
from bec_ray.sine_gordon.transfer import ground_state

_FAINT_SHARE = 0.1
BLUR_ERROR = 0.2  # relative, unless the caller gives one
_USUAL_TOF_MS, _USUAL_LAMBDA_T_UM = 15.0, 20.0
_FLIGHT_COST = 6.0  # the fall in χ² for which an unstated flight is believed


class Ensemble(NamedTuple):
    phase: np.ndarray  # whole float32 shots (shots, pixels), without faint ends or an offset
    referenced: bool
    faint_share: float = 0.0  # of the rows that had no phase, in the pictures that show the gas
    density_drop: float | None = None  # at the ends of `phase`, where it is known
    notes: tuple[str, ...] = ()


def prepare(phases: object, density_drop: float | None = None) -> Ensemble:
    rows, notes = as_phases(phases), []
    missing = np.isnan(rows[~np.isnan(rows).all(axis=1)]).mean(axis=0)
    bright = np.flatnonzero(missing <= np.min(missing) + _FAINT_SHARE)
    if MIN_PIXELS <= bright[-1] + 1 - bright[0] < rows.shape[1]:
        notes.append(f"Only pixels {bright[0]} to {bright[-1]} are used: the ends are often faint.")
        density_drop = density_drop and density_drop * (np.ptp(bright) / (len(missing) - 1)) ** 2
        rows, missing = (each[..., bright[0] : bright[-1] + 1] for each in (rows, missing))
    check_length(rows.shape[1])
    whole, usable = whole_shots(rows)
    phase = whole[..., 0]
    if len(phase) < MIN_SHOTS:
        raise InputError(
            f"Inference needs at least {MIN_SHOTS} whole shots of one setting, and has "
            f"{len(phase)} of {len(rows)}. Give more, as (shots, pixels)."
        )
    if not np.ptp(phase, axis=1).any():
        raise InputError(
            "The phase is constant along every shot. Check that it is the right array."
        )
    zero = find_zero(phase)
    notes += left_out_note(usable) + zero.notes
    phase = (zero if any(zero) else Zero(unbiased_offset(phase))).removed_from(phase)
    return Ensemble(phase, zero.referenced, float(missing.mean()), density_drop, tuple(notes))


def fit_thermal(
    ensemble: Ensemble,
    imaging: Imaging,
    psf_um: float,
    error_um: float,
    tof_ms: float | None,
    seed: int,
    lambda_t_um: float = _USUAL_LAMBDA_T_UM,
    most_turns: float = math.inf,
) -> tuple[Problem, Fit, bool]:
    """The model, its fit, and whether that settled. `lambda_t_um` is the centre of its prior.

    Shots that span more than `most_turns` are left out, of the ensemble and the simulations alike.
    """
    pixels, pixel_um = imaging.pixels, imaging.pixel_um
    blur_um = math.hypot(psf_um, imaging.pupil_um)
    if not 0.1 <= pixel_um <= 10 or blur_um > pixels * pixel_um / 8:
        raise InputError(
            f"Inference needs pixels of 0.1 to 10 µm and shots at least 8 blurs long, got {pixels} "
            f"pixels of {pixel_um:g} µm and a blur of {blur_um:g} µm. Check that both are in µm."
        )
    dither = np.random.default_rng(seed).standard_normal(ensemble.phase.shape, np.float32)
    phase = ensemble.phase + DITHER_RAD * dither
    summaries = Summaries(pixels, blur_um / pixel_um, ensemble.referenced, most_turns)
    noise = max(summaries.power(phase)[:, -1].mean() / 3.5, DITHER_RAD**2)
    spectrum = Spectrum(1 / math.hypot(blur_um, pixel_um, 1), noise * pixel_um)
    shape, level = spectrum.of(*_first_guess(phase, noise, pixel_um, blur_um))
    # Each one's centre and width. All but the blur's are wide, and matter only where the data is
    # silent. `_with_flight` frees those of width 0.
    priors = {
        NOISE: (math.log(noise) / 2, 1.5), COUNTING: (0.01, 0), OPACITY: (0.25, 0),
        BLUR: (psf_um**2, 2 * blur_um * error_um), BLUR_ORDER: (0, 0),
        FLIGHT: (math.log(tof_ms or _USUAL_TOF_MS), 0), DROP: (0.2, 0.5), SCATTER: (0, 0.1),
        SHAPE: (shape, 10), LEVEL: (level, 10),
    }  # fmt: skip
    if ensemble.density_drop is not None:
        priors[DROP] = -math.log1p(-ensemble.density_drop), 0
    start, width = np.array([priors[index] for index in sorted(priors)]).T
    rows, imaging = summaries(phase), replace(imaging, faint_share=ensemble.faint_share)
    mean = rows.mean(axis=0, dtype=float)
    problem = Problem(
        mean, len(rows), summaries, imaging, spectrum, start, width, lambda_t_um, seed
    )
    problem = _with_flight(problem) if imaging.flight else problem
    fit, settled = refine(problem, search(problem, problem.prior)[0])
    return (tof_ms is None and _fit_with_flight(problem, fit)) or (problem, fit, settled)


def _with_flight(problem: Problem) -> Problem:
    """Frees what only the model of a picture has.

    Interactions in the flight and a thick shadow flatten the blur's top a little, and a pupil that
    is not given flattens it more. A blur that is held fixed stays Gaussian.
    """
    prior, width = problem.prior.copy(), problem.width.copy()
    width[[COUNTING, OPACITY]] = 0.03, 0.3
    if width[BLUR]:
        prior[BLUR_ORDER] = 0.05
        width[BLUR_ORDER] = 0.1 if problem.imaging.numerical_aperture else 0.25
    return replace(problem, imaging=replace(problem.imaging, flight=True), prior=prior, width=width)


def _fit_with_flight(problem: Problem, plain: Fit) -> tuple[Problem, Fit, bool] | None:
    """The fit with a free flight time, if that explains the shots clearly better than `plain`.

    Only refined fits decide: a search's χ² is noisy enough to favour a flight that never was.
    """
    target = plain.chi_squared - _FLIGHT_COST
    if target < len(problem.mean) - len(problem.free):
        return None
    flown, start = _with_flight(problem), plain.parameters.copy()
    flown.width[FLIGHT], start[BLUR] = 0.7, problem.prior[BLUR]
    point, rough = search(flown, start)
    if rough > target:
        return None
    fit, settled = refine(flown, point)
    return (flown, fit, settled) if fit.chi_squared < target else None


def _first_guess(
    phase: np.ndarray, noise: float, pixel_um: float, blur_um: float
) -> tuple[float, float]:
    """Q from the ideal field's coherence, and λ_T from the increments of a blurred random walk.

    A phase that is locked says little about λ_T, and Q then follows from its blurred variance.
    """
    width_um = math.sqrt(4 * math.pi * blur_um**2 + 2.25 * pixel_um**2)
    if (measured := float(np.cos(phase).mean())) > 0.97:
        # 1/variance = Q/2 + Q² width/4λ_T
        ratio, variance = _USUAL_LAMBDA_T_UM / width_um, max(2 * (1 - measured) - noise, noise / 50)
        return math.sqrt(ratio**2 + 4 * ratio / variance) - ratio, _USUAL_LAMBDA_T_UM
    qs = (0, 1, 1.5, 2, 3, 5, 8, 12)
    q = float(np.interp(0.93 * measured, [ground_state(q).coherence for q in qs], qs))
    variance = np.mean(1 - np.cos(np.diff(phase))) * 2
    variance = max(variance - 2 * noise, variance / 4)
    free_um = 4 * pixel_um**2 / width_um / variance  # λ_T, if the coupling did not stiffen φ
    return q, float(np.clip(free_um / (1 + q / 5), *LAMBDA_T_UM))
