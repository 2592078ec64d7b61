"""What `infer` returns."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.core.staging import Target
from bec_ray.inference.significance import DRAWS
from bec_ray.latent.saving import save_result
from bec_ray.sine_gordon.setting import Setting
from bec_ray.sine_gordon.statistics import Estimate
from bec_ray.sine_gordon.transfer import MAX_Q

if TYPE_CHECKING:
    from bec_ray.inference.drift import Drift
    from bec_ray.latent.model import LatentModel
    from bec_ray.plots.style import Figure

Verdict = Literal["thermal", "not thermal", "undetermined"]
LEVEL = 0.01  # the p-value under which the verdict is "not thermal"
ESTIMATES = ("q", "lambda_t_um", "psf_um", "fit_noise_rad", "scatter", "density_drop", "tof_ms")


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
            return f"{self.shots} shots: Q above {self.q.low:.3g}; {test}"
        return (
            f"{self.shots} shots: Q = {_text(self.q)}, λ_T = {_text(self.lambda_t_um)} µm; {test}"
        )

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
        for name in ESTIMATES:
            row |= cells(name, getattr(self, name))
        return row | {"notes": " ".join(self.notes)}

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


def cells(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _text(estimate: Estimate, figures: int = 3) -> str:
    value, low, high = (f"{x:.{figures}g}" for x in asdict(estimate).values())
    return value if estimate.low == estimate.high else f"{value} ({low} to {high})"
