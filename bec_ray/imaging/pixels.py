"""Pixels that a fit must ignore, and coarse views of an image in which noise averages out."""

import numpy as np

_PLATEAU = 9  # pixels; a cloud's symmetry may give its peak to eight


def usable_pixels(image: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
    """Weights up to 1, with 0 for NaNs, a clipped top, hot and dead pixels; None if all are 1."""
    good = np.isfinite(image) if weights is None else np.isfinite(image) & (weights > 0)
    if good.any():
        good &= ~_spikes(image, good)
        good &= ~_plateau(image, good) & ~_dead(image, good)
    if weights is None:
        return None if good.all() else good.astype(float)
    return np.asarray(good * weights / (weights.max() or 1))


def fill_nearest(image: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """A copy in which each missing pixel has the value of the nearest one that is not."""
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(missing, return_distances=False, return_indices=True)
    return np.asarray(image[tuple(nearest)])


def _plateau(image: np.ndarray, good: np.ndarray) -> np.ndarray:
    """Where the camera, or the lab's own script, clipped the image: a pile-up at its top."""
    top = image == image.max(where=good, initial=-np.inf)
    if not _PLATEAU <= np.count_nonzero(top) < top.size / 2:
        return np.zeros_like(top)
    below = image.max(where=good & ~top, initial=-np.inf)
    return np.asarray(top & (np.count_nonzero(top) >= 3 * np.count_nonzero(image == below)))


def _dead(image: np.ndarray, good: np.ndarray) -> np.ndarray:
    """Small patches of exact zeros, with a step all around them. A clipped core has a slope."""
    zeros, dead = good & (image == 0), np.zeros_like(good)
    if not 4 <= np.count_nonzero(zeros) <= zeros.size / 50:
        return dead
    from scipy.ndimage import distance_transform_edt, find_objects, label

    patches = label(zeros)[0]
    boxes = find_objects(patches)
    for number in np.flatnonzero(np.bincount(patches.ravel())[1:] >= 4) + 1:
        window = tuple(slice(max(side.start - 3, 0), side.stop + 3) for side in boxes[number - 1])
        distance = distance_transform_edt(patches[window] != number).round() * good[window]
        rim, beyond = (image[window][distance == pixels] for pixels in (1, 3))
        if len(rim) and len(beyond) and rim.mean() > max(0.9 * beyond.mean(), 3 * rim.std()):
            dead[window] |= patches[window] == number
    return dead


def _spikes(image: np.ndarray, good: np.ndarray) -> np.ndarray:
    """Pixels that differ from their neighbours by more than the cloud does from its background."""
    low, high = np.percentile(image[good][:: 1 + good.size // 8192], [0.5, 99.5])
    span = high - low
    spikes = good & ((image > high + span) | (image < low - span / 2))
    if span > 0 and spikes.any():
        from scipy.ndimage import median_filter

        spikes &= abs(image - median_filter(np.where(good, image, low), 3)) > span / 2
    return np.asarray(spikes & (span > 0))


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
