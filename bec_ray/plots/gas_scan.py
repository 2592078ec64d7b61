"""A scan of two 1D gases, against its variable."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes

from bec_ray.inference.result import LEVEL
from bec_ray.inference.scan import Point
from bec_ray.inference.significance import DRAWS
from bec_ray.plots.parts import COHERENCE, LATENT, titled_figure
from bec_ray.plots.style import BLUE, GREY, VERMILION, Figure
from bec_ray.sine_gordon.statistics import Estimate

_VERDICTS = {"thermal": (BLUE, "o"), "not thermal": (VERMILION, "X"), "undetermined": (GREY, "s")}


def plot_scan(points: Sequence[Point], variable: str, simulated: bool) -> Figure:
    """Q and λ_T are drawn only where a thermal state fits."""
    title = f"{'Simulated scan' if simulated else 'Scan'} of {variable}, with 80% intervals"
    figure = titled_figure((6.5, 9), title, math=False)
    q, length, coherence, latent, test = figure.subplots(5, 1, sharex=True)
    for point in points:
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
    test.set_xlabel(variable, parse_math=False)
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
