"""What the rows of a picture share: the cloud and the period, so that a fit needs no guess.

One or two fringes pass for a part of the envelope, in a way that depends on their phase. The rows
of such a picture are fitted together: they share the background, the envelope's centre and width,
and k, and keep their own amplitude, contrast and phase, in which the model is linear.
"""

import numpy as np
import scipy.fft

from bec_ray.sine_gordon import row_fit
from bec_ray.sine_gordon.row_fit import (
    AMPLITUDE,
    BACKGROUND,
    CENTRE,
    COSINE,
    MIN_COLUMNS,
    SINE,
    WAVENUMBER,
    WIDTH,
)

MIN_KW = 3.0  # below this k w, about one fringe across the cloud, fringes pass for the envelope
LEAST_KW = 2.5
_SHARED = [BACKGROUND, CENTRE, WIDTH, WAVENUMBER]
# Widths over that of the mean profile, which may be that of one fringe or of two; and k w.
_STARTS = np.array([(ratio, kw) for ratio in (0.8, 1.3, 1.9) for kw in (3.6, 5.2)])
_SEARCHED_ROWS = 12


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


def fit_together(pictures: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What `row_fit.fit_rows` gives for normalised pictures, and each one's shared parameters.

    A picture that a plain envelope explains as well is NaN.
    """
    clipped, count = without_spikes(pictures), len(_STARTS)
    some = _bright_rows(clipped)
    tries = np.repeat(starts, count, axis=0)
    ratio, kw = np.tile(_STARTS, (len(starts), 1)).T
    tries[:, WIDTH] *= ratio
    tries[:, WAVENUMBER] = kw / tries[:, WIDTH]
    tries, costs = _descend(np.repeat(some, count, axis=0), tries, steps=10)
    best = costs.reshape(-1, count).argmin(axis=1) + count * np.arange(len(starts))
    shapes, cost = _descend(clipped, tries[best], steps=20)
    plain = _descend(clipped, starts, steps=8, fringes=False)[1]
    results = _with_errors(pictures, shapes)
    # Fringes in noise lower χ² by about 2 for each row.
    known, rows = np.isfinite(pictures).sum(axis=(1, 2)), pictures.shape[1]
    results[(plain - cost) * known < (2 * rows + 8 * np.sqrt(rows) + 25) * cost] = np.nan
    return results, shapes


def _bright_rows(pictures: np.ndarray) -> np.ndarray:
    """Some rows of each picture, spread along the gas so that their phases differ."""
    signal = np.nan_to_num(mean_known(pictures)).clip(min=0) ** 2
    total = np.cumsum(signal, axis=1)
    marks = total[:, -1:] * (np.arange(_SEARCHED_ROWS) + 0.5) / _SEARCHED_ROWS
    rows = np.sum(total[:, None, :] < marks[..., None], axis=2)
    return np.take_along_axis(pictures, rows[..., None], axis=1)


def _descend(
    pictures: np.ndarray, shapes: np.ndarray, steps: int, fringes: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Levenberg–Marquardt on the shared parameters: (pictures, 7), and the squared residuals."""
    own = slice(AMPLITUDE, SINE + 1 if fringes else COSINE)
    shapes, damping = shapes.copy(), np.full((len(shapes), 1, 1), 1e-3)
    best = _reduce(*_project(pictures, shapes, own)[1:], own)
    for _ in range(steps):
        matrix, trial = (
            best[:, :4, :4] * (1 + damping * np.eye(4)) + 1e-12 * np.eye(4),
            shapes.copy(),
        )
        trial[:, _SHARED] += np.linalg.solve(matrix, best[:, :4, 4:])[..., 0]
        sound = (trial[:, WIDTH] > shapes[:, WIDTH] / 2) & (trial[:, WIDTH] < 2 * shapes[:, WIDTH])
        sound &= np.abs(trial - shapes)[:, CENTRE] < shapes[:, WIDTH]
        if fringes:
            sound &= trial[:, WAVENUMBER] * trial[:, WIDTH] > LEAST_KW
        trial[~sound] = shapes[~sound]
        tried = _reduce(*_project(pictures, trial, own)[1:], own)
        better = sound & (tried[:, 4, 4] < best[:, 4, 4])
        shapes[better], best[better] = trial[better], tried[better]
        damping *= np.where(better, 0.1, 10)[:, None, None]
    return shapes, best[:, 4, 4]


def _project(
    pictures: np.ndarray, shapes: np.ndarray, own: slice
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's best parameters for a shape, its normal matrix, and its own part's inverse."""
    fits = np.repeat(shapes[:, None], pictures.shape[1], axis=1)
    fits[..., AMPLITUDE : SINE + 1] = 0
    normal = row_fit.normal_matrices(pictures, fits)
    inverse = np.linalg.inv(normal[..., own, own] + 1e-9 * np.eye(own.stop - own.start))
    fits[..., own] = np.einsum("prij,prj->pri", inverse, normal[..., own, 7])
    return fits, row_fit.normal_matrices(pictures, fits), inverse


def _reduce(normal: np.ndarray, inverse: np.ndarray, own: slice) -> np.ndarray:
    """(pictures, 5, 5): the normal matrix of what is shared, as each row's own part follows it."""
    rest = normal[:, :, [*_SHARED, 7]]
    mixed = rest[..., own]
    return np.sum(rest[..., [*_SHARED, 7]] - mixed @ inverse @ mixed.mT, axis=1)


def _with_errors(pictures: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """(pictures, rows, 11). A phase's error includes that of the shared parameters."""
    own = slice(AMPLITUDE, SINE + 1)
    fits, normal, inverse = _project(pictures, shapes, own)
    known, residual = np.isfinite(pictures).sum(axis=2), normal[..., 7, 7]
    with np.errstate(divide="ignore", invalid="ignore"):
        noise = np.where(known < MIN_COLUMNS, np.nan, residual / (known - 3))
        spread = known * mean_known((pictures - mean_known(pictures)[..., None]) ** 2)
        cosine, sine = fits[..., COSINE], fits[..., SINE]
        gradient = np.stack([0 * sine, sine, -cosine], axis=-1) / (cosine**2 + sine**2)[..., None]
        r_squared = 1 - residual / spread
    information = _reduce(normal, inverse, own)[:, :4, :4] + 1e-12 * np.eye(4)
    shared = np.linalg.inv(information)[:, None] * noise[..., None, None]
    solved = np.einsum("prij,prj->pri", inverse, gradient)
    follows = -np.einsum("prsj,prj->prs", normal[:, :, _SHARED, own], solved)
    covariance = np.einsum("prst,prt->prs", shared, follows)
    variance = noise * np.sum(gradient * solved, axis=-1) + np.sum(follows * covariance, axis=-1)
    errors = variance, covariance[..., 3], shared[..., 3, 3], r_squared
    return np.concatenate([fits, np.stack(errors, axis=-1)], axis=-1)
