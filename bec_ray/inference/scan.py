"""A scan of two 1D gases: the state, the coherence and the latent at each value of one variable."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from bec_ray.core.errors import InputError
from bec_ray.core.estimates import Estimate
from bec_ray.core.options import with_keywords
from bec_ray.core.progress import progress_bar
from bec_ray.core.tables import columns_of
from bec_ray.core.units import pupil_blur_um
from bec_ray.files.scans import find_column
from bec_ray.inference.config import InferenceConfig
from bec_ray.inference.encode import Encoding, encode
from bec_ray.inference.fit import HALF_WIDTH
from bec_ray.inference.infer import UNKNOWN, Inference, cells, stated_blur, try_infer
from bec_ray.latent.inputs import Inputs
from bec_ray.latent.model import LatentModel
from bec_ray.latent.shots import MIN_SHOTS, check_imaging
from bec_ray.sine_gordon.phases import real_array
from bec_ray.sine_gordon.statistics import coherence_factor

if TYPE_CHECKING:
    from bec_ray.plots.style import Figure


@dataclass(frozen=True)
class Point:
    """One value of the variable. `state` is None where it could not be fitted, for `failure`."""

    value: float
    shots: int
    coherence: Estimate
    latent: Estimate  # the median shot's
    state: Inference | None
    failure: str

    def row(self) -> dict[str, Any]:
        unfitted = {"shots": self.shots, "verdict": "undetermined", "notes": self.failure}
        row = self.state.row() if self.state else unfitted
        return row | cells(coherence=self.coherence, latent=self.latent)


@dataclass(frozen=True, eq=False, repr=False)
class ScanResult:
    """A point for each value of `variable`, in rising order, and the `code` of every shot."""

    variable: str
    points: list[Point]
    code: Encoding

    @property
    def failures(self) -> list[str]:
        return [f"{self.variable} = {p.value:g}: {p.failure}" for p in self.points if p.failure]

    def summary(self) -> str:
        """A line for each value that was fitted, and then each note, once."""
        states = {f"{self.variable} = {p.value:g}": p.state for p in self.points if p.state}
        lines = [f"{label}, {state.headline()}" for label, state in states.items()]
        for note in dict.fromkeys(note for state in states.values() for note in state.notes):
            labels = [label for label, state in states.items() if note in state.notes]
            lines.append(note if len(labels) == len(states) else f"{', '.join(labels)}: {note}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<ScanResult of {len(self.points)} values of {self.variable}>"

    def table(self) -> pa.Table:
        """A line for each value, with each estimate as NAME, NAME_low and NAME_high."""
        # A fitted point has every column, in the usual order.
        rows = [point.row() for point in self.points]
        names = dict.fromkeys([*(name for name in max(rows, key=len) if name != "notes"), "notes"])
        values = columns_of([{self.variable: point.value} for point in self.points], taken=names)
        return pa.table(values | names | columns_of(rows))

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()

    def plot(self, title: str | None = None) -> Figure:
        """Q, λ_T, the coherence, the latent and the p-value against the variable."""
        from bec_ray.plots.inference import plot_scan

        return plot_scan(self, title)


@with_keywords(InferenceConfig.options())
def infer_scan(
    phases: object,
    values: object,
    pixel_um: float,
    psf_um: float | None = None,
    *,
    variable: str = "value",
    model: LatentModel | str | Path | None = None,
    **keywords: Any,
) -> ScanResult:
    """`infer` and `encode` at each value of a scan. One that cannot be fitted keeps its point.

    Args:
        phases, pixel_um, psf_um: as for `infer`, with the shots of all values in any order.
        values: (shots,), each shot's value of the variable.
        variable: its name, for the table and the plot.
        model: the VAE, as for `encode`.
        keywords: …
    """
    known = InferenceConfig(**InferenceConfig.overridden({}, keywords))
    phases, numbers = real_array(phases, "phases"), real_array(values, "values")
    if phases.ndim != 2 or numbers.shape != phases.shape[:1]:
        raise InputError(
            f"values needs a number for each shot of phases (shots, pixels), got {numbers.shape} "
            f"and {phases.shape}."
        )
    if missing := np.sum(~np.isfinite(numbers)):
        raise InputError(f"{missing} of {len(phases)} shots have no {variable}. Leave them out.")
    pixel_um, psf_um = check_imaging(pixel_um, stated_blur(psf_um, known.numerical_aperture))
    # The VAE knows only a Gaussian blur, so the pupil counts as the one most like it.
    blur_um = math.hypot(psf_um, pupil_blur_um(known.numerical_aperture, known.species))
    code, points = encode(phases, pixel_um, blur_um, setting=numbers, model=model), list[Point]()
    with progress_bar("Fitting each value") as progress:
        for value in (distinct := np.unique(numbers).tolist()):
            progress(len(points), len(distinct))
            found = try_infer(phases[numbers == value], pixel_um, psf_um, **keywords)
            points.append(
                _point(value, code[(numbers == value) & ~np.isnan(code.coherence)], found)
            )
    if all(point.failure for point in points):
        raise InputError(points[0].failure)
    return ScanResult(variable, points, code)


def _point(value: float, code: Encoding, found: Inference | str) -> Point:
    state, failure = (None, found) if isinstance(found, str) else (found, "")
    phase = state.phase if state else code.phase[..., 0]
    coherence, latent = coherence_factor(phase) if len(phase) > 1 else UNKNOWN, UNKNOWN
    if (count := len(np.unique(code.latent[~np.isnan(code.latent)]))) > 1:  # groups count once
        reach = HALF_WIDTH / (2 * math.sqrt(count))  # of the share that lies below the median
        latent = Estimate(*np.nanquantile(code.latent, [0.5, 0.5 - reach, 0.5 + reach]).tolist())
    return Point(value, len(code), coherence, latent, state, failure)


def scan_variable(inputs: Inputs, by: str | None) -> tuple[str, np.ndarray]:
    """The name of the variable among the files' scan values, and its value in each shot.

    Without `by`, it is the one number that differs between shots and that enough of them share.
    """
    numbers = {
        name: values
        for name, column in inputs.columns().items()
        if (values := _as_numbers(name, column)) is not None
    }
    varied = {name: len(np.unique(values)) for name, values in numbers.items() if name != "index"}
    usable = [name for name, count in varied.items() if 1 < count <= len(inputs.phase) / MIN_SHOTS]
    name = find_column(by, list(numbers)) if by else usable[0] if len(usable) == 1 else None
    if name is None:
        start = f"The shots have no number called {by!r}." if by else "The variable is not clear."
        if usable:
            raise InputError(f"{start} Give --by, as one of: {', '.join(usable)}.")
        raise InputError(
            f"{start} A scan needs {MIN_SHOTS} shots at each value, which may be in the names of "
            "folders or files (J_2, J_5), in the files, or in a CSV beside them."
        )
    if np.unique_counts(numbers[name]).counts.max() < MIN_SHOTS:
        raise InputError(f"No value of {name} has {MIN_SHOTS} shots. Give another with --by.")
    return name, numbers[name]


def _as_numbers(name: str, column: pa.ChunkedArray) -> np.ndarray | None:
    """A column's values if they are numbers, as are folders that are called 0.5, 2 and 10."""
    with suppress(ValueError, TypeError):
        if name == "folder":
            return np.array([float(PurePath(each).name) for each in column.to_pylist()])
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            # Through text, so that a single-precision 0.1 stays 0.1.
            return np.asarray(column.cast(pa.string()).cast(pa.float64()).to_numpy())
    return None
