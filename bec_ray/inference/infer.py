"""`bec_ray.infer`: from an ensemble of shots to Q, λ_T and a test of equilibrium."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bec_ray.core.errors import InputError, check_number
from bec_ray.core.estimates import Estimate
from bec_ray.core.options import with_keywords
from bec_ray.core.staging import Target
from bec_ray.inference.config import InferenceConfig
from bec_ray.inference.fit import DRAWS, HALF_WIDTH, Fit, non_negative_interval, p_value
from bec_ray.inference.forward import (
    BLUR,
    DITHER_RAD,
    DROP,
    FLIGHT,
    LAMBDA_T_UM,
    NOISE,
    SCATTER,
    Imaging,
)
from bec_ray.inference.thermal import BLUR_ERROR, fit_thermal, prepare
from bec_ray.latent.saving import save_result
from bec_ray.latent.shots import Zero, check_imaging
from bec_ray.sine_gordon.setting import Setting
from bec_ray.sine_gordon.transfer import MAX_Q

if TYPE_CHECKING:
    from bec_ray.inference.drift import Drift
    from bec_ray.latent.model import LatentModel
    from bec_ray.plots.style import Figure

Verdict = Literal["thermal", "not thermal", "undetermined"]
LEVEL = 0.01  # the p-value under which the verdict is "not thermal"
ESTIMATES = ("q", "lambda_t_um", "psf_um", "fit_noise_rad", "scatter", "density_drop", "tof_ms")
UNKNOWN = Estimate(math.nan, math.nan, math.nan)


@dataclass(frozen=True, eq=False, repr=False)
class Inference:
    """The thermal state fitted to an ensemble. The 80% intervals assume that it is thermal.

    Attributes:
        q, lambda_t_um: Q = λ_T/l_J, and the thermal coherence length, at the middle of the median
            shot. Where only a lower bound is known, `q.high` is infinite.
        psf_um, fit_noise_rad, tof_ms: the imaging, as fitted. A flight of 0 is none modelled.
        scatter: the standard deviation of ln λ_T between shots.
        density_drop: the fraction by which the density is lower at the picture's ends.
        equilibrium_p_value: the chance that a thermal ensemble fits as badly; 0.0005 at least.
        verdict: "thermal" if that is 0.01 or more, "not thermal" if less, or "undetermined", with
            NaN for every number, if no best state was found.
        reason: the verdict in words.
        notes: what was done to the data, and what to check.
        deviations: of each summary from the fitted state's, in standard errors.
        phase, fitted_phase: the shots used, and some simulated ones of the fitted state.
        referenced: whether each shot came with a reference phase subtracted.
        settings: the keywords of the call.
    """

    q: Estimate
    lambda_t_um: Estimate
    psf_um: Estimate
    fit_noise_rad: Estimate
    scatter: Estimate
    density_drop: Estimate
    tof_ms: Estimate
    equilibrium_p_value: float
    verdict: Verdict
    reason: str
    notes: list[str]
    deviations: dict[str, float]
    phase: np.ndarray
    fitted_phase: np.ndarray
    referenced: bool
    settings: dict[str, Any]

    @property
    def shots(self) -> int:
        return len(self.phase)

    def headline(self) -> str:
        if self.verdict == "undetermined":
            return f"{self.shots} shots: undetermined"
        chance = self.equilibrium_p_value
        sign = "≤" if math.isclose(chance, 1 / (DRAWS + 1)) else "="
        test = f"{self.verdict} (p {sign} {chance:.2g})"
        if self.verdict == "not thermal":
            return f"{self.shots} shots: {test}"
        if math.isinf(self.q.high):
            return f"{self.shots} shots: Q above {self.q.low:.3g}, by its 80% interval; {test}"
        values = f"Q = {_text(self.q)}, λ_T = {_text(self.lambda_t_um)} µm"
        return f"{self.shots} shots: {values}, with 80% intervals; {test}"

    def summary(self) -> str:
        """A few lines for a person."""
        lines = [self.headline(), self.reason]
        if self.verdict == "thermal":
            flight = f"flight {_text(self.tof_ms)} ms" if self.tof_ms.value else "no flight"
            lines.append(
                f"Blur {_text(self.psf_um)} µm, fit noise {_text(self.fit_noise_rad, 2)} rad, "
                f"scatter {_text(self.scatter, 2)}, density drop {_text(self.density_drop, 2)}, "
                f"{flight}."
            )
        return "\n".join(lines + self.notes)

    def __repr__(self) -> str:
        return f"<Inference from {self.headline()}>"

    def to_dict(self) -> dict[str, Any]:
        """Everything but the phases, as plain values. An estimate is {value, low, high}."""
        names = ("equilibrium_p_value", "verdict", "reason", "notes", "shots", "referenced")
        estimates = {name: asdict(getattr(self, name)) for name in ESTIMATES}
        return estimates | {
            name: getattr(self, name) for name in (*names, "deviations", "settings")
        }

    def row(self) -> dict[str, Any]:
        """A line of a table, with each estimate as NAME, NAME_low and NAME_high."""
        row = {key: getattr(self, key) for key in ("shots", "verdict", "equilibrium_p_value")}
        estimates = cells(**{name: getattr(self, name) for name in ESTIMATES})
        return row | estimates | {"notes": " ".join(self.notes)}

    def drift(self, model: LatentModel | str | Path | None = None) -> Drift:
        """A VAE's drift for these shots beside the theory's; by default, the model "grouped"."""
        from bec_ray.inference.drift import compare_drift

        if self.verdict != "thermal":
            raise InputError("No thermal state fits, so there is no theory to compare with.")
        theory = Setting(
            q=min(self.q.value, MAX_Q),
            lambda_t_um=self.lambda_t_um.value,
            pixels=self.phase.shape[1],
            pixel_um=self.settings["pixel_um"],
            psf_um=self.psf_um.value,
            fit_noise_rad=self.fit_noise_rad.value,
        )
        return compare_drift(self.phase, theory, self.settings["psf_um"], model)

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()

    def plot(self, title: str | None = None) -> Figure:
        """The shots beside the fitted state's, and how far each summary is from it."""
        from bec_ray.plots.inference import plot_inference

        return plot_inference(self, title)

    def save(self, path: Target, *, overwrite: bool = False) -> None:
        """Write an .npz file: each estimate as [value, low, high], and `to_dict` in `header`."""
        details = self.to_dict()
        arrays = {name: list(details[name].values()) for name in ESTIMATES}
        arrays |= {name: details[name] for name in ("equilibrium_p_value", "verdict", "reason")}
        save_result(path, "inference", arrays, details, overwrite)


