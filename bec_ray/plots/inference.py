"""What `infer`, `encode` and `infer_scan` found."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bec_ray.core.estimates import Estimate
from bec_ray.inference.fit import DRAWS
from bec_ray.inference.infer import LEVEL, Inference
from bec_ray.plots.parts import COHERENCE, CORRELATION, LATENT, PHASE, draw_band, titled_figure
from bec_ray.plots.style import BLUE, GREY, ORANGE, VERMILION, Figure
from bec_ray.sine_gordon import statistics

if TYPE_CHECKING:  # they load torch, which would double the time of `infer`
    from bec_ray.inference.encode import Encoding
    from bec_ray.inference.scan import ScanResult

_MOST_POINTS, _MOST_NAMES = 20_000, 12
_VERDICTS = {"thermal": (BLUE, "o"), "not thermal": (VERMILION, "X"), "undetermined": (GREY, "s")}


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
    histogram.legend(
        title="Bands: 80% intervals", title_fontsize="small", frameon=False, fontsize="small"
    )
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


def plot_encoding(
    code: Encoding, title: str | None, flagged: np.ndarray | None, names: Sequence[str] | None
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
        if names is not None and len(settings) <= _MOST_NAMES:
            labels = [names[number].rpartition("/")[2][-24:] for number in settings]
            spread.set_xticks(settings, labels, rotation=30, ha="right", parse_math=False)
        spread.set_xlabel("setting (whiskers hold 80% of the shots)")
    else:
        spread.hist(code.latent[known], bins=50, orientation="horizontal", color=BLUE)
        spread.set_xlabel("shots")
    spread.set_ylabel(LATENT)
    x, label = code.coherence, r"the shot's mean of $\cos\varphi$"
    if code.model.active > 1:
        x, label = code.mean[:, 1], "the second active neuron"
    some = slice(None, None, 1 + len(code) // _MOST_POINTS)
    # The top of the colour map is too pale to see.
    colours = {"c": code.setting[some], "vmin": 0, "vmax": 1.4 * max(code.setting.max(), 1)}
    cloud.scatter(x[some], code.latent[some], s=6, alpha=0.5, linewidths=0, **colours)
    if flagged is not None:
        cloud.scatter(x[flagged], code.latent[flagged], s=8, color=VERMILION, label="flagged")
        cloud.legend(frameon=False)
    cloud.set_xlabel(label)
    return figure


def plot_scan(scan: ScanResult, title: str | None = None) -> Figure:
    """Q and λ_T are drawn only where a thermal state fits."""
    figure = titled_figure((6.5, 9), title or f"Scan of {scan.variable}", math=False)
    q, length, coherence, latent, test = figure.subplots(5, 1, sharex=True)
    for point in scan.points:
        state = point.state
        verdict = state.verdict if state else "undetermined"
        _draw(coherence, point.value, point.coherence, verdict)
        _draw(latent, point.value, point.latent, verdict)
        if state and verdict == "thermal":
            _draw(q, point.value, state.q, verdict)
            _draw(length, point.value, state.lambda_t_um, verdict)
        chance = state.equilibrium_p_value if state and verdict != "undetermined" else LEVEL
        colour, marker = _VERDICTS[verdict]
        test.plot(point.value, chance, marker, color=colour, label=verdict)
    test.axhline(LEVEL, color=GREY, linewidth=0.8, linestyle="--")
    test.set(yscale="log", ylim=(0.5 / DRAWS, 2), ylabel="p of a thermal state")
    test.set_xlabel(f"{scan.variable} (bars are 80% intervals)", parse_math=False)
    shown = {line.get_label(): line for line in test.lines if line.get_label() in _VERDICTS}
    figure.legend(shown.values(), shown, loc="outside lower center", ncols=3, frameon=False)
    q.set_ylabel("$Q$")
    length.set_ylabel(r"$\lambda_T$ (µm)")
    coherence.set_ylabel(COHERENCE)
    latent.set_ylabel(f"median {LATENT}")
    return figure


def _draw(axes: Axes, x: float, y: Estimate, verdict: str) -> None:
    colour, marker = _VERDICTS[verdict]
    if math.isinf(y.high):  # a lower bound
        axes.plot(x, y.low, "^", color=colour, fillstyle="none")
    else:
        axes.vlines(x, y.low, y.high, color=colour)
        axes.plot(x, y.value, marker, color=colour, markersize=5)
