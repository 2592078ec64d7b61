"""The latents that `encode` gave."""

import numpy as np

from bec_ray.inference.encode import Encoding
from bec_ray.plots.parts import LATENT, titled_figure
from bec_ray.plots.style import BLUE, VERMILION, Figure

_MOST_POINTS = 20_000


def plot_encoding(
    code: Encoding, title: str | None = None, flagged: np.ndarray | None = None
) -> Figure:
    figure = titled_figure((9, 3.8), title or f"{len(code)} shots", math=False)
    spread, cloud = figure.subplots(1, 2, sharey=True)
    known = ~np.isnan(code.latent)
    settings = np.unique(code.setting[known])
    if len(settings) > 1:
        latents = [code.latent[known & (code.setting == number)] for number in settings]
        spread.boxplot(
            latents, positions=settings, whis=(10, 90), manage_ticks=False,
            flierprops={"marker": ".", "markersize": 2}, medianprops={"color": BLUE},
        )  # fmt: skip
        spread.locator_params("x", integer=True)
        spread.set_xlabel("setting (whiskers hold 80% of the shots)")
    else:
        spread.hist(code.latent[known], bins=50, orientation="horizontal", color=BLUE)
        spread.set_xlabel("shots")
    spread.set_ylabel(LATENT)
    x, label = code.coherence, r"the shot's mean of $\cos\varphi$"
    if code.model.active > 1:
        x, label = code.mean[:, 1], "the second active neuron"
    some = slice(None, None, 1 + len(code) // _MOST_POINTS)
    cloud.scatter(x[some], code.latent[some], s=6, c=code.setting[some], alpha=0.5, linewidths=0)
    if flagged is not None:
        cloud.scatter(x[flagged], code.latent[flagged], s=8, color=VERMILION, label="flagged")
        cloud.legend(frameon=False)
    cloud.set_xlabel(label)
    return figure
