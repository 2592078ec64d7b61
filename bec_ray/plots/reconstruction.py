"""The picture of a reconstruction: as a figure, or quickly as a PNG file."""

import textwrap
import threading
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from imagecodecs import PNG, png_encode
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import Colormap
from matplotlib.text import Text

from bec_ray.phase.result import Reconstruction
from bec_ray.plots.panels import (
    DENSITY_COLOURS,
    DIFFERENCE_COLOURS,
    HUES,
    PHASE_COLOURS,
    ReleaseView,
    View,
)
from bec_ray.plots.plane import Frame
from bec_ray.plots.style import Figure

_RING_NOTE = "A ring is closed as far as its vortex is probable; the lowest values are written."
_TITLES = {
    "image": "",
    "phase": "Phase (rad), grey where empty",
    "current": "Current ρ∇φ",
    "shot": "The shot",
    "predicted": "Predicted by the answer",
    "difference": "The shot minus the prediction",
    "release": "At release: density, and phase (rad) as hue",
}
_COLOURS = {"phase": PHASE_COLOURS, "difference": DIFFERENCE_COLOURS, "release": HUES}
_KEY: dict[str, Any] = {"ncols": 3, "frameon": False, "handletextpad": 0.1}
_STAMPING = threading.Lock()


def plot_reconstruction(result: Reconstruction, title: str | None = None) -> Figure:
    contents = _Contents(result, title)
    sheet = _Sheet(contents.panels)
    sheet.fill(contents)
    return sheet.figure


def reconstruction_png(result: Reconstruction, title: str | None = None) -> bytes:
    """The same picture, on empty axes that were drawn once."""
    contents = _Contents(result, title)
    with _STAMPING:
        return _kept_sheet(contents.panels).stamp(contents)


def draw_flow(axes: Axes, result: Reconstruction, title: str) -> None:
    """Current arrows and vortex markers over the field's density, as in the paper's Fig. 1."""
    view = View(result, origin=result.centre)
    view.frame.apply(axes, title)
    view.draw_current(axes)
    if key := view.draw_vortices(axes, ringed=False):
        axes.legend(handles=key, loc="upper center", bbox_to_anchor=(0.5, -0.1), **_KEY)


class _Contents:
    """What one result has to show. `panels` has the name and the frame of each."""

    def __init__(self, result: Reconstruction, title: str | None) -> None:
        self.result, self.title, self.view = result, title, View(result)
        self.release, psi, axes = None, result.psi_trap, result.trap_axes_um
        if psi is not None and axes is not None:
            self.release = ReleaseView(psi, axes, result.vortices)
        if result.predicted is not None:
            names = ["shot", "predicted", "difference"]
        elif self.release:
            names = ["shot"]
        else:
            names = ["image", "phase", "current"] if self.view.has_field else ["image"]
        self.panels = tuple((name, self.view.frame) for name in names)
        if self.release:
            self.panels += (("release", self.release.frame),)


