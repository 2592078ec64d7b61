"""What the figures of two 1D gases share."""

import numpy as np
from matplotlib.axes import Axes

from bec_ray.core.estimates import Estimate
from bec_ray.plots.style import Figure

COHERENCE = r"$\langle\cos\varphi\rangle$"
CORRELATION = r"$\langle\cos(\varphi - \varphi')\rangle$"
LATENT = "latent $z_a$"
PHASE = r"$\varphi$ (rad)"


def titled_figure(size: tuple[float, float], title: str, *, math: bool = True) -> Figure:
    """Turn `math` off for a user's text, in which a dollar sign is no formula."""
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title, fontsize="medium", parse_math=math)
    return figure


def draw_band(axes: Axes, x: np.ndarray, y: Estimate, colour: str, label: str) -> None:
    axes.fill_between(x, y.low, y.high, color=colour, alpha=0.3, linewidth=0)
    axes.plot(x, y.value, color=colour, linewidth=1.2, label=label)
