"""Figs. 1, 2, 4 and 5 of the paper on phase reconstruction."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow as pa
from matplotlib.colors import ListedColormap
from matplotlib.layout_engine import ConstrainedLayoutEngine
from skimage.segmentation import find_boundaries

from bec_ray.evaluation.benchmark import pool_by_method
from bec_ray.evaluation.illustration import colouring_stages, first_scene, truth_and_answer
from bec_ray.phase.result import CHARGE_NOTE, Reconstruction
from bec_ray.plots.reconstruction import draw_flow
from bec_ray.plots.style import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION, Figure

_STYLES = ((BLUE, "o"), (VERMILION, "s"), (GREEN, "^"), (PURPLE, "D"), (ORANGE, "v"), (SKY, "P"))
_ABOVE_LEGENDS = (0, 0.06, 1, 0.94)
_SCORES = {"recall": "Recall", "precision": "Precision", "colouring": "Colouring accuracy"}


def paper_figures(
    dataset: str | Path,
    scores: Iterable[str | Path] = (),
    model: str | Path | None = None,
    energy: float = 23,
) -> dict[str, Callable[[], Figure]]:
    """What draws each figure, by its file's name. Figs. 2 and 5 need `scores` from `evaluate`."""
    methods = pool_by_method(scores)
    scene, weights = first_scene(dataset, energy), str(model) if model else None
    title = f"A simulated cloud at E = {energy:g}, imaged with a background"
    figures: dict[str, Callable[[], Figure]] = {
        "phase-fig1.png": lambda: plot_beside_truth(*truth_and_answer(scene, weights), title),
        "phase-fig4.png": lambda: plot_colouring(*colouring_stages(scene, weights), title),
    }
    for number, background, words in ((2, True, "with a"), (5, False, "without")):
        if methods[background]:
            shown = methods[background], f"Simulated images {words} background"
            figures[f"phase-fig{number}.png"] = partial(plot_scores, *shown)
    return figures


def plot_beside_truth(truth: Reconstruction, found: Reconstruction, title: str) -> Figure:
    """Fig. 1: the true current and vortices, and those that a method found."""
    figure = Figure(figsize=(11, 7), dpi=100, layout=ConstrainedLayoutEngine(rect=_ABOVE_LEGENDS))
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    draw_flow(left, truth, "(a) Truth")
    draw_flow(right, found, "(b) Networks, from the density alone")
    left.set_ylabel("y (oscillator lengths)")
    figure.suptitle(f"{title}\n{CHARGE_NOTE} (b) has the overall sign of (a).")
    return figure


def plot_scores(methods: Mapping[str, pa.Table], title: str) -> Figure:
    """Figs. 2 and 5, from each method's scores pooled by energy."""
    figure = Figure(figsize=(10, 7), dpi=90, layout="constrained")
    error, *others = figure.subplots(2, 2, sharex=True).ravel()
    fullest = max(methods.values(), key=lambda table: sum(table["images"].to_pylist()))
    error.plot(fullest["energy"], fullest["gradient_square"], "--", c=GREY, label="mean |∇φ|²")
    for (name, table), (colour, marker) in zip(methods.items(), cycle(_STYLES)):
        label = f"{name}: {sum(table['images'].to_pylist())} images"
        for axes, score in zip([error, *others], ["gradient_error", *_SCORES], strict=True):
            axes.plot(table["energy"], table[score], c=colour, marker=marker, ms=4, label=label)
    error.set(title="(a) Squared error of ∇φ", ylabel="rad² per oscillator length²")
    error.set_yscale("symlog", linthresh=0.1)  # an exact method's error is 0
    error.set_ylim(-0.01, None)
    for axes, letter, name in zip(others, "bcd", _SCORES.values(), strict=True):
        axes.set_title(f"({letter}) {name}")
        axes.set_ylim(min(0.9, axes.get_ylim()[0]), 1.005)
    for axes in [error, *others]:
        axes.grid(alpha=0.3)
    for axes in others[1:]:
        axes.set_xlabel("energy per atom (ħω)")
    figure.legend(*error.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.suptitle(title)
    return figure


def plot_colouring(
    border: np.ndarray,
    distance: np.ndarray,
    regions: np.ndarray,
    signs: Mapping[str, np.ndarray],
    title: str,
) -> Figure:
    """Fig. 4: the stages of the watershed for ∂ₓφ, and then each named map of its `signs`."""
    figure = Figure(figsize=(10.5, 7.4), dpi=90, layout="constrained")
    shades = 0.25 + 0.75 * np.random.default_rng(0).random(regions.max() + 1)
    shaded = np.where(find_boundaries(regions, mode="inner"), 0.0, shades[regions])
    panels: list[tuple[str, np.ndarray, str | ListedColormap]] = [
        ("Probability of a border", border, "cividis"),
        ("Distance from a border (pixels)", distance, "cividis"),
        (f"{regions.max() + 1} watershed regions", shaded, "gray"),
        *((name, values, ListedColormap([BLUE, ORANGE])) for name, values in signs.items()),
    ]
    for i, (name, values, colours) in enumerate(panels):
        axes = figure.add_subplot(2, 3, i + 1, title=f"({'abcdef'[i]}) {name}")
        shown = axes.imshow(np.ma.masked_where(regions < 0, values), colours, origin="lower")
        shown.set_interpolation("nearest")
        axes.set_axis_off()
        if i < 2:
            figure.colorbar(shown, shrink=0.6)
    figure.suptitle(title)
    figure.supxlabel("Orange: ∂ₓφ > 0. Blue: ∂ₓφ < 0. Each has the truth's overall sign.", size=10)
    return figure
