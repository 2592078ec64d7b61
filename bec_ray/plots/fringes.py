"""Interference pictures beside their fits and phases."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from bec_ray.plots.style import BLUE, GREY, VERMILION, Figure
from bec_ray.sine_gordon.fringes import Fringes
from bec_ray.sine_gordon.phases import wrap


def shots_to_show(fringes: Fringes, count: int = 4) -> list[int]:
    """Shots spread through the run. Up to half are flagged ones, which most need a look."""
    flagged = np.atleast_1d(fringes.flagged)
    doubtful, clean = np.flatnonzero(flagged), np.flatnonzero(~flagged)
    doubtful = _spread(doubtful, max(count // 2, count - len(clean)))
    return [int(shot) for shot in (*_spread(clean, count - len(doubtful)), *doubtful)]


def plot_fits(fringes: Fringes, pictures: Mapping[int, tuple[str, np.ndarray]]) -> Figure:
    """A line of panels for each shot in `pictures`, as (title, picture); then the ensemble."""
    several = fringes.phase.ndim == 2 and len(fringes.phase) > 1
    lines = len(pictures) + several
    figure = Figure(figsize=(12, 2.2 * lines + 0.2), layout="constrained")
    axes = figure.subplots(lines, 4, squeeze=False)
    for panels, (shot, (title, picture)) in zip(axes, pictures.items(), strict=False):
        _plot_shot(panels, fringes, shot, title, picture)
    if several:
        known = ~fringes.faint
        quantities = {
            "phase (rad)": wrap(fringes.phase),
            "phase error (rad)": fringes.phase_error,
            "contrast": fringes.contrast,
            "period (µm)": fringes.period_um,
        }
        for panel, (label, values) in zip(axes[-1], quantities.items(), strict=True):
            panel.hist(values[known], bins=50, color=BLUE)
            panel.set(xlabel=label, yticks=[])
        mean = np.angle(fringes.circular_mean)
        axes[-1, 0].axvline(mean, color=VERMILION)
        axes[-1, 0].set_title(f"circular mean {mean:+.2f} rad", fontsize="medium", color=VERMILION)
        axes[-1, 0].set(ylabel=f"rows of all {len(fringes.phase)} shots")
    return figure


def _plot_shot(
    panels: list[Axes], fringes: Fringes, shot: int, title: str, picture: np.ndarray
) -> None:
    model = fringes.model(picture.shape[1], shot)
    phase, error = np.atleast_2d(fringes.phase)[shot], np.atleast_2d(fringes.phase_error)[shot]
    finite = picture[np.isfinite(picture)]
    low, high = np.percentile(finite, (0.1, 99.9)) if finite.size else (0, 1)
    colours = colormaps["viridis"].with_extremes(bad=GREY)
    for panel, image, name in ((panels[0], picture, title), (panels[1], model, "fit, and origin")):
        panel.imshow(
            image, cmap=colours, vmin=low, vmax=high, aspect="auto", interpolation="nearest"
        )
        panel.set_title(name, fontsize="medium", parse_math=False)
        panel.set(xlabel="column", ylabel="row")
    panels[1].axvline(np.ravel(fringes.origin)[shot], color="white", linewidth=0.8, linestyle="--")

    row = int(
        np.argmin(np.abs(np.arange(len(phase)) - len(phase) // 2) + len(phase) * np.isnan(phase))
    )
    panels[2].plot(picture[row], ".", color=GREY, markersize=4)
    panels[2].plot(model[row], color=BLUE)
    panels[2].set_title(f"row {row}", fontsize="medium")
    panels[2].set(xlabel="column")

    along_um = np.arange(len(phase)) * fringes.pixel_um
    panels[3].errorbar(along_um, phase, error, fmt=".-", color=BLUE, linewidth=1, markersize=3)
    for position in along_um[np.isnan(phase)]:
        panels[3].axvspan(
            position - fringes.pixel_um / 2,
            position + fringes.pixel_um / 2,
            color=GREY,
            alpha=0.4,
            linewidth=0,
        )
    notes = [f"faint rows: {np.isnan(phase).sum()}"] if np.isnan(phase).any() else []
    notes += ["jump ≥ 0.9π"] if np.ravel(fringes.jump)[shot] else []
    panels[3].set_title(", ".join(notes), fontsize="medium", color=VERMILION)
    panels[3].set(xlabel="along the gas (µm)", ylabel="phase (rad)")


def _spread(shots: np.ndarray, count: int) -> np.ndarray:
    return shots[np.linspace(0, len(shots) - 1, min(count, len(shots))).astype(int)]
