"""Tables for people: CSV files that spreadsheets open as they were meant."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bec_ray.core.staging import staged


def write_csv(table: pa.Table, path: str | Path, *, overwrite: bool = False) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    columns = [
        pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1")
        if pa.types.is_string(column.type)
        else column
        for column in table.columns
    ]
    with staged(path, overwrite=overwrite) as draft:
        pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), draft)
