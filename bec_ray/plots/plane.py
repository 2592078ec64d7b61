"""What every panel of a 2D gas shares: round axes about its cloud, and marks for its vortices."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from bec_ray.plots.style import SKY, VERMILION, YELLOW

# A charge shows as a sign beside its ring, as well as in colour.
_CHARGES = {1: ("+", VERMILION, "+1"), -1: ("_", SKY, "−1"), 0: ("o", YELLOW, "sign unknown")}
_DOUBTFUL, _MOST_LABELS = 0.9, 30  # a lower probability is also written, for so many vortices
_MOST_PIXELS = 700  # drawn along each axis, which is as many as the largest panel shows
_RIM = "#000000b0"  # keeps a mark in sight on a bright cloud

Pair = tuple[np.ndarray, np.ndarray]  # along x, and along y


class Frame(NamedTuple):
    """A panel's axes. Their limits are round, so that the shots of one run share them."""

    unit: str
    x: tuple[float, float]
    y: tuple[float, float]

    def apply(self, axes: Axes, title: str) -> None:
        axes.set(xlim=self.x, ylim=self.y, aspect="equal", xlabel=f"x ({self.unit})")
        axes.set_title(title, y=1.0)
        axes.locator_params(nbins=5)


class Plane:
    """The part of a grid that holds a cloud and every vortex.

    Args:
        axes, pixel, unit: the grid's places, the step between them, and the unit of both.
        cloud: the places along each axis that the cloud covers.
        table, places: the vortices, and where each stands, as x + iy.
    """

    def __init__(
        self, axes: Pair, pixel: float, unit: str, cloud: Pair, table: pa.Table, places: np.ndarray
    ) -> None:
        (x, y), self._table, self._vortices = axes, table, places
        along_x, columns = _round_span(x, np.append(cloud[0], places.real), pixel)
        along_y, rows = _round_span(y, np.append(cloud[1], places.imag), pixel)
        self.frame = Frame(unit, along_x, along_y)
        stride = 1 + max(np.ptp(rows), np.ptp(columns)) // _MOST_PIXELS
        self._window = np.s_[rows[0] : rows[-1] + 1 : stride, columns[0] : columns[-1] + 1 : stride]
        self._x, self._y = x[self._window[1]], y[self._window[0]]
        self._step = stride * pixel

    def draw_vortices(self, axes: Axes, *, ringed: bool = True) -> list[Line2D]:
        """A ring around each core, closed as far as the vortex is probable, and its sign beside it.

        If they are not `ringed`, the sign stands on the core. Returns the marks of a legend.
        """
        z, radius = self._vortices, ringed * self._ring_radius()
        charges, key = self._table["charge"].to_numpy(), []
        turns = np.nan_to_num(self.probability, nan=1)[:, None] * np.linspace(0, 1, 25)
        rings = z[:, None] + 1j * radius * np.exp(-2j * np.pi * turns)
        for charge, (marker, colour, name) in _CHARGES.items():
            if not (these := charges == charge).any():
                continue
            if ringed:
                lines = list(np.stack([rings[these].real, rings[these].imag], axis=-1))
                for ink, width in ((_RIM, 2.8), (colour, 1.4)):
                    axes.add_collection(LineCollection(lines, colors=ink, lw=width), autolim=False)
            style: dict[str, Any] = {"marker": marker, "c": colour, "ls": "", "mfc": "none"}
            if charge or not ringed:
                beside = z[these] + 1.15 * radius * (1 + 1j)
                rim = [withStroke(linewidth=3.6, foreground=_RIM, capstyle="projecting")] * ringed
                axes.plot(beside.real, beside.imag, ms=6, mew=1.6, path_effects=rim, **style)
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
        if "probability" not in self._table.column_names:
            return np.full(len(self._table), np.nan)
        return np.asarray(self._table["probability"].to_numpy())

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


def covered(axes: Pair, psi: np.ndarray) -> Pair:
    """The places along each axis at which a field is bright enough to show."""
    amplitude = np.nan_to_num(abs(psi))
    bright = amplitude >= 0.07 * amplitude.max()
    return axes[0][bright.any(axis=0)], axes[1][bright.any(axis=1)]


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
