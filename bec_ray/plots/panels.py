"""The panels of a reconstruction: its image with the vortices, its phase, and its current."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from numpy.lib.stride_tricks import sliding_window_view

from bec_ray.imaging.pixels import block_means
from bec_ray.pgpe.basis import pixel_axes
from bec_ray.phase.result import Reconstruction
from bec_ray.plots.style import SKY, VERMILION, YELLOW

DENSITY_COLOURS = colormaps["gray"].with_extremes(bad="#5a4468")
PHASE_COLOURS = colormaps["twilight"]
# A charge shows as a sign beside its ring, as well as in colour.
_CHARGES = {1: ("+", VERMILION, "+1"), -1: ("_", SKY, "−1"), 0: ("o", YELLOW, "sign unknown")}
_DOUBTFUL, _MOST_LABELS = 0.9, 30  # a lower probability is also written, for so many vortices
_ARROWS = 30  # along each axis
_MOST_PIXELS = 700  # drawn along each axis, which is as many as the largest panel shows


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
    """The part of the image that holds the cloud and every vortex.

    Lengths count from the first pixel, as `x_um` and `y_um` do, or from another pixel `origin`.
    """

    def __init__(self, result: Reconstruction, origin: tuple[float, float] | None = (0, 0)) -> None:
        self._result, self._pixel = result, result.pixel_um or result.pixel_x0
        x, y = pixel_axes(result.image.shape, self._pixel, origin)
        across, down = (result.vortices[name].to_numpy() for name in "xy")
        self._vortices = complex(x[0], y[0]) + self._pixel * (across + 1j * down)
        self.has_field = bool(np.isfinite(result.psi).any())
        if self.has_field:
            amplitude = np.nan_to_num(abs(result.psi))
            bright = amplitude >= 0.07 * amplitude.max()
            cloud_x, cloud_y = x[bright.any(axis=0)], y[bright.any(axis=1)]
        else:
            cloud_x, cloud_y = (a[span] for a, span in zip((x, y), _cloud(result), strict=True))
        along_x, columns = _round_span(x, np.append(cloud_x, self._vortices.real), self._pixel)
        along_y, rows = _round_span(y, np.append(cloud_y, self._vortices.imag), self._pixel)
        self.frame = Frame("µm" if result.pixel_um else "oscillator lengths", along_x, along_y)
        stride = 1 + max(np.ptp(rows), np.ptp(columns)) // _MOST_PIXELS
        self._window = np.s_[rows[0] : rows[-1] + 1 : stride, columns[0] : columns[-1] + 1 : stride]
        self._x, self._y = x[self._window[1]], y[self._window[0]]
        self._step = stride * self._pixel
        self._amplitude = np.nan_to_num(abs(result.psi[self._window]))

    def draw_density(self, axes: Axes) -> tuple[float, float]:
        """Returns the values at the ends of the colour scale, which a few wild pixels pass."""
        image = np.ma.masked_invalid(self._result.image[self._window])
        low, high = np.percentile(image.compressed(), [0.5, 99.9]) if image.count() else (0, 0)
        high = high if high > low else low + max(abs(low), 1)
        self._show(axes, DENSITY_COLOURS((image - low) / (high - low), bytes=True))
        return float(low), float(high)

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
                width=0.0033,
                pivot="mid",
            )

    def draw_vortices(self, axes: Axes, *, ringed: bool = True) -> list[Line2D]:
        """A ring around each core, closed as far as the vortex is probable, and its sign beside it.

        If they are not `ringed`, the sign stands on the core. Returns the marks of a legend.
        """
        z, radius = self._vortices, ringed * self._ring_radius()
        charges, key = self._result.vortices["charge"].to_numpy(), []
        turns = np.nan_to_num(self.probability, nan=1)[:, None] * np.linspace(0, 1, 25)
        rings = z[:, None] + 1j * radius * np.exp(-2j * np.pi * turns)
        for charge, (marker, colour, name) in _CHARGES.items():
            if not (these := charges == charge).any():
                continue
            if ringed:
                lines = list(np.stack([rings[these].real, rings[these].imag], axis=-1))
                # A dark rim keeps a ring in sight on a bright cloud.
                for ink, width in (("#00000080", 2.8), (colour, 1.4)):
                    axes.add_collection(LineCollection(lines, colors=ink, lw=width), autolim=False)
            style: dict[str, Any] = {"marker": marker, "c": colour, "ls": "", "mfc": "none"}
            if charge or not ringed:
                beside = z[these] + 1.15 * radius * (1 + 1j)
                axes.plot(beside.real, beside.imag, ms=6, mew=1.6, **style)
            key.append(Line2D([], [], label=f"{name} ({these.sum()})", ms=8, mew=1.6, **style))
        return key

    def write_probabilities(self, axes: Axes) -> None:
        """Each on the side of its ring that is furthest from other cores and labels."""
        chance, taken = self.probability, list(self._vortices)
        span = max(np.ptp(self.frame.x), np.ptp(self.frame.y))
        sides = (self._ring_radius() + span / 45) * np.exp(-0.25j * np.pi * np.arange(8))
        box = {"facecolor": "black", "alpha": 0.55, "linewidth": 0, "pad": 0.6}
        for index in np.argsort(chance)[: min((chance < _DOUBTFUL).sum(), _MOST_LABELS)]:
            room = abs(taken[index] + sides[:, None] - np.delete(taken, index))
            taken.append(at := taken[index] + sides[room.min(axis=1, initial=span).argmax()])
            text = f"{chance[index]:.2f}"
            axes.text(at.real, at.imag, text, c="white", size=8, ha="center", va="center", bbox=box)

    @property
    def probability(self) -> np.ndarray:
        """Of each vortex, and NaN if the result has none."""
        vortices = self._result.vortices
        if "probability" not in vortices.column_names:
            return np.full(len(vortices), np.nan)
        return np.asarray(vortices["probability"].to_numpy())

    def _ring_radius(self) -> float:
        """Wide enough to leave a core in sight, while most rings stay clear of their neighbours."""
        span, z = max(np.ptp(self.frame.x), np.ptp(self.frame.y)), self._vortices
        apart = np.sort(abs(z[:200, None] - z), axis=1)
        spacing = np.median(apart[:, 1]) if len(z) > 1 else np.inf
        return float(np.clip(0.42 * spacing, span / 110, span / 30))

    def _show(self, axes: Axes, colours: np.ndarray) -> None:
        half = self._step / 2
        extent = self._x[0] - half, self._x[-1] + half, self._y[0] - half, self._y[-1] + half
        axes.imshow(colours, origin="lower", extent=extent, interpolation="nearest")


def _cloud(result: Reconstruction) -> tuple[slice, slice]:
    """The columns and rows of what stands above the image's background, with a margin."""
    left, top, width, height = result.details.get("roi", (0, 0, *result.image.shape[::-1]))
    stride = 1 + min(width, height) // 256
    size = 1 + min(width, height) // (40 * stride)
    blocks = block_means(result.image[top : top + height, left : left + width], size, stride)
    bright = np.ones((1, 1), bool)
    if min(blocks.shape) >= 8 and np.isfinite(blocks).any():
        blocks = np.nan_to_num(blocks - np.nanpercentile(blocks, 20))
        blocks = np.median(sliding_window_view(np.pad(blocks, 1), (3, 3)), axis=(2, 3))
        bright = blocks >= 0.15 * blocks.max()

    def span(axis: int, start: int, length: int) -> slice:
        filled = np.ravel(bright.any(axis))
        low, high = (np.flatnonzero(filled)[[0, -1]] + np.array([0, 1])) * length / len(filled)
        spare = 0.1 * (high - low)
        return slice(start + int(max(low - spare, 0)), start + int(min(high + spare, length)))

    return span(0, left, width), span(1, top, height)


def _round_span(
    places: np.ndarray, shown: np.ndarray, pixel: float
) -> tuple[tuple[float, float], np.ndarray]:
    """Round limits about the `shown` places of one axis, and the pixels that lie between them."""
    low, high = shown.min() - pixel / 2, shown.max() + pixel / 2
    step = 2 ** np.round(np.log2((high - low) / 16))
    low = max(step * np.floor(low / step), places[0] - pixel / 2)
    high = min(step * np.ceil(high / step), places[-1] + pixel / 2)
    inside = (places > low - pixel / 2) & (places < high + pixel / 2)
    return (float(low), float(high)), np.flatnonzero(inside)
