"""Lab files, recognised by their content, as named arrays and scalars."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

from bec_ray.core.errors import InputError
from bec_ray.files.formats.contents import Contents

File = str | Path | BinaryIO
Stamp = tuple[int, int]  # a file's size, and when it was written

# What a folder is searched for. A file that is named is read whatever its extension.
SUFFIXES = (
    *(".fits", ".fit", ".fts", ".tif", ".tiff", ".png", ".npy", ".npz", ".mat"),
    *(".h5", ".hdf5", ".hdf", ".csv", ".tsv", ".asc", ".dat", ".txt", ".parquet", ".json"),
)
# Each reader is imported when it is needed, since its library is slow to load.
_FORMATS = (
    ((b"SIMPLE ",), "FITS", "fits.read_fits"),
    ((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "TIFF", "pictures.read_tiff"),
    ((b"\x89PNG",), "PNG", "pictures.read_png"),
    ((b"\x93NUMPY",), ".npy", "numpy_files.read_npy"),
    ((b"PK\3\4", b"PK\5\6"), ".npz", "numpy_files.read_npz"),
    ((b"MATLAB 5.0 MAT-file",), "MATLAB", "matlab.read_v5"),
    ((b"MATLAB 7.3 MAT-file",), "MATLAB", "matlab.read_v73"),
    ((b"\x89HDF",), "HDF5", "hdf5.read_hdf5"),
    ((b"PAR1",), "Parquet", "tables.read_parquet"),
    ((b"",), "text", "text.read_text"),
)
# A camera's text file may begin with a [Section], which is not JSON.
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*([-\d\[\]]|null|NaN))')


@contextmanager
def open_file(file: File, limit: int, labels: str | None = None) -> Iterator[Contents]:
    """The contents of a path or a binary stream. Any error in the block names the file.

    A stream is read from its start, and left open.
    Formats with no header to go by refuse more than `limit` values before loading them.
    `labels` says whether a table has an index column or a header row.
    """
    kind = "data"
    try:
        with ExitStack() as stack:
            stream = (
                stack.enter_context(Path(file).open("rb")) if isinstance(file, str | Path) else file
            )
            stream.seek(0)
            head = stream.read(32)
            stream.seek(0)
            if not head:
                raise InputError("it is empty. Save it again.")
            kind, reader = next(found[1:] for found in _FORMATS if head.startswith(found[0]))
            if _JSON.match(head):
                kind, reader = "JSON", "json_arrays.read_json"
            module, function = reader.split(".")
            read = getattr(import_module(f"{__name__}.{module}"), function)
            yield stack.enter_context(read(stream, limit=limit, labels=labels))
    except InputError as error:
        raise type(error)(f"{name_of(file)}: {error}") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{name_of(file)}: {error.strerror}. Check the path.") from None
    except MemoryError:  # which says nothing about the file
        raise
    except Exception as error:  # each library reports damage with errors of its own
        cause = " ".join(str(error).split())[:100] or type(error).__name__
        raise InputError(
            f"{name_of(file)}: this {kind} file is truncated or damaged ({cause}). Copy it again."
        ) from None


def name_of(file: File) -> str:
    return str(file) if isinstance(file, str | Path) else "the file"


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def stamp_of(file: File) -> Stamp | None:
    """A value that changes when the file is written; None for a stream, or a missing file."""
    if isinstance(file, str | Path):
        with suppress(OSError):
            status = Path(file).stat()
            return status.st_size, status.st_mtime_ns
    return None
