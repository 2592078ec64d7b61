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

from bec_ray.phase.result import CHARGE_NOTE, Reconstruction
from bec_ray.plots.panels import DENSITY_COLOURS, PHASE_COLOURS, Frame, View
from bec_ray.plots.style import Figure

_RING_NOTE = "A ring is closed as far as its vortex is probable; the lowest values are written."
_HEIGHT = 8.2  # inches
_KEY: dict[str, Any] = {"ncols": 3, "frameon": False, "handletextpad": 0.1}
_STAMPING = threading.Lock()


def plot_reconstruction(result: Reconstruction, title: str | None = None) -> Figure:
    view = View(result)
    sheet = _Sheet(view.frame, view.has_field)
    sheet.fill(result, view, title)
    return sheet.figure


def reconstruction_png(result: Reconstruction, title: str | None = None) -> bytes:
    """The same picture, on empty axes that were drawn once."""
    view = View(result)
    with _STAMPING:
        return _kept_sheet(view.frame, view.has_field).stamp(result, view, title)


def draw_flow(axes: Axes, result: Reconstruction, title: str) -> None:
    """Current arrows and vortex markers over the field's density, as in the paper's Fig. 1."""
    view = View(result, origin=result.centre)
    view.frame.apply(axes, title)
    view.draw_current(axes)
    if key := view.draw_vortices(axes, ringed=False):
        axes.legend(handles=key, loc="upper center", bbox_to_anchor=(0.5, -0.1), **_KEY)


class _Sheet:
    """The empty axes of the picture. Making them takes longer than a reconstruction does."""

    def __init__(self, frame: Frame, field: bool) -> None:
        width = 11.7 if field else 8
        self.figure = figure = Figure(figsize=(width, _HEIGHT), dpi=100)
        self._inches, self._letters = figure.dpi_scale_trans, int(13 * (width - 1))
        self._heading = self._text(7.9, size=13, weight="bold")
        self._reason, self._notes = self._text(7.8, va="top"), self._text(0.1, size=9, c="0.3")

        def panel(left: float, bottom: float, side: float, title: str) -> Axes:
            axes = figure.add_axes((left / width, bottom / _HEIGHT, side / width, side / _HEIGHT))
            frame.apply(axes, title)
            return axes

        self._panels = [image := panel(0.85, 1.15, 6.1, "")]
        image.set_ylabel(f"y ({frame.unit})")
        self._scale = _colour_bar(image, DENSITY_COLOURS)
        if field:
            phase = panel(8.3, 4.45, 2.65, "Phase (rad), grey where empty")
            phase.set(facecolor="0.6", xlabel="")
            _colour_bar(phase, PHASE_COLOURS).set_yticks([0, 0.5, 1], ["−π", "0", "π"])
            self._panels += [phase, panel(8.3, 1.15, 2.65, "Current ρ∇φ")]

    def _text(self, height: float, **style: Any) -> Text:
        return self.figure.text(0.5, height, "", transform=self._inches, parse_math=False, **style)

    def fill(self, result: Reconstruction, view: View, title: str | None) -> None:
        verdict, image = result.verdict, self._panels[0]
        self._heading.set_text(f"{title}: {verdict}" if title else verdict.capitalize())
        self._reason.set_text(textwrap.fill(result.reason, self._letters, max_lines=3))
        self._scale.set_ylim(*view.draw_density(image))
        if key := view.draw_vortices(image):
            corner = {"bbox_to_anchor": (0.35, 0.38), "bbox_transform": self._inches}
            image.legend(handles=key, loc="lower left", borderaxespad=0, **corner, **_KEY)
        view.write_probabilities(image)
        notes = [_RING_NOTE] * bool((view.probability < 1).any())
        if view.has_field or result.vortices["charge"].to_numpy().any():
            notes.append(CHARGE_NOTE + " The phase has an arbitrary offset." * view.has_field)
        self._notes.set_text("\n".join(notes))
        if view.has_field:
            view.draw_phase(self._panels[1])
            view.draw_current(self._panels[2])

    def stamp(self, result: Reconstruction, view: View, title: str | None) -> bytes:
        """Fill the sheet, draw only what that added, and empty it again."""
        canvas, blank = self._blank
        canvas.restore_region(blank)
        try:
            self.fill(result, view, title)
            edges = [spine for panel in self._panels for spine in panel.spines.values()]
            for artist in (*self._added(), *edges, *self.figure.texts, self._scale.yaxis):
                self.figure.draw_artist(artist)
        finally:
            for artist in self._added():
                artist.remove()
        return bytes(png_encode(np.asarray(canvas.buffer_rgba()), level=1, filter=PNG.FILTER.UP))

    def _added(self) -> list[Artist]:
        kinds = (
            (*p.images, *p.collections, *p.lines, *p.texts, p.get_legend()) for p in self._panels
        )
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
