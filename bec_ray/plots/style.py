"""What every figure shares. Figures are made without pyplot, so they need no display."""

import io
from pathlib import Path

import matplotlib.figure

from bec_ray.core.staging import staged

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
SKY = "#56B4E9"
PURPLE = "#CC79A7"
YELLOW = "#F0E442"
GREY = "#999999"


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook shows even if pyplot was never set up."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def save_figure(
    figure: matplotlib.figure.Figure, path: str | Path, *, overwrite: bool = False
) -> None:
    with staged(path, overwrite=overwrite) as draft:
        figure.savefig(draft)
