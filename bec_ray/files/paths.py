"""What a path alone says: whether it may hold shots, and whether it has changed.

The watcher's own process needs only this, and starts at once because it imports no numpy.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from bec_ray.core.formats import MANIFEST

File = str | Path | BinaryIO
Paths = str | Path | Iterable[str | Path]
Stamp = tuple[int, int]  # a file's size, and when it was written
HIDDEN = (".", "~$")
_SIGNS_OF_OUTPUT = (MANIFEST, "vortices.csv", "fits.png", "states.csv", "latent.png")

# What a folder is searched for. A file that is named is read whatever its extension.
SUFFIXES = (
    *(".fits", ".fit", ".fts", ".tif", ".tiff", ".png", ".pgm", ".bmp", ".jpg", ".jpeg"),
    *(".sif", ".spe", ".ibw", ".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf", ".parquet", ".json"),
    *(".csv", ".tsv", ".asc", ".dat", ".txt", ".fits.gz", ".fit.gz", ".fts.gz"),
)


def as_paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | Path) else list(map(Path, given))


def is_shot_file(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not name.startswith(HIDDEN)


def is_searched(folder: Path, without: Collection[Path]) -> bool:
    """Whether a folder within an input may hold shots. One of results or of a dataset does not."""
    if folder.name.startswith(HIDDEN) or folder.resolve() in without:
        return False
    if folder.is_symlink() and folder.parent.resolve().is_relative_to(folder.resolve()):
        return False
    return not any((folder / name).exists() for name in _SIGNS_OF_OUTPUT)


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def stamp_of(file: File) -> Stamp | None:
    """A value that changes when the file is written; None for a stream, or a missing file."""
    if isinstance(file, str | Path):
        with suppress(OSError):
            status = Path(file).stat()
            return status.st_size, status.st_mtime_ns
    return None
