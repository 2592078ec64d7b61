"""Any result's figure, redrawn for a phone."""

import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bec_ray.plots.style import Figure

_WIDTH_INCHES, _DPI = 4.0, 200  # at 400 pixels wide, its text has the size that it has on a desk


def narrow_png(figure: Figure) -> bytes:
    """The panels in one column, without the figure's own sentences, which a page shows as text."""
    panels = figure.axes
    heights = [3.5 if panel.get_aspect() == 1 else 2.5 for panel in panels]
    figure.set_size_inches(_WIDTH_INCHES, sum(heights))
    grid = figure.add_gridspec(len(panels), 1, height_ratios=heights)
    for row, panel in enumerate(panels):
        panel.set_subplotspec(grid[row])
        panel.set_in_layout(True)
        panel.tick_params(labelleft=True)
        panel.title.set_fontsize("medium")
        # A legend that was placed on the sheet, and not in its panel, moves above the panel.
        if (legend := panel.get_legend()) and not panel.bbox.overlaps(legend.get_bbox_to_anchor()):
            legend.set_bbox_to_anchor((0.5, 1.07), panel.transAxes)
            legend.set_loc("lower center")
    for text in figure.texts:
        text.set(visible=False, in_layout=False)
    figure.set_layout_engine("constrained")
    figure.savefig(picture := io.BytesIO(), format="png", dpi=_DPI)
    return picture.getvalue()
