"""Finding the cloud and the fringe period in a picture, so that a fit needs no starting guess."""

import numpy as np
import scipy.fft

from bec_ray.sine_gordon import row_fit
from bec_ray.sine_gordon.row_fit import AMPLITUDE, BACKGROUND, CENTRE, WAVENUMBER, WIDTH

MIN_KW = 3.0  # below this k w, about one fringe across the cloud, fringes pass for the envelope


def mean_known(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean of what is not NaN, without numpy's warning where that is nothing."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.sum(values, axis=axis, where=known) / known.sum(axis=axis)


def normalise(pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pictures (shots, rows, columns) as (values − level)/scale, with NaN for padding.

    Padding is a run of columns at either side that all hold one value. Left in, it would pull
    the fitted background, and through that the envelope's centre.
    """
    values = np.array(pictures, np.float64, order="C")
    values[~np.isfinite(values)] = np.nan
    if values.shape[1] > 1:
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        padding = np.zeros(low.shape, bool)
        for side in (np.s_[:, :], np.s_[:, ::-1]):
            edge = low[side][:, :1]
            padding[side] |= np.logical_and.accumulate(
                (low[side] == edge) & (high[side] == edge), axis=1
            )
        np.copyto(values, np.nan, where=padding[:, None, :])
    profile = mean_known(without_spikes(values), axis=1)
    level = np.fmin.reduce(profile, axis=1)
    scale = np.fmax.reduce(profile, axis=1) - level
    scale[~(scale > 0)] = 1.0
    values -= level[:, None, None]
    values /= scale[:, None, None]
    return values, level, scale


def find_starts(pictures: np.ndarray) -> np.ndarray:
    """Starting parameters (shots, 7) for normalised pictures: the envelope, and the wavenumber."""
    x, pictures = np.arange(pictures.shape[2]), without_spikes(pictures)
    profile = mean_known(pictures, axis=1)
    # Moments of the part well above the background, so that a wide empty frame adds nothing.
    # The profile's zero is its lowest point, about 3σ below the background.
    halves = mean_known(pictures[:, ::2], axis=1) - mean_known(pictures[:, 1::2], axis=1)
    noise = np.sqrt(mean_known(halves**2))[:, None] / 2
    weight = np.fmax(profile - np.fmax(0.25, np.minimum(7 * noise, 0.7)), 0) + 1e-12
    weight /= weight.sum(axis=1, keepdims=True)
    starts = np.zeros((len(pictures), 7))
    starts[:, CENTRE] = weight @ x
    starts[:, WIDTH] = 1 + 2.4 * np.sqrt(
        np.sum(weight * (x - starts[:, CENTRE, None]) ** 2, axis=1)
    )
    starts[:, AMPLITUDE], starts[:, BACKGROUND] = 0.7, 0.0
    fitted = row_fit.fit_envelopes(profile, starts)
    # Strong, straight fringes can draw that fit onto one of them, or out into a parabola.
    ratio = fitted[:, WIDTH] / starts[:, WIDTH]
    sound = (
        (ratio > 0.5) & (ratio < 2) & (np.abs(fitted - starts)[:, CENTRE] < starts[:, WIDTH] / 2)
    )
    starts[sound] = fitted[sound]
    starts[:, WAVENUMBER] = _wavenumber(pictures, starts)
    return starts


def without_spikes(pictures: np.ndarray) -> np.ndarray:
    """Clip to the third most extreme row, so that a hot pixel costs its row and not the picture."""
    if pictures.shape[1] < 8:
        return pictures
    low = np.sort(np.fmin.reduce(pictures, axis=2))[:, 2]
    high = -np.sort(-np.fmax.reduce(pictures, axis=2))[:, 2]
    usable = (low < high)[:, None, None]
    return pictures.clip(
        np.where(usable, low[:, None, None], -np.inf), np.where(usable, high[:, None, None], np.inf)
    )


def _wavenumber(pictures: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The peak of the rows' summed periodogram, once each row has lost its envelope."""
    columns = pictures.shape[2]
    scaled = (np.arange(columns) - starts[:, CENTRE, None]) / starts[:, WIDTH, None]
    envelope = np.exp(-np.minimum(scaled**2, 30))[:, None, :].astype(np.float32)
    known = ~np.isnan(pictures)
    rest = (
        np.where(known, pictures - starts[:, BACKGROUND, None, None], 0).astype(np.float32)
        * envelope
    )
    shape = known * envelope**2
    rest -= shape * (rest.sum(axis=2, keepdims=True) / (shape.sum(axis=2, keepdims=True) + 1e-30))
    size = scipy.fft.next_fast_len(3 * columns, real=True)
    power = np.sum(np.abs(scipy.fft.rfft(rest, size)) ** 2, axis=1)
    k = 2 * np.pi * np.arange(power.shape[1]) / size
    return k[np.argmax(power * (k * starts[:, WIDTH, None] >= MIN_KW), axis=1)]
