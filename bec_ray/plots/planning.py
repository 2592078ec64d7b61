"""A lab's simulated shots: against the time of flight, and beside its real ones."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bec_ray.plots.style import BLUE, GREEN, GREY, ORANGE, SKY, VERMILION, Figure

if TYPE_CHECKING:
    from bec_ray.evaluation.flights import FlightPlan

_CURVES = {
    "recall": ("recall", BLUE, "o-"),
    "signed": ("given a sign", GREY, "v:"),
    "right_signs": ("of those, right", GREEN, "s-"),
    "fidelity": ("fidelity", ORANGE, "D-"),
}


def draw_plan(plan: FlightPlan) -> Figure:
    figure = Figure(figsize=(10.5, 4.8), layout="constrained")
    figure.suptitle(plan.advice[0], fontsize="medium", wrap=True)
    picture, curves = figure.subplots(1, 2, width_ratios=(1, 1.25))
    shot = plan.shot
    _show(picture, shot.image, shot.pixel, plan.lab.density)
    for sign, colour, mark in ((1, VERMILION, "o"), (-1, SKY, "s")):
        at = shot.places[shot.charges == sign]
        label = f"{sign:+d} at release".replace("-", "−")
        picture.plot(at.real, at.imag, mark, color=colour, fillstyle="none", ms=9, label=label)
    picture.legend(loc="upper right", fontsize="small")
    picture.set(
        title=f"A simulated shot after {plan.best_ms:g} ms", xlabel="x (µm)", ylabel="y (µm)"
    )
    for name, (label, colour, style) in _CURVES.items():
        curves.errorbar(
            [*plan.flights], *plan.curve(name), fmt=style, color=colour, capsize=2, label=label
        )
    curves.axvline(plan.best_ms, color=GREY, linewidth=8, alpha=0.25, zorder=0)
    curves.set(xlabel="time of flight (ms)", ylim=(-0.03, 1.03), title="With standard errors")
    curves.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small", frameon=False)
    return figure


def draw_likeness(
    real: np.ndarray, simulated: Sequence[np.ndarray], pixel_um: float, density: float
) -> Figure:
    """Both in atoms per µm², on one scale of greys and of lengths."""
    figure = Figure(figsize=(2.7 * len(simulated), 5.6), layout="constrained")
    rows = figure.subplots(2, len(simulated), squeeze=False)
    reach = min(min(image.shape) for image in (real[0], *simulated)) * pixel_um / 2
    for row, images, name in zip(rows, (real, simulated), ("Your shots", "Simulated"), strict=True):
        for axes, image in zip(row, images, strict=False):
            _show(axes, image, pixel_um, density)
            y, x = (np.array(image.shape) - 1) * pixel_um / 2
            axes.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach), xticks=[], yticks=[])
        row[0].set_ylabel(name)
    figure.suptitle(f"Each is {2 * reach:.0f} µm wide.", fontsize="medium")
    return figure


def _show(axes: Axes, image: np.ndarray, pixel_um: float, density: float) -> None:
    high, wide = (np.array(image.shape) - 0.5) * pixel_um
    extent = (-pixel_um / 2, wide, -pixel_um / 2, high)
    axes.imshow(
        image, "gray", vmin=-0.3 * density, vmax=1.5 * density, origin="lower", extent=extent
    )
