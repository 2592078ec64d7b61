"""Figs. 4a, 5, 6 and 7 of the paper on coupled 1D gases, from simulated data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from bec_ray.core.estimates import Estimate
from bec_ray.plots.parts import COHERENCE, PHASE, draw_band, titled_figure
from bec_ray.plots.style import BLUE, GREY, ORANGE, PURPLE, SKY, VERMILION, Figure
from bec_ray.sine_gordon import paper

_IMAGING = f"σ = {paper.PAPER.psf_um:g} µm, pixels of {paper.PAPER.pixel_um:g} µm"
_LAMBDA = rf"$\lambda_T$ = {paper.PAPER.lambda_t_um:g} µm"


def plot_moment_band(band: paper.MomentBand) -> Figure:
    figure = titled_figure((5.5, 4), f"Simulated thermal states; {_IMAGING}")
    axes = figure.subplots()
    (first_x, first_y), (second_x, second_y) = band.edges.values()
    outline = np.r_[first_x.value, second_x.value[::-1]], np.r_[first_y.value, second_y.value[::-1]]
    axes.fill(*outline, color=SKY, alpha=0.4, linewidth=0)
    for (lambda_t_um, (x, y)), style in zip(band.edges.items(), ("-", "--"), strict=True):
        label = rf"$\lambda_T$ = {lambda_t_um:g} µm, {band.shots} shots"
        axes.plot(x.value, y.value, style, color=BLUE, label=label)
    x, y = band.few_shots
    for left, right, bottom, top in zip(x.low, x.high, y.low, y.high, strict=True):
        box = axes.add_patch(
            Rectangle((left, bottom), right - left, top - bottom, fill=False, color=VERMILION)
        )
    box.set_label(f"20 µm, {paper.EXPERIMENT_SHOTS} shots: 80% intervals")
    axes.set(xlabel=COHERENCE, ylabel="$M^{(4)}$", xlim=(-0.05, 1), ylim=(0, 1))
    axes.legend(frameon=False, loc="upper left", fontsize="small")
    return figure


def plot_coherence(curves: paper.CoherenceCurves) -> Figure:
    figure = titled_figure((5.5, 4), f"Simulated thermal states; {_LAMBDA}")
    axes = figure.subplots()
    axes.plot(curves.exact_q, curves.exact, color="black", linewidth=1, label="transfer operator")
    for (q, y), marker, colour, label in (
        (curves.ideal, "o", BLUE, "Itô process"),
        (curves.imaged, "s-", ORANGE, f"imaged: {_IMAGING}"),
    ):
        spread = np.abs([y.low, y.high] - y.value)
        axes.errorbar(
            q, y.value, spread, fmt=marker, color=colour, markersize=4, linewidth=1, label=label
        )
    axes.set(xlabel="$Q$", ylabel=COHERENCE)
    axes.legend(frameon=False, loc="lower right")
    return figure


def plot_increments(panels: list[paper.Increments]) -> Figure:
    title = f"Simulated increments; {_LAMBDA}. Top: ideal field. Bottom: imaged, {_IMAGING}"
    figure = titled_figure((10, 5.6), title)
    grid = figure.subplots(2, len(panels), sharex=True, sharey=True)
    for column, panel in zip(grid.T, panels, strict=True):
        column[0].set_title(f"$Q$ = {panel.state.q:g}")
        column[1].set_xlabel(PHASE)
        for axes, found in zip(column, (panel.ideal, panel.imaged), strict=True):
            draw_band(
                axes, found.phase, found.drift, BLUE, r"$\langle\Delta\varphi\rangle/\Delta x$"
            )
            theory = panel.state.drift / paper.PAPER.lambda_t_um
            axes.plot(
                panel.state.phase,
                theory,
                color="black",
                dashes=(8, 3),
                linewidth=1,
                label="drift $A$",
            )
            right = axes.twinx()
            twice = Estimate(*(2 * part for part in vars(found.diffusion).values()))
            draw_band(right, found.phase, twice, VERMILION, r"Var $\Delta\varphi/\Delta x$")
            right.axhline(
                2 * panel.diffusion, color="black", dashes=(2, 2), linewidth=1, label="$2D$"
            )
            right.set_ylim(0, 2.2 * panel.diffusion)
            last = panel is panels[-1]
            right.tick_params(labelright=last, labelcolor=VERMILION)
            right.set_ylabel("diffusion (rad²/µm)" if last else "", color=VERMILION)
    for axes in grid[:, 0]:
        axes.set_ylabel("drift (rad/µm)", color=BLUE)
    figure.legend(
        handles=[*grid[-1, -1].lines, *right.lines],
        loc="outside lower center",
        ncols=4,
        frameon=False,
    )
    return figure


def plot_distributions(columns: list[paper.Distributions]) -> Figure:
    title = (
        f"Simulated quench to $Q$ = {paper.PAPER.q:g}, "
        f"beside simulated states of like coherence; {_LAMBDA}"
    )
    figure = titled_figure((11, 8.5), title)
    labels = [rf"$\Delta_{{{distance}}}\varphi$" for distance in paper.DISTANCES] + [r"$\varphi$"]
    grid = figure.subplots(len(labels), len(columns), sharex="row", sharey=True)
    for panels, column in zip(grid.T, columns, strict=True):
        panels[0].set_title(
            f"{column.hold_ms:g} ms, {COHERENCE} = {round(column.coherence, 2) + 0:.2f}"
        )
        for row, (axes, label) in enumerate(zip(panels, labels, strict=True)):
            x, y = column.curves["quench"][row]
            axes.fill_between(
                x, y.value, step="mid", color=PURPLE, alpha=0.5, linewidth=0, label="quench"
            )
            draw_band(axes, *column.curves["thermal"][row], BLUE, "thermal")
            draw_band(axes, *column.curves["fast-cooled"][row], VERMILION, "fast-cooled")
            axes.set(xlabel=f"{label} (rad)", yscale="log", ylim=(1e-4, 4))
            axes.grid(color=GREY, alpha=0.2)
    figure.supylabel("probability density (1/rad)", fontsize="medium")
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    return figure


# Each file, with what computes its data from (shots, seed), and what draws that.
FIGURES: dict[str, tuple[Callable[[int, int], Any], Callable[[Any], Figure]]] = {
    "sine-gordon-fig4a.png": (paper.moment_band, plot_moment_band),
    "sine-gordon-fig5.png": (paper.coherence_curves, plot_coherence),
    "sine-gordon-fig6.png": (paper.increments, plot_increments),
    "sine-gordon-fig7.png": (paper.distributions, plot_distributions),
}