def cells(**estimates: Estimate) -> dict[str, float]:
    return {
        name + end: value
        for name, each in estimates.items()
        for end, value in zip(("", "_low", "_high"), asdict(each).values(), strict=True)
    }


def _text(estimate: Estimate, figures: int = 3) -> str:
    value, low, high = (f"{x:.{figures}g}" for x in asdict(estimate).values())
    return value if estimate.low == estimate.high else f"{value} ({low} to {high})"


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
    pixel_um, psf_um = check_imaging(pixel_um, stated_blur(psf_um, aperture))
    ensemble = prepare(phases, known.density_drop)
    imaging = Imaging(
        ensemble.phase.shape[1], pixel_um, bool(tof_ms), known.species, aperture, known.defocus_um
    )
    blur_um = math.hypot(psf_um, imaging.pupil_um)
    error_um = BLUR_ERROR * blur_um if known.psf_error_um is None else known.psf_error_um
    error_um = check_number("psf_error_um", error_um, at_most=blur_um)
    problem, fit, settled = fit_thermal(ensemble, imaging, psf_um, error_um, tof_ms, seed)
    chance = p_value(fit, problem.shots, np.random.default_rng([seed, 1]))
    verdict, reason = _judge(fit, chance, settled)
    estimates, notes = _estimates(fit, problem.imaging.flight), list(ensemble.notes)
    if verdict == "undetermined":
        estimates, chance = dict.fromkeys(estimates, UNKNOWN), math.nan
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


def try_infer(*arguments: Any, **keywords: Any) -> Inference | str:
    """`infer`, or the reason that it failed, so that the other settings are still fitted."""
    try:
        return infer(*arguments, **keywords)
    except (ValueError, ArithmeticError) as error:
        return str(error) if isinstance(error, InputError) else f"the fit failed: {error!r}"


def stated_blur(psf_um: float | None, numerical_aperture: float | None) -> float | None:
    """σ of the Gaussian blur. Beside a pupil it may be left out."""
    return (psf_um or 0.0) if numerical_aperture else psf_um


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
        "density_drop": -np.expm1(-plain(DROP)),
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
        notes.append("The flight time was fitted. Give it (`tof_ms`) for narrower intervals.")
    if found["lambda_t_um"].high > 2.5 * found["lambda_t_um"].low:
        notes.append("The shots say little about λ_T, whose value leans on a prior around 20 µm.")
    if found["scatter"].low > 0.25:
        notes.append("λ_T scatters widely between shots. Check that they are of one setting.")
    return notes