class _Sheet:
    """The empty axes of the picture. Making them takes longer than a reconstruction does."""

    def __init__(self, panels: tuple[tuple[str, Frame], ...]) -> None:
        (width, height), places = _layout([name for name, _ in panels])
        self.figure = figure = Figure(figsize=(width, height), dpi=100)
        self._inches, self._letters = figure.dpi_scale_trans, int(13 * (width - 1))
        self._heading = self._text(height - 0.3, size=13, weight="bold")
        self._reason = self._text(height - 0.4, va="top")
        self._notes = self._text(0.1, size=9, c="0.3")
        self._panels: dict[str, Axes] = {}
        self._scales: dict[str, Axes] = {}  # the colour bars whose numbers change with the shot
        for (name, frame), (left, bottom, side) in zip(panels, places, strict=True):
            box = left / width, bottom / height, side / width, side / height
            self._panels[name] = axes = figure.add_axes(box)
            frame.apply(axes, _TITLES[name])
            if left == places[0][0]:
                axes.set_ylabel(f"y ({frame.unit})")
            if bottom > places[-1][1]:
                axes.set_xlabel("")
            if name == "current":
                continue
            bar = _colour_bar(axes, _COLOURS.get(name, DENSITY_COLOURS))
            if name in ("phase", "release"):
                axes.set_facecolor("0.6" if name == "phase" else "black")
                bar.set_yticks([0, 0.5, 1], ["−π", "0", "π"])
            else:
                self._scales[name] = bar

    def _text(self, height: float, **style: Any) -> Text:
        return self.figure.text(0.5, height, "", transform=self._inches, parse_math=False, **style)

    def fill(self, contents: _Contents) -> None:
        result, view, title, panels = contents.result, contents.view, contents.title, self._panels
        (first, image), *_ = panels.items()
        verdict, has_phase = result.verdict, bool({"phase", "release"} & panels.keys())
        self._heading.set_text(f"{title}: {verdict}" if title else verdict.capitalize())
        self._reason.set_text(textwrap.fill(result.reason, self._letters, max_lines=3))
        limits = {first: view.draw_density(image)}
        if key := view.draw_vortices(image):
            corner = {"bbox_to_anchor": (0.35, 0.38), "bbox_transform": self._inches}
            image.legend(handles=key, loc="lower left", borderaxespad=0, **corner, **_KEY)
        view.write_probabilities(image)
        notes = [_RING_NOTE] * bool((view.probability < 1).any())
        if has_phase or result.vortices["charge"].to_numpy().any():
            notes.append(result.charge_note + " The phase has an arbitrary offset." * has_phase)
        self._notes.set_text("\n".join(notes))
        if "phase" in panels:
            view.draw_phase(panels["phase"])
            view.draw_current(panels["current"])
        if result.predicted is not None:
            limits["predicted"] = limits[first]
            view.draw_predicted(panels["predicted"], result.predicted, *limits[first])
            limits["difference"] = view.draw_difference(panels["difference"], result.predicted)
        if contents.release:
            contents.release.draw_field(panels["release"])
            contents.release.draw_vortices(panels["release"])
        for name, scale in self._scales.items():
            scale.set_ylim(*limits[name])

    def stamp(self, contents: _Contents) -> bytes:
        """Fill the sheet, draw only what that added, and empty it again."""
        canvas, blank = self._blank
        canvas.restore_region(blank)
        try:
            self.fill(contents)
            edges = [spine for panel in self._panels.values() for spine in panel.spines.values()]
            numbers = [scale.yaxis for scale in self._scales.values()]
            for artist in (*self._added(), *edges, *self.figure.texts, *numbers):
                self.figure.draw_artist(artist)
        finally:
            for artist in self._added():
                artist.remove()
        return bytes(png_encode(np.asarray(canvas.buffer_rgba()), level=1, filter=PNG.FILTER.UP))

    def _added(self) -> list[Artist]:
        kinds = (
            (*p.images, *p.collections, *p.lines, *p.texts, p.get_legend())
            for p in self._panels.values()
        )
        return [artist for artists in kinds for artist in artists if artist]

    @cached_property
    def _blank(self) -> tuple[Any, Any]:
        canvas = FigureCanvasAgg(self.figure)
        for scale in self._scales.values():
            scale.yaxis.set_visible(False)
        canvas.draw()
        for scale in self._scales.values():
            scale.yaxis.set_visible(True)
        return canvas, canvas.copy_from_bbox(self.figure.bbox)


_kept_sheet = lru_cache(maxsize=8)(_Sheet)


def _layout(names: list[str]) -> tuple[tuple[float, float], list[tuple[float, float, float]]]:
    """The sheet's width and height, and each panel's left, bottom and side, in inches."""
    if names[0] == "image":
        places = [(0.85, 1.15, 6.1), (8.3, 4.45, 2.65), (8.3, 1.15, 2.65)]
        return (11.7 if len(names) > 1 else 8, 8.2), places[: len(names)]
    # Images that are to be compared have one size.
    rows, columns, side = (2, 2, 4.3) if len(names) == 4 else (1, len(names), 3.6)
    across, up = side + 1.35, side + 0.7
    places = [
        (0.85 + across * column, 1.15 + up * row, side)
        for row in reversed(range(rows))
        for column in range(columns)
    ]
    return (0.4 + across * columns, 1.7 + up * rows), places


def _colour_bar(panel: Axes, colours: Colormap) -> Axes:
    """Its colours stay in place whatever its limits are."""
    bar = panel.inset_axes((1.02, 0, 0.035, 1), xticks=[], ylim=(0, 1))
    bar.yaxis.tick_right()
    ramp = np.linspace(1, 0, 256)[:, None]
    bar.imshow(ramp, colours, aspect="auto", extent=(0, 1, 0, 1), transform=bar.transAxes)
    return bar
