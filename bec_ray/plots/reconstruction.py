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

from bec_ray.phase.result import CHARGE_NOTE, Reconstruction
from bec_ray.plots.panels import DENSITY_COLOURS, PHASE_COLOURS, Frame, View
from bec_ray.plots.style import Figure

_TITLES = "Density (input)", "Phase (rad), grey where empty", "Current ρ∇φ and vortices"
_STAMPING = threading.Lock()


def plot_reconstruction(result: Reconstruction, title: str | None = None) -> Figure:
    view = View(result)
    sheet = _Sheet(view.frame, _has_field(result))
    sheet.fill(result, view, title)
    return sheet.figure


def reconstruction_png(result: Reconstruction, title: str | None = None) -> bytes:
    """The same picture, on empty axes that were drawn once."""
    view = View(result)
    with _STAMPING:
        return _kept_sheet(view.frame, _has_field(result)).stamp(result, view, title)


def draw_flow(axes: Axes, result: Reconstruction, title: str) -> None:
    """Current arrows and vortex markers over the field's density, as in the paper's Fig. 1."""
    view = View(result)
    view.frame.apply(axes, title)
    view.draw_current(axes)
    view.draw_vortices(axes)


def _has_field(result: Reconstruction) -> bool:
    return bool(np.isfinite(result.psi).any())


class _Sheet:
    """The empty axes of the picture. Making them takes longer than a reconstruction does."""

    def __init__(self, frame: Frame, field: bool) -> None:
        self.figure = figure = Figure(figsize=(13.5, 5.2), dpi=100)
        self._heading = figure.text(0.06, 0.95, "", fontsize=13, weight="bold", parse_math=False)
        self._reason = figure.text(0.06, 0.935, "", va="top", parse_math=False)
        self._panels = []
        for place, title in enumerate(_TITLES if field else _TITLES[:1]):
            self._panels.append(panel := figure.add_axes((0.06 + 0.325 * place, 0.13, 0.27, 0.7)))
            frame.apply(panel, title)
            panel.tick_params(labelleft=not place)
        self._panels[0].set_ylabel(f"y ({frame.unit})")
        self._scale = _colour_bar(self._panels[0], DENSITY_COLOURS)
        if field:
            self._panels[1].set_facecolor("0.6")
            _colour_bar(self._panels[1], PHASE_COLOURS).set_yticks([0, 0.5, 1], ["−π", "0", "π"])
            figure.text(0.06, 0.015, f"{CHARGE_NOTE} The phase has an arbitrary offset.")

    def fill(self, result: Reconstruction, view: View, title: str | None) -> None:
        verdict = result.verdict
        self._heading.set_text(f"{title}: {verdict}" if title else verdict.capitalize())
        self._reason.set_text(textwrap.fill(result.reason, 170))
        self._scale.set_ylim(*view.draw_density(self._panels[0]))
        if len(self._panels) > 1:
            view.draw_phase(self._panels[1])
            view.draw_current(self._panels[2])
        view.draw_vortices(self._panels[-1])

    def stamp(self, result: Reconstruction, view: View, title: str | None) -> bytes:
        """Fill the sheet, draw only what that added, and empty it again."""
        canvas, blank = self._blank
        canvas.restore_region(blank)
        try:
            self.fill(result, view, title)
            edges = [spine for panel in self._panels for spine in panel.spines.values()]
            for artist in (*self._added(), *edges, self._heading, self._reason, self._scale.yaxis):
                self.figure.draw_artist(artist)
        finally:
            for artist in self._added():
                artist.remove()
        return bytes(png_encode(np.asarray(canvas.buffer_rgba()), level=1, filter=PNG.FILTER.UP))

    def _added(self) -> list[Artist]:
        kinds = ((*p.images, *p.collections, *p.lines, p.get_legend()) for p in self._panels)
        return [artist for artists in kinds for artist in artists if artist]

    @cached_property
    def _blank(self) -> tuple[Any, Any]:
        canvas = FigureCanvasAgg(self.figure)
        self._scale.yaxis.set_visible(False)
        canvas.draw()
        self._scale.yaxis.set_visible(True)
        return canvas, canvas.copy_from_bbox(self.figure.bbox)


_kept_sheet = lru_cache(maxsize=8)(_Sheet)


def _colour_bar(panel: Axes, colours: Colormap) -> Axes:
    """Its colours stay in place whatever its limits are."""
    bar = panel.inset_axes((1.02, 0, 0.035, 1), xticks=[], ylim=(0, 1))
    bar.yaxis.tick_right()
    ramp = np.linspace(1, 0, 256)[:, None]
    bar.imshow(ramp, colours, aspect="auto", extent=(0, 1, 0, 1), transform=bar.transAxes)
    return bar
