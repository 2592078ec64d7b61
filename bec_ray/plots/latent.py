"""Figs. 2, 3 and 4 of the paper on coupled 1D gases, from simulated data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bec_ray.core.estimates import Estimate
from bec_ray.inference import vae_paper as paper
from bec_ray.inference.drift import formula
from bec_ray.plots.parts import COHERENCE, CORRELATION, LATENT, PHASE, draw_band, titled_figure
from bec_ray.plots.style import BLUE, GREEN, GREY, ORANGE, PURPLE, VERMILION, Figure
from bec_ray.sine_gordon.paper import PAPER, SOLITONS_PER_SHOT

_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small"}


def plot_latent_space(space: paper.LatentSpace) -> Figure:
    title = "The latent space, on simulated shots. In c to e, lines are generated and dots are data"
    figure = titled_figure((12, 7.4), title)
    axes = figure.subplot_mosaic("abc;abc;def;Def")
    for active, colour, label in ((True, BLUE, "active"), (False, ORANGE, "passive")):
        restart, neuron = np.nonzero(space.active == active)
        axes["a"].plot(restart + 1, space.sigma[restart, neuron], "o", color=colour, label=label)
    axes["a"].set(xlabel="restart", ylabel=r"median $\sigma$ of each neuron", ylim=(0, 1.1))
    axes["a"].locator_params("x", integer=True, min_n_ticks=1)
    axes["a"].legend(**_LEGEND, loc="lower right")

    axes["b"].plot(*space.curve, ".-", color=GREY, label="generated")
    for code in space.encoded:
        counts, edges = np.histogram(code.latent, 30)
        level, half = code.coherence.mean(), 0.035 * counts / counts.max()
        centres = (edges[1:] + edges[:-1]) / 2
        axes["b"].fill_between(centres, level - half, level + half, color=BLUE, alpha=0.3, lw=0)
    axes["b"].fill([], [], color=BLUE, alpha=0.3, label="data at each $Q$")
    axes["b"].set(xlabel=LATENT, ylabel=COHERENCE, xlim=(-3.2, 3.2))
    axes["b"].legend(**_LEGEND, loc="lower left")

    for (z, data, generated), colour in zip(space.shown, (VERMILION, GREEN, BLUE), strict=True):
        axes["b"].plot(z, np.interp(z, *space.curve), "o", color=colour)
        for each, style in ((data, "."), (generated, "-")):
            steps, line = each.increments, style == "-"
            # A bin that holds a handful of steps would only show noise.
            rare = np.interp(steps.phase, each.histogram.x, each.histogram.y.value) < 2e-3
            for name, x, y, label in (
                ("c", each.histogram.x, each.histogram.y.value, f"$z_a$ = {z:.2f}"),
                ("d", steps.phase, np.where(rare, np.nan, steps.drift.value), ""),
                ("D", steps.phase, np.where(rare, np.nan, steps.diffusion.value), ""),
                ("e", each.correlation.x, each.correlation.y.value, ""),
            ):
                axes[name].plot(x, y, style, color=colour, label=label if line else "")
        axes["d"].plot([], [], color=colour, label=formula(generated.drift))
    axes["c"].set(xlabel=PHASE, ylabel="probability density (1/rad)")
    axes["c"].legend(**_LEGEND)
    axes["d"].set(ylabel="drift (rad/µm)", xticklabels=[], ylim=(-0.07, 0.11))
    axes["d"].legend(frameon=False, fontsize="x-small", loc="upper right")
    axes["D"].set(xlabel=PHASE, ylabel="diffusion (rad²/µm)", ylim=(0, None))
    axes["e"].set(xlabel="distance (µm)", ylabel=CORRELATION)
    _draw_moments(axes["f"], space.moments, {"data": BLUE, "generated": GREY})
    for name in "abcdef":
        axes[name].set_title(name, loc="left", fontweight="bold")
    return figure


def plot_cooling(cooling: paper.Cooling) -> Figure:
    title = f"Simulated fast cooling, with {SOLITONS_PER_SHOT:g} frozen solitons a shot"
    figure = titled_figure((12, 8), title)
    histograms, rocs, examples = figure.subplots(3, len(paper.COOLED_QS))
    for axes, q, pair in zip(histograms, paper.COOLED_QS, cooling.latents, strict=True):
        for code, colour, label in zip(
            pair, (BLUE, VERMILION), ("thermal", "fast-cooled"), strict=True
        ):
            bins = np.linspace(-2.5, 2.5, 61)
            axes.hist(code.latent, bins, density=True, color=colour, alpha=0.55, label=label)
        axes.set(xlabel=LATENT, title=f"$Q$ = {q:g}, {COHERENCE} = {code.coherence.mean():.2f}")
    histograms[0].set_ylabel("probability density")
    histograms[0].legend(**_LEGEND)
    for axes, curves in zip(rocs, cooling.rocs, strict=True):
        for (name, roc), colour, style in zip(
            curves.items(), (BLUE, ORANGE, GREY), ("-", "-", "--"), strict=True
        ):
            axes.plot(*roc, style, color=colour, label=f"{name}: {roc.area:.3f}")
        axes.set(xlabel="false alarms", xscale="log", xlim=(1e-3, 1), ylim=(0, 1.02))
        axes.legend(**_LEGEND, loc="upper left" if roc.area < 0.9 else "lower right")
    rocs[0].set_ylabel("solitons found (legend: area)")
    position_um = np.arange(PAPER.pixels) * PAPER.pixel_um
    for n, (peak, colour) in enumerate((("lower", BLUE), ("upper", VERMILION))):
        picture, trace = examples[2 * n : 2 * n + 2]
        extent = (0, PAPER.pixels * PAPER.pixel_um, 0, cooling.pictures.shape[2] * PAPER.pixel_um)
        picture.imshow(cooling.pictures[n].T, cmap="gray_r", aspect="auto", extent=extent)
        picture.set(xlabel="along the gas (µm)", ylabel="across (µm)")
        picture.set_title(f"From the {peak} peak at $Q$ = {paper.COOLED_QS[-1]:g}")
        trace.plot(position_um, cooling.examples[n], color=colour)
        trace.set(xlabel="along the gas (µm)", ylabel=PHASE, ylim=(-7.5, 7.5))
    return figure


def plot_quench(quench: paper.Quench) -> Figure:
    title = (
        f"Simulated quench from $J$ = 0 to $Q$ = {PAPER.q:g}, "
        "beside simulated thermal states of the same coherence"
    )
    figure = titled_figure((12, 3.8), title)
    growth, moments, latents = figure.subplots(1, 3)
    colours, times = {"quench": PURPLE, "thermal": BLUE}, np.array(paper.HOLD_MS)
    draw_band(growth, times, quench.moments["quench"][0], PURPLE, "quench")
    growth.set(xlabel="time (ms)", ylabel=COHERENCE)
    _draw_moments(moments, quench.moments, colours)
    for name, colour in colours.items():
        draw_band(latents, times, quench.latents[name], colour, name)
    latents.set(xlabel="time (ms)", ylabel=f"{LATENT}: median, and 80% of shots")
    latents.legend(fontsize="small", loc="lower right")
    return figure


def _draw_moments(
    axes: Axes, moments: dict[str, tuple[Estimate, Estimate]], colours: dict[str, str]
) -> None:
    for name, (x, y) in moments.items():
        spread = np.abs([y.low, y.high] - y.value)
        axes.errorbar(x.value, y.value, spread, fmt="o", color=colours[name], label=name)
    axes.set(xlabel=COHERENCE, ylabel="$M^{(4)}$", ylim=(0, None))
    axes.legend(**_LEGEND, loc="upper left")
