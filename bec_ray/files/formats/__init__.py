"""Lab files, recognised by their content, as named arrays and scalars."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path

from bec_ray.core.errors import InputError
from bec_ray.files.formats.contents import Contents, Limits, Reading
from bec_ray.files.paths import File

# How each begins. Its reader is imported when it is needed, since its library is slow to load.
_FORMATS = (
    (rb"SIMPLE ", "FITS", "fits.read_fits"),
    (rb"\x1f\x8b\x08", "compressed FITS", "fits.read_gzipped"),
    (rb"II[*+]\0|MM\0[*+]", "TIFF", "pictures.read_tiff"),
    (rb"\x89PNG", "PNG", "pictures.read_png"),
    (rb"P[25]\s+(#|\d+\s+\d+\s+\d+\s)", "PGM", "pictures.read_pgm"),
    (rb"BM.{4}\0{4}", "BMP", "pictures.read_bmp"),
    (rb"\xff\xd8\xff", "JPEG", "pictures.read_jpeg"),
    (rb"Andor Technology Multi-Channel File\n", "Andor", "cameras.read_sif"),
    (rb"\x93NUMPY", ".npy", "arrays.read_npy"),
    (rb"PK(\x03\x04|\x05\x06)", ".npz", "arrays.read_npz"),
    (rb"MATLAB 5.0 MAT-file", "MATLAB", "matlab.read_v5"),
    (rb"MATLAB 7.3 MAT-file", "MATLAB", "matlab.read_v73"),
    (rb"\x89HDF", "HDF5", "hdf5.read_hdf5"),
    (rb"PAR1", "Parquet", "tables.read_parquet"),
    (rb".{2996}\x67\x45\x23\x01|(?=.*\0\0).{4098}UU", "Princeton", "cameras.read_spe"),
    (rb"[\x05\x07]\0|\0[\x05\x07]", "Igor", "cameras.read_ibw"),
    # A camera's text file may begin with a [Section], which is not JSON.
    (rb'(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*([-\d\[\]]|null|NaN))', "JSON", "arrays.read_json"),
    (rb"", "text", "text.read_text"),
)


@contextmanager
def open_file(
    file: File, limits: Limits, labels: str | None = None, decimal: str | None = None
) -> Iterator[Contents]:
    """The contents of a path or a binary stream. Any error in the block names the file.

    A stream is read from its start, and left open. Formats that must be loaded whole refuse what
    is beyond the `limits` first. `labels` says whether a table has an index column or a header
    row, and `decimal` whether its decimal mark is a "comma" or a "point".
    """
    kind = "data"
    try:
        with ExitStack() as stack:
            stream = (
                stack.enter_context(Path(file).open("rb")) if isinstance(file, str | Path) else file
            )
            stream.seek(0)
            head = stream.read(4100)
            stream.seek(0)
            if not head:
                raise InputError("it is empty. Save it again.")
            kind, reader = next(f[1:] for f in _FORMATS if re.match(f[0], head, re.DOTALL))
            module, function = reader.split(".")
            read = getattr(import_module(f"{__name__}.{module}"), function)
            yield read(stream, Reading(limits, labels, decimal, stack))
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
