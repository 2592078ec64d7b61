"""What a fit of interference pictures returns: phases, with their errors and flags."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bec_ray.sine_gordon.fringe_search import mean_known
from bec_ray.sine_gordon.phases import has_jump

if TYPE_CHECKING:
    from bec_ray.plots.style import Figure


@dataclass(frozen=True)
class Fringes:
    """Each row's fit of A exp(−(x − x₀)²/w²)(1 + C cos(k(x − x_c) + φ)) + b, with k > 0.

    Arrays are (rows,) for one picture and (shots, rows) for several, and NaN in a faint row.
    x rises with the column, and the origin x_c is the column `origin`.
    """

    phase: np.ndarray  # φ, unwrapped along the gas, with the central row within ±π
    phase_error: np.ndarray  # 1σ, for independent pixel noise as large as the row's residual
    contrast: np.ndarray
    period_um: np.ndarray
    amplitude: np.ndarray  # in the picture's unit, as is the background
    background: np.ndarray
    centre: np.ndarray  # x₀, as a column
    width_um: np.ndarray
    r_squared: np.ndarray
    origin: np.ndarray  # one for each picture
    pixel_um: float

    @property
    def faint(self) -> np.ndarray:
        """The rows whose fringes were too faint to fit."""
        return np.isnan(self.phase)

    @property
    def jump(self) -> np.ndarray:
        """The shots with |Δφ| ≥ 0.9π between neighbouring rows, whose unwrapping is in doubt."""
        return has_jump(self.phase)

    @property
    def flagged(self) -> np.ndarray:
        """The shots with a jump or a faint row. They are kept; leaving them out is your choice."""
        return self.jump | self.faint.any(axis=-1)

    @property
    def circular_mean(self) -> complex:
        """⟨exp iφ⟩. For coupled gases its angle should be 0; an offset lowers ⟨cos φ⟩, and so Q."""
        return complex(mean_known(np.exp(1j * self.phase).ravel()))

    def model(self, columns: int, shot: int = 0) -> np.ndarray:
        """One shot's fitted picture, (rows, columns)."""

        def of(values: np.ndarray) -> np.ndarray:
            return np.atleast_2d(values)[shot, :, None]

        x_um = np.arange(columns) * self.pixel_um
        origin_um = np.ravel(self.origin)[shot] * self.pixel_um
        envelope = np.exp(-(((x_um - of(self.centre) * self.pixel_um) / of(self.width_um)) ** 2))
        fringe = np.cos(2 * np.pi * (x_um - origin_um) / of(self.period_um) + of(self.phase))
        return of(self.amplitude) * envelope * (1 + of(self.contrast) * fringe) + of(
            self.background
        )

    def plot(self, pictures: np.ndarray) -> Figure:
        """Some of the `pictures` that were fitted, beside their fits and phases."""
        from bec_ray.plots.fringes import plot_fits, shots_to_show

        stack = np.reshape(pictures, (-1, *np.shape(pictures)[-2:]))
        return plot_fits(self, {n: (f"shot {n}", stack[n]) for n in shots_to_show(self)})

    def summary(self) -> str:
        """A few lines for a person: what was fitted, what was flagged, and what to check."""
        faint, mean = np.atleast_2d(self.faint), self.circular_mean
        lines = [
            f"Pictures: {len(faint)}, of {faint.shape[1]} rows. Flagged, and kept: "
            f"{np.sum(self.flagged)} ({faint.any(axis=1).sum()} with faint rows, "
            f"{np.sum(self.jump)} with a jump of 0.9π or more). Faint rows: {faint.sum()}."
        ]
        if faint.mean() > 0.25:
            lines.append(
                "Many rows show no fringes. Crop the pictures to the gas, and check that each "
                "row crosses the fringes; if each column does, transpose them (--transpose)."
            )
        if faint.all():
            return "\n".join(lines)
        period_um = float(np.nanmedian(self.period_um))
        first, last = np.nanmin(self.origin), np.nanmax(self.origin)
        where = f"column {first:.2f}" if first == last else f"columns {first:.2f} to {last:.2f}"
        lines += [
            f"Medians: period {period_um:.1f} µm, contrast {np.nanmedian(self.contrast):.2f}, "
            f"phase error {np.nanmedian(self.phase_error):.3f} rad, "
            f"R² {np.nanmedian(self.r_squared):.2f}.",
            f"Phase origin: {where}. "
            f"Circular mean: {np.angle(mean):+.3f} rad, of length {abs(mean):.3f}.",
        ]
        return "\n".join(lines + self._warnings(period_um))

    def _warnings(self, period_um: float) -> list[str]:
        fitted = ~np.atleast_2d(self.faint).all(axis=1)
        if fitted.sum() < 10:
            return []
        warnings = []
        means = mean_known(np.exp(1j * self.phase[fitted]))
        offset = np.angle(means.mean())
        error = np.std((means * np.exp(-1j * offset)).imag) / math.sqrt(len(means))
        if abs(offset) > 0.1 and abs(means.mean()) * min(abs(offset), 1) > 4 * error:
            warnings.append(
                f"The phases are offset by {offset:+.2f} rad, which would bias Q. Check the "
                "origin (--origin), and the balance of the two wells."
            )
        centres = mean_known(self.centre[fitted] - self.origin[fitted, None])
        wander = 2 * np.pi * np.std(centres) * self.pixel_um / period_um
        if wander > 0.3:
            warnings.append(
                f"The cloud moves between shots by {np.std(centres):.1f} pixels, or {wander:.1f} "
                "rad of fringe. If the fringes move with it, use --origin shot."
            )
        return warnings
