"""Datasets on disk: a folder of Parquet files, and a manifest that holds the header.

Every dataset has an int64 column `row`, which numbers its rows from 0 and gives their order.
"""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bec_ray.core.errors import BecRayError, InputError
from bec_ray.core.formats import MANIFEST, make_header, parse_header
from bec_ray.core.staging import needing_space, refuse_existing, remove_drafts, staged


def is_dataset(path: str | Path) -> bool:
    return (Path(path) / MANIFEST).is_file()


def dataset_files(path: str | Path) -> list[Path]:
    return sorted(Path(path).glob("part-*.parquet"))  # not the ._part files that macOS adds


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
    return read_rows(dataset_files(path), columns=wanted)


def read_rows(files: Sequence[Path], **options: Any) -> pa.Table:
    """Some of a dataset's files, in the order of `row`. `options` go to `pq.read_table`."""
    # By default Arrow would take a folder such as energy=23, anywhere on the path, for a column.
    return pq.read_table(list(files), partitioning=None, **options).sort_by("row")


def check_destination(path: str | Path, overwrite: bool) -> None:
    """Refuse, before any work, a path where a new dataset may not go."""
    if Path(path).exists() and not is_dataset(path):
        raise InputError(f"{path} exists and is not a dataset. Choose a name that is not in use.")
    refuse_existing(Path(path), overwrite)


@contextmanager
def new_dataset(
    path: str | Path, kind: str, config: dict[str, Any], rows: int, *, overwrite: bool = False
) -> Iterator[Path]:
    """Yield a folder for `write_part`; it becomes the dataset once it holds `rows` rows.

    If the block fails, finished parts stay in that folder, whose name depends on the header. So
    only a run with the same settings and release finds them.
    """
    path = Path(path).absolute()
    check_destination(path, overwrite)
    header = make_header(kind, rows=rows, config=config)
    digest = hashlib.sha256(header.encode()).hexdigest()[:8]
    folder = path.with_name(f"{path.name}.unfinished-{digest}")
    with needing_space(path):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
        if (found := _count_rows(folder)) != rows:
            shutil.rmtree(folder)
            raise BecRayError(f"{found} rows were written in place of {rows}. Run it again.")
        with staged(folder / MANIFEST, overwrite=True) as draft:
            draft.write_text(header, "utf-8")
        remove_drafts(folder)
        with staged(path, overwrite=overwrite) as draft:
            folder.rename(draft)
    finally:
        if not dataset_files(folder):
            shutil.rmtree(folder, ignore_errors=True)


def write_part(folder: Path, number: int, table: pa.Table) -> None:
    """Store one part of a new dataset. Its name is its number, so a retry never doubles rows."""
    with staged(_part(folder, number), overwrite=True) as draft:
        pq.write_table(table, draft, use_dictionary=False)


def has_part(folder: Path, number: int) -> bool:
    """Whether a part is there and whole, which after a power cut it may not be."""
    try:
        pq.read_metadata(_part(folder, number))
    except OSError, pa.ArrowInvalid:
        return False
    return True


def write_dataset(
    path: str | Path, kind: str, config: dict[str, Any], table: pa.Table, *, overwrite: bool = False
) -> None:
    """Store a table that is already in memory, without Ray."""
    with new_dataset(path, kind, config, table.num_rows, overwrite=overwrite) as folder:
        write_part(folder, 0, table)


def to_list_column(values: np.ndarray) -> pa.Array:
    """A real array of shape (rows, n) as a column of lists."""
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(offsets, np.ravel(values))


def from_list_column(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A column of lists of one length as an array of shape (rows, n)."""
    whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    values: np.ndarray = whole.flatten().to_numpy(zero_copy_only=False)
    return values.reshape(len(whole), -1)


def _part(folder: Path, number: int) -> Path:
    return folder / f"part-{number:06}.parquet"


def _count_rows(path: str | Path) -> int:
    try:
        return sum(pq.read_metadata(file).num_rows for file in dataset_files(path))
    except pa.ArrowInvalid:
        raise InputError(f"{path} holds a damaged Parquet file. Copy it again.") from None
