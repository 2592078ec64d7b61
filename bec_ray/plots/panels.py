"""The panels of a reconstruction: its image, phase and current, and its field at release."""

import numpy as np
import pyarrow as pa
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from numpy.lib.stride_tricks import sliding_window_view

from bec_ray.imaging.pixels import block_means
from bec_ray.pgpe.basis import pixel_axes
from bec_ray.phase.result import Reconstruction
from bec_ray.plots.plane import Pair, Plane, covered

DENSITY_COLOURS = colormaps["gray"].with_extremes(bad="#5a4468")
PHASE_COLOURS = colormaps["twilight"]
DIFFERENCE_COLOURS = colormaps["RdBu_r"].with_extremes(bad="0.6")
# Hues of nearly one lightness, which leaves the brightness free to show the density.
_TURNS = np.linspace(-np.pi, np.pi, 256)[:, None]
HUES = ListedColormap(0.7 + np.cos(_TURNS + np.array([0, 2.7, -1.6])) * [0.3, 0.15, 0.3])
_ARROWS = 30  # along each axis


class View(Plane):
    """The part of the image that holds the cloud and every vortex.

    Lengths count from the first pixel, as `x_um` and `y_um` do, or from another pixel `origin`.
    """

    def __init__(self, result: Reconstruction, origin: tuple[float, float] | None = (0, 0)) -> None:
        self._result, pixel = result, result.pixel_um or result.pixel_x0
        x, y = pixel_axes(result.image.shape, pixel, origin)
        across, down = (result.vortices[name].to_numpy() for name in "xy")
        places = complex(x[0], y[0]) + pixel * (across + 1j * down)
        self.has_field = bool(np.isfinite(result.psi).any())
        if self.has_field and result.predicted is None:
            cloud = covered((x, y), result.psi)
        else:  # after a flight, the field has a faint halo that fills the frame
            columns, rows = _cloud(result)
            cloud = x[columns], y[rows]
        unit = "µm" if result.pixel_um else "oscillator lengths"
        super().__init__((x, y), pixel, unit, cloud, result.vortices, places)
        self._amplitude = np.nan_to_num(abs(result.psi[self._window]))

    def draw_density(self, axes: Axes) -> tuple[float, float]:
        """Returns the values at the ends of the colour scale, which a few wild pixels pass."""
        image = np.ma.masked_invalid(self._result.image[self._window])
        low, high = np.percentile(image.compressed(), [0.5, 99.9]) if image.count() else (0, 0)
        high = high if high > low else low + max(abs(low), 1)
        self._show(axes, DENSITY_COLOURS((image - low) / (high - low), bytes=True))
        return float(low), float(high)

    def draw_predicted(self, axes: Axes, predicted: np.ndarray, low: float, high: float) -> None:
        image = np.ma.masked_invalid(predicted[self._window])
        self._show(axes, DENSITY_COLOURS((image - low) / (high - low), bytes=True))

    def draw_difference(self, axes: Axes, predicted: np.ndarray) -> tuple[float, float]:
        """Returns the values at the ends of the colour scale."""
        left = np.ma.masked_invalid(self._result.image[self._window] - predicted[self._window])
        reach = float(left.count() and np.percentile(abs(left.compressed()), 99.9)) or 1.0
        self._show(axes, DIFFERENCE_COLOURS(0.5 + left / (2 * reach), bytes=True))
        return -reach, reach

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


class ReleaseView(Plane):
    """The field at release, with those vortices whose places in it are known."""

    def __init__(self, psi: np.ndarray, axes_um: Pair, vortices: pa.Table) -> None:
        places = vortices["x_trap_um"].to_numpy() + 1j * vortices["y_trap_um"].to_numpy()
        known, step = np.isfinite(places), float(axes_um[0][1] - axes_um[0][0])
        cloud = covered(axes_um, psi)
        super().__init__(axes_um, step, "µm", cloud, vortices.filter(known), places[known])
        self._psi = np.nan_to_num(psi[self._window])

    def draw_field(self, axes: Axes) -> None:
        """The density as brightness, and the phase as hue."""
        density = abs(self._psi) ** 2
        colours = HUES(np.angle(self._psi) / (2 * np.pi) + 0.5)[..., :3]
        self._show(
            axes, colours * (density / (np.percentile(density, 99) or 1)).clip(0, 1)[..., None]
        )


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
