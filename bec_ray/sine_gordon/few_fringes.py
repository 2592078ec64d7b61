"""Pictures with one or two fringes across the cloud, whose rows are fitted together.

So few fringes pass for a part of the envelope, in a way that depends on their phase. The rows
therefore share the background, the envelope's centre and width, and k, which are sought from
several starts. Each row keeps its own amplitude, contrast and phase, in which the model is linear.
"""

import numpy as np

from bec_ray.sine_gordon import row_fit
from bec_ray.sine_gordon.fringe_search import mean_known, without_spikes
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

LEAST_KW = 2.5
_SHARED = [BACKGROUND, CENTRE, WIDTH, WAVENUMBER]
# Widths over that of the mean profile, which may be that of one fringe or of two; and k w.
_STARTS = np.array([(ratio, kw) for ratio in (0.8, 1.3, 1.9) for kw in (3.6, 5.2)])
_SEARCHED_ROWS = 12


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
