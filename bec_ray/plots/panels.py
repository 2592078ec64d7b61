"""The panels of a reconstruction: its density, its phase, and its current with the vortices."""

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from bec_ray.pgpe.basis import pixel_axes
from bec_ray.phase.result import Reconstruction
from bec_ray.plots.style import BLUE, GREY, VERMILION

DENSITY_COLOURS, PHASE_COLOURS = colormaps["cividis"], colormaps["twilight"]
# Charges differ in shape as well as in colour.
_MARKERS = {1: ("+", VERMILION, "+1"), -1: ("_", BLUE, "−1"), 0: ("x", GREY, "undetermined")}
_ARROWS = 30  # along each axis
_MOST_PIXELS = 512  # drawn along each axis, which is more than a panel shows


class Frame(NamedTuple):
    """A panel's axes. Their limits are round, so that the shots of one run share them."""

    unit: str
    x: tuple[float, float]
    y: tuple[float, float]

    def apply(self, axes: Axes, title: str) -> None:
        axes.set(xlim=self.x, ylim=self.y, aspect="equal", xlabel=f"x ({self.unit})")
        axes.set_title(title, y=1.0)
        axes.locator_params(nbins=5)


class View:
    """The part of the image that holds the cloud, with coordinates about the trap's centre."""

    def __init__(self, result: Reconstruction) -> None:
        self._result, self._pixel = result, result.pixel_um or result.pixel_x0
        x, y = pixel_axes(result.image.shape, self._pixel, result.centre)
        self._origin = x[0], y[0]
        amplitude = np.nan_to_num(abs(result.psi))
        bright = amplitude >= 0.07 * amplitude.max()
        (along_x, columns), (along_y, rows) = (
            _round_span(places, bright.any(axis), self._pixel) for axis, places in enumerate((x, y))
        )
        self.frame = Frame("µm" if result.pixel_um else "oscillator lengths", along_x, along_y)
        stride = 1 + max(np.ptp(rows), np.ptp(columns)) // _MOST_PIXELS
        self._window = np.s_[rows[0] : rows[-1] + 1 : stride, columns[0] : columns[-1] + 1 : stride]
        self._x, self._y = x[self._window[1]], y[self._window[0]]
        self._step, self._amplitude = stride * self._pixel, amplitude[self._window]

    def draw_density(self, axes: Axes) -> tuple[float, float]:
        """Returns the values at the ends of the colour scale."""
        image = np.ma.masked_invalid(self._result.image[self._window])
        low, high = (float(image.min()), float(image.max())) if image.count() else (0, 0)
        high = high if high > low else low + max(abs(low), 1)
        self._show(axes, DENSITY_COLOURS((image - low) / (high - low), bytes=True))
        return low, high

    def draw_phase(self, axes: Axes) -> None:
        turns = np.angle(self._result.psi[self._window]) / (2 * np.pi)
        colours = PHASE_COLOURS(turns + 0.5, bytes=True)
        colours[..., 3] = 255 * np.minimum(5 * self._amplitude / self._amplitude.max(), 1) ** 2
        self._show(axes, colours)

    def draw_current(self, axes: Axes) -> None:
        density = self._amplitude**2
        self._show(axes, colormaps["Greys"](density / (2.2 * density.max()), bytes=True))
        stride = max(1, max(density.shape) // _ARROWS)
        gradient = self._result.phase_gradient[(..., *self._window)]
        current = np.nan_to_num(density[::stride, ::stride] * gradient[:, ::stride, ::stride])
        speed = np.hypot(*current)
        if (strong := speed > 0.04 * speed.max()).any():
            x, y = np.meshgrid(self._x[::stride], self._y[::stride])
            # The floor keeps rounding errors in a still cloud from being drawn as a flow.
            longest = max(np.percentile(speed[strong], 95), 0.05 * density.max())
            axes.quiver(
                *(values[strong] for values in (x, y, *current)),
                angles="xy",
                scale_units="xy",
                scale=longest / (stride * self._step) / 1.3,
                width=0.0028,
                pivot="mid",
            )

    def draw_vortices(self, axes: Axes) -> None:
        x, y, charges = (self._result.vortices[name].to_numpy() for name in ("x", "y", "charge"))
        x, y = self._origin[0] + self._pixel * x, self._origin[1] + self._pixel * y
        for charge, (marker, colour, name) in _MARKERS.items():
            if (these := charges == charge).any():
                label = f"{name} ({these.sum()})"
                axes.plot(x[these], y[these], marker, color=colour, ms=6, mew=1.5, label=label)
        if len(charges):
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=3, frameon=False)

    def _show(self, axes: Axes, colours: np.ndarray) -> None:
        half = self._step / 2
        extent = self._x[0] - half, self._x[-1] + half, self._y[0] - half, self._y[-1] + half
        axes.imshow(colours, origin="lower", extent=extent, interpolation="nearest")


def _round_span(
    places: np.ndarray, bright: np.ndarray, pixel: float
) -> tuple[tuple[float, float], np.ndarray]:
    """Round limits about the bright pixels of one axis, and the pixels that lie between them."""
    low, high = places[bright][[0, -1]] + [-pixel / 2, pixel / 2]
    step = 2 ** np.round(np.log2((high - low) / 16))
    low = max(step * np.floor(low / step), places[0] - pixel / 2)
    high = min(step * np.ceil(high / step), places[-1] + pixel / 2)
    inside = (places > low - pixel / 2) & (places < high + pixel / 2)
    return (float(low), float(high)), np.flatnonzero(inside)
