"""The picture of a reconstruction: density, phase, and current with the signed vortices."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from bec_ray.pgpe.basis import pixel_axes
from bec_ray.phase.result import CHARGE_NOTE, Reconstruction
from bec_ray.plots.style import BLUE, GREY, VERMILION, Figure

# Charges differ in shape as well as in colour.
_MARKERS = {1: ("+", VERMILION, "+1"), -1: ("_", BLUE, "−1"), 0: ("x", GREY, "undetermined")}
_ARROWS = 30  # along each axis
_MOST_PIXELS = 512  # drawn along each axis, which is more than a panel shows


def plot_reconstruction(result: Reconstruction, title: str | None = None) -> Figure:
    # The layout is fixed, because solving for one takes longer than the reconstruction.
    figure = Figure(figsize=(13.5, 5.2), dpi=100)
    panels = [figure.add_axes((0.05 + 0.325 * i, 0.13, 0.27, 0.7)) for i in range(3)]
    heading = f"{title}: {result.verdict}" if title else result.verdict.capitalize()
    figure.text(0.05, 0.95, heading, fontsize=13, weight="bold", parse_math=False)
    figure.text(0.05, 0.935, textwrap.fill(result.reason, 170), va="top", parse_math=False)
    view = _View(result)
    shown = view.show(panels[0], "Density (input)", view.crop(result.image), cmap="cividis")
    figure.colorbar(shown, panels[0].inset_axes((1.02, 0, 0.035, 1)))
    panels[0].set_ylabel(f"y ({view.unit})")
    if np.isfinite(result.psi).any():
        _draw_phase(panels[1], result, view)
        draw_flow(panels[2], result, "Current ρ∇φ and vortices")
        for panel in panels[1:]:
            panel.tick_params(labelleft=False)
        figure.text(0.05, 0.015, f"{CHARGE_NOTE} The phase has an arbitrary offset.")
    else:
        for panel in panels[1:]:
            panel.remove()
        _draw_vortices(panels[0], result, view)
    return figure


def draw_flow(axes: Axes, result: Reconstruction, title: str) -> None:
    """Current arrows and vortex markers over the field's density, as in the paper's Fig. 1."""
    view = _View(result)
    density = np.nan_to_num(abs(view.crop(result.psi)) ** 2)
    view.show(axes, title, density, cmap="Greys", vmin=0, vmax=2.2 * density.max())
    stride = max(1, max(density.shape) // _ARROWS)
    current = np.nan_to_num(density * view.crop(result.phase_gradient))[:, ::stride, ::stride]
    speed = np.hypot(*current)
    if (strong := speed > 0.04 * speed.max()).any():
        x, y = np.meshgrid(view.x[::stride], view.y[::stride])
        # The floor keeps rounding errors in a still cloud from being drawn as a flow.
        longest = max(np.percentile(speed[strong], 95), 0.05 * density.max())
        spacing = stride * view.step
        axes.quiver(
            *(values[strong] for values in (x, y, *current)),
            angles="xy",
            scale_units="xy",
            scale=longest / spacing / 1.3,
            width=0.0028,
            pivot="mid",
        )
    _draw_vortices(axes, result, view)


class _View:
    """The part of the frame that holds the cloud, and its coordinates about the trap's centre."""

    def __init__(self, result: Reconstruction) -> None:
        self.unit = "µm" if result.pixel_um else "oscillator lengths"
        self.pixel = result.pixel_um or result.pixel_x0
        x, y = pixel_axes(result.image.shape, self.pixel, result.centre)
        self.origin = x[0], y[0]
        density = np.nan_to_num(abs(result.psi))
        bright = density >= 0.07 * density.max()
        rows, columns = np.flatnonzero(bright.any(axis=1)), np.flatnonzero(bright.any(axis=0))
        stride = 1 + max(np.ptp(rows), np.ptp(columns)) // _MOST_PIXELS
        self._window = np.s_[rows[0] : rows[-1] + 1 : stride, columns[0] : columns[-1] + 1 : stride]
        self.x, self.y, self.step = x[self._window[1]], y[self._window[0]], stride * self.pixel

    def crop(self, values: np.ndarray) -> np.ndarray:
        return values[(..., *self._window)]

    def show(self, axes: Axes, title: str, values: np.ndarray, **style: Any) -> ScalarMappable:
        half = self.step / 2
        extent = self.x[0] - half, self.x[-1] + half, self.y[0] - half, self.y[-1] + half
        axes.set_title(title, y=1.0)
        axes.set_xlabel(f"x ({self.unit})")
        axes.locator_params(nbins=5)
        return axes.imshow(values, origin="lower", extent=extent, interpolation="nearest", **style)


def _draw_phase(axes: Axes, result: Reconstruction, view: _View) -> None:
    psi = view.crop(result.psi)
    scale = ScalarMappable(Normalize(-np.pi, np.pi), colormaps["twilight"])
    colours = scale.to_rgba(np.angle(psi))
    amplitude = np.nan_to_num(abs(psi))
    colours[..., 3] = np.minimum(5 * amplitude / amplitude.max(), 1) ** 2
    axes.set_facecolor("0.6")
    view.show(axes, "Phase (rad), grey where empty", colours)
    bar = axes.figure.colorbar(scale, axes.inset_axes((1.02, 0, 0.035, 1)))
    bar.set_ticks([-np.pi, 0, np.pi], labels=["−π", "0", "π"])


def _draw_vortices(axes: Axes, result: Reconstruction, view: _View) -> None:
    x, y, charges = (result.vortices[name].to_numpy() for name in ("x", "y", "charge"))
    x, y = view.origin[0] + view.pixel * x, view.origin[1] + view.pixel * y
    for charge, (marker, colour, name) in _MARKERS.items():
        if (these := charges == charge).any():
            label = f"{name} ({these.sum()})"
            axes.plot(x[these], y[these], marker, color=colour, ms=6, mew=1.5, label=label)
    if len(charges):
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=3, frameon=False)
