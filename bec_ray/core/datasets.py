"""Datasets on disk: a folder of Parquet files, and a manifest that holds the header.

Every dataset has an int64 column `row`, which numbers its rows from 0 and gives their order.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bec_ray.core.errors import BecRayError, InputError
from bec_ray.core.formats import make_header, parse_header
from bec_ray.core.staging import refuse_existing, staged

MANIFEST = "_bec_ray.json"  # Parquet readers skip names that start with an underscore


def is_dataset(path: str | Path) -> bool:
    return (Path(path) / MANIFEST).is_file()


def dataset_files(path: str | Path) -> list[Path]:
    return sorted(Path(path).glob("*.parquet"))


def read_manifest(path: str | Path, kind: str | None = None) -> dict[str, Any]:
    """The dataset's header: `kind`, `format_version`, `rows` and `config`."""
    if not is_dataset(path):
        raise InputError(f"{path} is not a bec-ray dataset: it has no {MANIFEST}.")
    manifest = parse_header((Path(path) / MANIFEST).read_text("utf-8"), path, kind)
    if (found := _count_rows(path)) != manifest["rows"]:
        raise InputError(f"{path} holds {found} of its {manifest['rows']} rows. Copy it again.")
    return manifest


def read_dataset(
    path: str | Path, kind: str | None = None, columns: Sequence[str] | None = None
) -> pa.Table:
    """A whole dataset in memory, in the order of its `row` column."""
    read_manifest(path, kind)
    wanted = None if columns is None else list(dict.fromkeys(["row", *columns]))
    return pq.read_table(dataset_files(path), columns=wanted).sort_by("row")


def check_destination(path: str | Path, overwrite: bool) -> None:
    """Refuse, before any work, a path where a new dataset may not go."""
    if Path(path).exists() and not is_dataset(path):
        raise InputError(f"{path} exists and is not a dataset. Choose a name that is not in use.")
    refuse_existing(Path(path), overwrite)


@contextmanager
def new_dataset(
    path: str | Path, kind: str, config: dict[str, Any], rows: int, *, overwrite: bool = False
) -> Iterator[Path]:
    """Yield an empty folder for Parquet files; it becomes the dataset once it holds `rows` rows."""
    check_destination(path, overwrite)
    with staged(path, overwrite=overwrite) as folder:
        folder.mkdir()
        yield folder
        if (found := _count_rows(folder)) != rows:
            raise BecRayError(f"{found} rows were written in place of {rows}. Run it again.")
        (folder / MANIFEST).write_text(make_header(kind, rows=rows, config=config), "utf-8")


def write_dataset(
    path: str | Path, kind: str, config: dict[str, Any], table: pa.Table, *, overwrite: bool = False
) -> None:
    """Store a table that is already in memory, without Ray."""
    with new_dataset(path, kind, config, table.num_rows, overwrite=overwrite) as folder:
        pq.write_table(table, folder / "part-000000.parquet")


def to_list_column(values: np.ndarray) -> pa.Array:
    """A real array of shape (rows, n) as a column of lists."""
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(offsets, np.ravel(values))


def from_list_column(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A column of lists of one length as an array of shape (rows, n)."""
    whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    values: np.ndarray = whole.flatten().to_numpy(zero_copy_only=False)
    return values.reshape(len(whole), -1)


def _count_rows(path: str | Path) -> int:
    try:
        return sum(pq.read_metadata(file).num_rows for file in dataset_files(path))
    except pa.ArrowInvalid:
        raise InputError(f"{path} holds a damaged Parquet file. Copy it again.") from None
