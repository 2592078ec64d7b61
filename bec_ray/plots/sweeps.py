"""A sweep's report: one HTML file that needs nothing else."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from bec_ray.core.resuming import leaves
from bec_ray.core.staging import staged
from bec_ray.plots.pages import render, svg_address
from bec_ray.plots.style import BLUE, GREY, VERMILION, Figure
from bec_ray.training.sweep import REPORT_FILE, Sweep, Trial

# Drawn in this order, and told apart by shape as well as by colour.
_STYLES = {"stopped early": (GREY, "x"), "finished": (BLUE, "o"), "chosen": (VERMILION, "*")}
_LONGEST_SETTING = 200


def write_report(sweep: Sweep) -> Path:
    params = list(dict.fromkeys(key for trial in sweep.trials for key in trial.params))
    settings = [(key, _text(value)) for key, value in leaves(sweep.settings)]
    page = render(
        "sweep.html",
        sweep=sweep,
        params=params,
        text=_text,
        picture=svg_address(plot_sweep(sweep, params)),
        settings=[(key, text) for key, text in settings if len(text) <= _LONGEST_SETTING],
    )
    with staged(sweep.folder / REPORT_FILE, overwrite=True) as draft:
        draft.write_text(page, "utf-8")
    return sweep.folder / REPORT_FILE


def plot_sweep(sweep: Sweep, params: list[str]) -> Figure:
    """The learning curves, and each metric against each parameter that varies."""
    varying = [p for p in params if len({trial.params.get(p) for trial in sweep.trials}) > 1]
    varying = [param for param in varying if param != "seed"] or varying
    pairs = [
        (param, metric)
        for param in varying
        for metric in sweep.metrics
        if any(param in trial.params and metric in trial.result for trial in sweep.trials)
    ]
    curves = any(trial.history for trial in sweep.trials)
    count = max(len(pairs) + curves, 1)
    columns, rows = min(count, 3), -(-count // 3)
    figure = Figure(figsize=(4 * columns, 3.2 * rows + 0.4), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for status, (colour, marker) in _STYLES.items():
        trials = [trial for trial in sweep.trials if _status(sweep, trial) == status]
        style: dict[str, Any] = {"color": colour, "marker": marker}
        style["ms"] = 13 if status == "chosen" else 5
        if curves:
            _draw_curves(panels[0], trials, style)
        for panel, (param, metric) in zip(panels[curves:], pairs, strict=False):
            known = [trial for trial in trials if param in trial.params and metric in trial.result]
            x, y = [t.params[param] for t in known], [t.result[metric] for t in known]
            panel.plot(x, y, linestyle="", **style)
            panel.set(xlabel=param.replace("_", " "), ylabel=metric.replace("_", " "))
        if trials:
            panels[0].plot([], [], linestyle="", label=status, **style)
    for panel, (param, metric) in zip(panels[curves:], pairs, strict=False):
        _choose_axes(panel, sweep.trials, param, metric)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def _draw_curves(panel: Axes, trials: list[Trial], style: dict[str, Any]) -> None:
    for trial in filter(lambda trial: trial.history, trials):
        steps, losses = ([r[key] for r in trial.history] for key in ("step", "validation_loss"))
        panel.plot(steps, losses, linewidth=1.2, markevery=[-1], **style)
    panel.set(xlabel="step", ylabel="validation loss")


def _choose_axes(panel: Axes, trials: list[Trial], param: str, metric: str) -> None:
    values = np.unique([trial.params[param] for trial in trials if param in trial.params])
    if values[0] > 0 and values[-1] > 8 * values[0]:
        panel.set_xscale("log")
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        panel.xaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
    if len(values) <= 8 and param != "learning_rate":
        panel.set_xticks(values, [f"{value:g}" for value in values])
    if all(isinstance(trial.result.get(metric, 0), int) for trial in trials):
        panel.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _status(sweep: Sweep, trial: Trial) -> str:
    return "chosen" if trial in sweep.chosen else trial.status


def _text(value: Any) -> str:
    return "" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
