"""A scan of two 1D gases: the state, the coherence and the latent at each value of one variable."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa

from bec_ray.core.errors import InputError
from bec_ray.files.scans import find_column
from bec_ray.inference.encode import Encoding
from bec_ray.inference.infer import infer
from bec_ray.inference.intervals import HALF_WIDTH
from bec_ray.inference.result import Inference, cells
from bec_ray.latent.inputs import Inputs
from bec_ray.sine_gordon.statistics import Estimate, coherence_factor
from bec_ray.sine_gordon.zero import MIN_SHOTS


@dataclass(frozen=True)
class Point:
    """One value of the variable. `state` is None where it could not be fitted, for `failure`."""

    value: float
    shots: int
    coherence: Estimate
    latent: Estimate  # the median shot's
    state: Inference | None
    failure: str = ""

    def row(self) -> dict[str, Any]:
        unfitted = {"shots": self.shots, "verdict": "undetermined", "notes": self.failure}
        row = self.state.row() if self.state else unfitted
        return row | cells("coherence", self.coherence) | cells("latent", self.latent)


def by_variable(inputs: Inputs, by: str | None) -> tuple[Inputs, str, np.ndarray]:
    """The shots with a setting for each value of the variable, its name, and its rising values.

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
    if missing := np.sum(~np.isfinite(numbers[name])):
        raise InputError(f"{missing} of {len(inputs.phase)} shots have no {name}. Leave them out.")
    values, setting, counts = np.unique(numbers[name], return_inverse=True, return_counts=True)
    if counts.max() < MIN_SHOTS:
        raise InputError(f"No value of {name} has {MIN_SHOTS} shots. Give another with --by.")
    return replace(inputs, setting=setting, names=[f"{name} = {v:g}" for v in values]), name, values


def measure(
    inputs: Inputs, values: np.ndarray, code: Encoding, options: Mapping[str, Any]
) -> Iterator[Point]:
    """Each value's results. `code` is of the same shots, and `options` are keywords of `infer`."""
    for number, value in enumerate(values):
        shots = inputs.setting == number
        own = code[shots & ~np.isnan(code.latent)]
        coherence = latent = Estimate(np.nan, np.nan, np.nan)
        if len(own) > 1:
            coherence = coherence_factor(own.phase[..., 0])
            reach = HALF_WIDTH / (2 * np.sqrt(len(own)))  # of the share of shots below the median
            latent = Estimate(*np.quantile(own.latent, [0.5, 0.5 - reach, 0.5 + reach]).tolist())
        point = Point(float(value), len(own), coherence, latent, None)
        try:
            state = infer(inputs.phase[shots], inputs.pixel_um, inputs.psf_um, **options)
            yield replace(point, state=state)
        except InputError as error:
            yield replace(point, failure=str(error))


def _as_numbers(name: str, column: pa.ChunkedArray) -> np.ndarray | None:
    """A column's values if they are numbers, as are folders that are called 0.5, 2 and 10."""
    with suppress(ValueError, TypeError):
        if name == "folder":
            return np.array([float(PurePath(each).name) for each in column.to_pylist()])
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            # Through text, so that a single-precision 0.1 stays 0.1.
            return np.asarray(column.cast(pa.string()).cast(pa.float64()).to_numpy())
    return None
