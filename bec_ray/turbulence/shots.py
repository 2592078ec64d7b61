"""Results, tables of vortices and complex fields, in the one form that the statistics take."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from bec_ray.core.errors import InputError
from bec_ray.core.vortices import exact_vortices, places_of
from bec_ray.files.readers import as_field
from bec_ray.phase.result import Reconstruction
from bec_ray.turbulence.outline import Outline, find_outline

# A result, a table, a complex field or a folder of results; or any iterable of those
Shots = Any
_PLACES = (("x_trap_um", "y_trap_um", "um"), ("x_um", "y_um", "um"), ("x", "y", "pixels"))
_SHOT_COLUMNS = ("result", "shot")


@dataclass(frozen=True, eq=False)
class Configuration:
    """The vortices of one shot.

    Attributes:
        places: x + iy, at release if that is known, in `unit`: "um", "x0" or "pixels".
        charges: ±1, or 0 where unknown. Unless they are `absolute`, all may be reversed.
        probability: that each is a vortex.
        outline: the cloud's, if the shot shows it.
        method: that found them.
        expected: its own estimate of their number, misses included, if it makes one.
    """

    places: np.ndarray
    charges: np.ndarray
    probability: np.ndarray
    unit: str
    absolute: bool = True
    outline: Outline | None = None
    method: str = ""
    expected: float | None = None

    def __len__(self) -> int:
        return len(self.places)

    def only(self, chosen: np.ndarray) -> Self:
        parts = {name: getattr(self, name)[chosen] for name in ("places", "charges", "probability")}
        return replace(self, **parts)

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """(vortices, vortices − 1): the others from the nearest on, and their distances."""
        apart = abs(self.places[:, None] - self.places)
        np.fill_diagonal(apart, -1)
        order = apart.argsort(axis=1, kind="stable")[:, 1:].copy()
        return order, np.take_along_axis(apart, order, axis=1)

    @classmethod
    def of_table(cls, table: pa.Table) -> Self:
        names = table.column_names
        stated = (
            (_column(table, x) + 1j * _column(table, y), unit)
            for x, y, unit in _PLACES
            if x in names and y in names
        )
        places, unit = next((each for each in stated if np.isfinite(each[0]).all()), (None, ""))
        if places is None:
            raise InputError(
                "A table of vortices needs finite numbers in x and y, or in x_um and y_um. This "
                f"one has the columns {', '.join(names) or 'none'}."
            )
        charges = np.nan_to_num(_column(table, "charge"))
        probability = np.nan_to_num(_column(table, "probability"), nan=1)
        if not np.isin(charges, (-1, 0, 1)).all():
            raise InputError("A charge must be 1, -1, or 0 if unknown. List a double vortex twice.")
        if not ((probability >= 0) & (probability <= 1)).all():
            raise InputError("A probability must be from 0 to 1.")
        relative = "charge_relative" in names and set(table["charge_relative"].to_pylist()) - {"no"}
        return cls(places, charges.astype(np.int8), probability, unit, not relative)

    @classmethod
    def of_result(cls, result: Mapping[str, Any], outline: Outline | None) -> Self:
        """From the attributes of a `Reconstruction`, and its `image_outline`."""
        shot, pixel = cls.of_table(result["vortices"]), result["pixel_um"] or result["pixel_x0"]
        if shot.unit == "pixels":
            shot = replace(shot, places=shot.places * pixel, unit="x0")
        if (psi := result.get("psi_trap")) is None:
            outline = outline and outline.scaled(pixel)
        else:
            x, y = result["trap_axes_um"]
            corner, step = complex(x[0], y[0]), x[1] - x[0]
            outline = find_outline(abs(psi) ** 2, corner, step, background=False)
        stated = {name: result[name] for name in ("absolute", "method")}
        expected = result["details"].get("expected_vortices")
        return replace(shot, **stated, outline=outline, expected=expected)

    @classmethod
    def of_field(cls, psi: np.ndarray) -> Self:
        found, outline = exact_vortices(psi), find_outline(abs(psi) ** 2, background=False)
        charges = found["charge"].to_numpy()
        return cls(places_of(found), charges, np.ones(len(found)), "pixels", outline=outline)


def image_outline(result: Mapping[str, Any]) -> Outline | None:
    """Of the cloud in a result's image, in pixels."""
    image = result["image"]
    left, top, width, height = result["details"].get("roi", (0, 0, *image.shape[::-1]))
    crop = image[top : top + height, left : left + width]
    return find_outline(crop, complex(left, top), background=result["method"] != "field")


def configurations(shots: Shots) -> Iterator[Configuration | None]:
    """One for each shot, or None for one that is undetermined or failed."""
    from bec_ray.turbulence.runs import RunShot, read_run

    if shots is None or isinstance(shots, Configuration):
        yield shots
    elif isinstance(shots, RunShot):
        yield shots.vortices
    elif isinstance(shots, Reconstruction):
        yield RunShot.of(vars(shots)).vortices
    elif isinstance(shots, str | os.PathLike):
        if not (run := read_run(shots)) or run.damaged:
            raise InputError(next(iter(run.damaged), f"{shots} holds no results of reconstruct."))
        yield from configurations(run)
    elif hasattr(shots, "wave_numbers"):  # a gpe.Field, whose module loads torch
        yield from configurations(shots.psi.numpy(force=True))
    elif (table := _as_table(shots)) is not None:
        yield from map(Configuration.of_table, _by_shot(table))
    elif getattr(shots, "ndim", 0) == 2 and np.iscomplexobj(np.asarray(shots)):
        yield Configuration.of_field(as_field(shots))
    elif isinstance(shots, Iterable) and getattr(shots, "ndim", None) != 0:
        for each in shots:
            yield from configurations(each)
    else:
        raise InputError(
            "shots must be results, tables of vortices, complex fields or a folder of results, "
            f"got {type(shots).__name__}. Give an image to bec_ray.reconstruct first."
        )


def determined(shots: Shots) -> list[Configuration]:
    found = list(configurations(shots))
    if not found:
        raise InputError("There are no shots. Give a result, a table of vortices or a field.")
    return [shot for shot in found if shot is not None]


def common_unit(shots: Iterable[Configuration]) -> str:
    if len(units := {shot.unit for shot in shots}) > 1:
        raise InputError(f"The shots' lengths are in {' and '.join(sorted(units))}. Use one unit.")
    return next(iter(units), "")


def _as_table(given: Any) -> pa.Table | None:
    if names := getattr(getattr(given, "dtype", None), "names", None):
        given = {name: given[name].copy() for name in names}
    if not (isinstance(given, Mapping) or hasattr(given, "columns")):
        return None
    try:
        return pa.table(dict(given) if isinstance(given, Mapping) else given)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"A table of vortices needs columns of one length: {error}") from None


def _by_shot(table: pa.Table) -> list[pa.Table]:
    name = next((name for name in _SHOT_COLUMNS if name in table.column_names), None)
    if name is None:
        return [table]
    rows: dict[Any, list[int]] = {}
    for row, shot in enumerate(table[name].to_pylist()):
        rows.setdefault(shot, []).append(row)
    return [table.take(own) for own in rows.values()]


def _column(table: pa.Table, name: str) -> np.ndarray:
    """NaN where it is empty or absent."""
    if name not in table.column_names:
        return np.full(len(table), np.nan)
    try:
        return np.asarray(table[name].to_numpy(), float)
    except TypeError, ValueError:
        raise InputError(f"The column {name!r} of a table of vortices must hold numbers.") from None
