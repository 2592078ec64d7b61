"""Tables for people: CSV files that spreadsheets open as they were meant."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bec_ray.core.staging import staged


def write_csv(table: pa.Table, path: str | Path, *, overwrite: bool = False) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    columns = [_inert(c) if pa.types.is_string(c.type) else c for c in table.columns]
    names = _inert(pa.array(table.column_names, pa.string())).to_pylist()
    with staged(path, overwrite=overwrite) as draft:
        pyarrow.csv.write_csv(pa.table(columns, names=names), draft)


def printable(text: str) -> str:
    """A file's name as valid Unicode, which a name from an older system's disk may not be."""
    return text.encode(errors="replace").decode()


def columns_of(records: Sequence[Mapping[str, Any]], taken: Collection[str] = ()) -> dict[str, Any]:
    """A column for each key of any record. One of mixed kinds is text; `taken` names are marked."""
    columns = {}
    for key in dict.fromkeys(key for record in records for key in record):
        values = [record.get(key) for record in records]
        try:
            column = pa.array(values)
        except pa.ArrowException, OverflowError:
            column = pa.array([None if value is None else str(value) for value in values])
        columns[f"{key} (file)" if key in taken else key] = column
    return columns


def _inert(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, r"^([=+\-@\t\r])", r"'\1")
