"""Coarse views of an image, in which noise averages out."""

import numpy as np


def block_means(image: np.ndarray, size: int, stride: int = 1) -> np.ndarray:
    """Means over whole blocks of size × size samples, taken every `stride` pixels.

    Pixels that are not finite are left out, and a block with under half of them left is NaN.
    """
    image = image[::stride, ::stride]
    rows, columns = (length // size for length in image.shape)
    image = image[: rows * size, : columns * size]

    def means(values: np.ndarray) -> np.ndarray:
        strips = values.reshape(rows, size, -1).sum(axis=1, dtype=float)
        return np.asarray(strips.reshape(rows, columns, size).sum(axis=2) / size**2)

    known = np.isfinite(image)
    if known.all():
        return means(image)
    share = means(known)
    return means(np.where(known, image, 0)) / np.where(share >= 0.5, share, np.nan)
