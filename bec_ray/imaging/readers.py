"""Image files to arrays."""

from pathlib import Path

import numpy as np

from bec_ray.core.errors import InputError

SUFFIXES = (".npy",)
MAX_PIXELS = 8192 * 8192


def read_image(path: str | Path) -> np.ndarray:
    """Read a density image: float64, indexed [row, column] = [y, x], in the file's own unit."""
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: only .npy images can be read. Save it with numpy.save.")
    try:
        # Mapping reads the header alone, so an oversized image is refused before it takes memory.
        stored = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except ValueError:
        raise InputError(
            f"{path} is empty, truncated, pickled or not a .npy file. "
            "Save a numeric array with numpy.save."
        ) from None
    return as_image(stored, str(path))


def as_image(values: object, name: str = "image") -> np.ndarray:
    """A float64 copy of a real 2D array. Axes of length 1 are dropped; masked pixels become NaN."""
    array = np.asanyarray(values)
    if array.ndim > 2:
        array = array.squeeze()
    if array.dtype.kind == "c":
        raise InputError(f"{name} is complex. Give its density, abs(psi)**2.")
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must hold numbers, got {array.dtype}.")
    if array.ndim != 2 or array.size == 0:
        raise InputError(f"{name} must be one 2D image, got shape {array.shape}.")
    if array.size > MAX_PIXELS:
        raise InputError(
            f"{name} has shape {array.shape}; the limit is 8192 × 8192 pixels. Crop it."
        )
    return np.asarray(np.ma.filled(array.astype(np.float64, order="C"), np.nan))
