"""A table, from text or Parquet, as one array and the columns that describe its rows."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bec_ray.core.datasets import from_list_column
from bec_ray.core.errors import InputError
from bec_ray.files.formats.contents import Contents, Reading, Stored

_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?", re.IGNORECASE)
_INDEX_NAMES = re.compile(r"|index|row|shot|unnamed: 0|__index_level_0__", re.IGNORECASE)
_MANY = 16  # numbered columns, which are pixels however many others there are


def read_parquet(stream: BinaryIO, how: Reading) -> Contents:
    """A column of lists is an array with a row for each list. Otherwise the columns are pixels."""
    file = pq.ParquetFile(stream)
    rows, counts = file.metadata.num_rows, defaultdict[int, int](int)
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        for number in range(group.num_columns):
            counts[number] += group.column(number).num_values
    how.limits.check_count(sum(counts.values()))
    how.limits.check((rows, max(counts.values(), default=0) // max(rows, 1)))
    nested = [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]
    empty = file.schema_arrow.empty_table()
    for stored in [] if nested else table_contents(empty, how.labels).arrays:
        how.limits.check((rows, stored.shape[1]))
    table = file.read()
    if not nested:
        return table_contents(table, how.labels)
    contents = Contents(columns=_columns(table.drop_columns(nested)))
    for name in nested:
        if pa.types.is_struct(table[name].type) or pa.types.is_map(table[name].type):
            continue
        lengths = pc.unique(pc.list_value_length(table[name])).to_pylist()
        if len(lengths) != 1 or lengths[0] is None:
            raise InputError(f"the lists in {name!r} differ in length. Crop them alike.")
        shape = len(table), lengths[0]
        contents.arrays.append(Stored(name, shape, partial(from_list_column, table[name])))
    return contents


def table_contents(table: pa.Table, labels: str | None, *, named: bool = True) -> Contents:
    """Split a table's columns into pixels and labels. `named` says if it came with a header.

    Names that differ in a number alone, as phase_0, phase_1, … do, are the pixels if they are
    many or the most. Each such series is an array. With none, every column of numbers is a pixel.
    """
    series: dict[str, list[int]] = defaultdict(list)
    for number, name in enumerate(table.column_names if named else ()):
        series[_NUMBER.sub("#", name)].append(number)
    least = min(_MANY, table.num_columns // 2 + 1)
    series = {key: found for key, found in series.items() if "#" in key and len(found) >= least}
    if len(series) > 1:
        rest = sorted(set(range(table.num_columns)).difference(*series.values()))
        contents = Contents(columns=_columns(table.select(rest)))
        for key, found in series.items():
            contents.add(key.strip("#_ ") or key, _values(table, _in_order(table, found)))
        return contents
    if series:
        pixels = _in_order(table, *series.values())
    else:
        pixels = [number for number, column in enumerate(table.columns) if not is_text(column)]
    values = _values(table, pixels)
    period = _period(values[:, 0])
    if labels is not None:
        indexed = labels in ("column", "both") and pixels[0] == 0
    else:
        called_so = named and _INDEX_NAMES.fullmatch(table.column_names[pixels[0]])
        indexed = pixels[0] == 0 and bool(called_so or starts_with_axis(values[:period].T))
    others = sorted(set(range(table.num_columns)) - set(pixels[indexed:]))
    contents = Contents(columns=_columns(table.select(others)) if named else {})
    contents.add("", values[:, int(indexed) :])
    if indexed and period < len(values):
        frames = len(values) // period if len(values) % period == 0 else 0
        contents.arrays = [replace(stored, frames=frames) for stored in contents.arrays]
    if indexed and labels is None:
        contents.notes.append("Its first column was taken as an index; `labels` can say otherwise.")
    return contents


def _period(column: np.ndarray) -> int:
    """After how many rows an index starts again, as for each frame of a kinetic series."""
    period = int(np.argmax(column[1:] == column[0])) + 1 if len(column) > 8 else 0
    repeats = period >= 8 and _is_monotonic(column[:period])
    return period if repeats and (column[period:] == column[:-period]).all() else len(column)


def _in_order(table: pa.Table, columns: list[int]) -> list[int]:
    """Numbered columns with x9 before x10. Those named by a position stay as they are."""
    names = table.column_names
    if all(re.fullmatch(r"[^\d-]*\d+", names[n]) for n in columns):
        return sorted(columns, key=lambda n: int(re.sub(r"\D", "", names[n])))
    return columns


def _values(table: pa.Table, columns: list[int]) -> np.ndarray:
    if not columns or any(is_text(table[n]) for n in columns):
        raise InputError("its columns hold text where numbers are needed. Save the numbers alone.")
    values = np.empty((len(table), len(columns)))
    for place, number in enumerate(columns):
        values[:, place] = table[number].cast("float64", safe=False).to_numpy()
    return values


def starts_with_axis(lines: np.ndarray) -> bool:
    """Whether the first of some rows counts or measures positions, as the second does not."""
    if min(lines.shape) < 2:
        return False
    first, second = lines[:2]
    if first[0] in (0, 1) and (np.diff(first) == 1).all():
        return not _is_even(second) or (len(first) == 2 and second[1] - second[0] != 1)
    numbered = _is_monotonic(first) and (first == np.rint(first)).all()
    return len(first) >= 8 and (numbered or _is_even(first)) and not _is_monotonic(second)


def _is_even(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return _is_monotonic(values) and bool(np.ptp(steps) <= 0.12 * abs(steps.mean()))


def _is_monotonic(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and abs(np.sign(np.diff(values)).mean()) == 1)


def is_text(column: pa.ChunkedArray) -> bool:
    kind = column.type
    return not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind))


def _columns(table: pa.Table) -> dict[str, np.ndarray]:
    return {
        name: (column.cast("string").fill_null("") if is_text(column) else column).to_numpy()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
