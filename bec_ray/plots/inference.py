"""An ensemble beside the thermal state that `infer` fitted to it."""

import numpy as np

from bec_ray.inference.result import Inference
from bec_ray.plots.parts import CORRELATION, PHASE, draw_band, titled_figure
from bec_ray.plots.style import BLUE, GREY, ORANGE, VERMILION, Figure
from bec_ray.sine_gordon import statistics


def plot_inference(state: Inference, title: str | None = None) -> Figure:
    heading = "\n".join(filter(None, [title, state.headline()]))
    figure = titled_figure((11, 3.8), heading, math=False)
    histogram, correlation, deviations = figure.subplots(1, 3)
    pixel_um = state.settings["pixel_um"]
    for phase, colour, label in (
        (state.phase, BLUE, "shots"),
        (state.fitted_phase, ORANGE, "fitted state, simulated"),
    ):
        draw_band(histogram, *statistics.phase_histogram(phase, resamples=100), colour, label)
        draw_band(correlation, *statistics.correlation(phase, pixel_um, resamples=100), colour, "")
    histogram.set(xlabel=PHASE, ylabel="probability density (1/rad)", yscale="log")
    histogram.legend(frameon=False, fontsize="small")
    correlation.set(xlabel="distance (µm)", ylabel=CORRELATION)
    values = np.array(list(state.deviations.values()))
    deviations.axvspan(-2, 2, color=GREY, alpha=0.2, linewidth=0)
    deviations.barh(
        list(state.deviations), values, color=np.where(abs(values) > 3, VERMILION, BLUE)
    )
    deviations.invert_yaxis()
    deviations.tick_params(axis="y", labelsize="small")
    deviations.set_xlabel("shots − fit (standard errors)")
    return figure
