"""The statistics of a run against its variable, each as a small figure."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes

from bec_ray.plots.style import BLUE, GREEN, GREY, VERMILION, Figure
from bec_ray.turbulence.decay import Decay


class Panel(NamedTuple):
    title: str
    caption: str
    label: str
    columns: dict[str, str]  # of the summary, with the name of each in a legend


_NUMBER = Panel(
    "Vortex number",
    "The mean over shots, corrected for misses and false cores.",
    "vortices",
    {"vortices": "corrected"},
)
_OF_CHARGES = (
    Panel(
        "Clusters, dipoles and free vortices",
        "By the recursive cluster algorithm.",
        "share of the vortices",
        {"clustered": "clustered", "dipoles": "dipoles", "free": "free"},
    ),
    Panel(
        "Sign correlation",
        "Of nearest neighbours: 1 if alike, 0 if random, −1 if opposite.",
        r"$\langle q_i q_j \rangle$",
        {"sign_correlation": ""},
    ),
    Panel(
        "Dipole moment",
        "Per vortex, in radii of the cloud. Few vortices have a large one by chance.",
        r"$|\Sigma\, q_i \mathbf{r}_i|\, /\, NR$",
        {"dipole_moment": ""},
    ),
    Panel(
        "Point-vortex energy",
        "Per vortex, within the cloud's outline, without that of the cores.",
        r"$E/N$  ($\pi\hbar^2 n/m$)",
        {"vortex_energy": ""},
    ),
)
_SPACING = "Lattice spacing", "The mean distance between nearest neighbours."
_OF_LATTICE = (
    Panel("Lattice order", "1 for a perfect triangular lattice.", r"$|\Psi_6|$", {"order": ""}),
    Panel(*_SPACING, "spacing (µm)", {"spacing_um": ""}),
    Panel(*_SPACING, "spacing (oscillator lengths)", {"spacing_x0": ""}),
    Panel(
        "Lattice orientation", "From +x toward +y, modulo 60°.", "degrees", {"orientation_deg": ""}
    ),
)
_STYLES = ((BLUE, "o"), (VERMILION, "s"), (GREEN, "^"))
_ORDERED, _FEWEST = 0.6, 7  # a run with such an order, of so many vortices, shows its lattice
_MOST_LABELS, _LONGEST_LABEL = 12, 18


def run_figures(
    table: pa.Table, by: str | None, decay: Decay | None
) -> Iterator[tuple[Panel, Figure]]:
    """For each statistic that has a value in the `table` of `Run.summary`."""
    has_lattice = (
        (_floats(table, "order") > _ORDERED) & (_floats(table, "listed") >= _FEWEST)
    ).any()
    for panel in (_NUMBER, *_OF_CHARGES, *(_OF_LATTICE if has_lattice else ())):
        if not any(np.isfinite(_floats(table, name)).any() for name in panel.columns):
            continue
        figure = Figure(figsize=(4.2, 3.2), layout="constrained")
        axes = figure.add_subplot(ylabel=panel.label)
        x = _variable_axis(axes, table, by)
        for place, (name, label) in enumerate(panel.columns.items()):
            # Bars at one value stand side by side, or they would hide each other.
            shift = 0.012 * (np.ptp(x) or 1) * (place - (len(panel.columns) - 1) / 2)
            y, low, high = (_floats(table, name + end) for end in ("", "_low", "_high"))
            colour, marker = _STYLES[place]
            axes.vlines(x + shift, low, high, colour, linewidth=1.2)
            axes.plot(x + shift, y, marker, color=colour, markersize=4, label=label)
        if panel is _NUMBER:
            axes.plot(x, _floats(table, "listed"), "x", color=GREY, label="as listed", zorder=1)
            if decay:
                times = np.linspace(decay.start, x[-1], 200)
                axes.plot(times, decay.at(times), color=VERMILION, linewidth=1, label="fit")
            axes.set_ylim(bottom=0)
        if panel is _NUMBER or len(panel.columns) > 1:
            figure.legend(loc="outside upper center", ncols=3, frameon=False, handletextpad=0.3)
        axes.spines[["top", "right"]].set_visible(False)
        yield panel, figure


def _floats(table: pa.Table, name: str) -> np.ndarray:
    return np.asarray(table[name].to_numpy() if name in table.column_names else [], float)


def _variable_axis(axes: Axes, table: pa.Table, by: str | None) -> np.ndarray:
    """Where each line of the table stands. A user's text is no formula, whatever dollars it has."""
    axes.set_xlabel((by or "")[: 3 * _LONGEST_LABEL], parse_math=False)
    values = table[0].to_pylist() if by else ["all shots"]
    if not isinstance(values[0], str):
        return np.array(values, float)
    x, stride = np.arange(len(values)), -(-len(values) // _MOST_LABELS)
    labels = [value[:_LONGEST_LABEL] for value in values[::stride]]
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if sum(map(len, labels)) > 30 else {}
    axes.set_xticks(x[::stride], labels, parse_math=False, **slant)
    axes.set_xlim(-0.5, len(x) - 0.5)
    return x
