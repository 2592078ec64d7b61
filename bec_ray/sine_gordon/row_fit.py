"""Least-squares fits of single fringe rows, by Levenberg–Marquardt in compiled code.

With x in pixels, u = x − reference and s = (x − x₀)/w, the model is

    exp(−s²) (A + P cos ku + S sin ku) + b.

Its contrast is √(P² + S²)/A, and its phase at the reference atan2(−S, P). Written so, four of the
seven parameters are linear, and the phase needs no starting guess. NaN pixels are left out.
"""

import math

import numpy as np
from numba import njit

# The parameters. The linear ones come first, and k last, where the Cholesky factor gives its error.
BACKGROUND, AMPLITUDE, COSINE, SINE, CENTRE, WIDTH, WAVENUMBER = range(7)
# Results beyond the parameters; the variances are those of the phase at the reference, and of k.
PHASE_VARIANCE, COVARIANCE, WAVENUMBER_VARIANCE, R_SQUARED = range(7, 11)
MIN_COLUMNS = 12

_ENVELOPE = np.array([BACKGROUND, AMPLITUDE, CENTRE, WIDTH])
# Reordered sums vectorise; the flags that assume there is no NaN are left off.
_FAST = {"reassoc", "contract", "arcp", "nsz"}


def fit_envelopes(profiles: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A Gaussian on a background for each profile (n, columns), from `starts` (n, 7)."""
    fits = starts.copy()
    _fit_envelopes(profiles, fits, _ENVELOPE, _workspace(profiles.shape[1]))
    return fits


def fit_rows(pictures: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Fit (shots, rows, columns) from each shot's start, whose centre is also its reference.

    The result is (shots, rows, 11), and NaN for a row whose fit failed.
    """
    results = np.full((*pictures.shape[:2], 11), np.nan)
    _fit_rows(pictures, starts, np.arange(7), _workspace(pictures.shape[2]), results)
    return results


def normal_matrices(pictures: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """(shots, rows, 8, 8): the products of each row's Jacobian and residual, as in `_evaluate`.

    `fits` is (shots, rows, 7), and each row's centre is its reference.
    """
    normals = np.empty((*pictures.shape[:2], 8, 8))
    _normal_matrices(pictures, fits, _workspace(pictures.shape[2]), normals)
    return normals


@njit(cache=True, error_model="numpy")
def _normal_matrices(
    pictures: np.ndarray, fits: np.ndarray, work: tuple, normals: np.ndarray
) -> None:
    for shot in range(len(pictures)):
        for row in range(pictures.shape[1]):
            fit, normal = fits[shot, row], normals[shot, row]
            _load(pictures[shot, row], work[0])
            _evaluate(fit, fit[CENTRE], work, normal)
            for i in range(8):
                for j in range(i):
                    normal[j, i] = normal[i, j]


@njit(cache=True, error_model="numpy")
def _fit_envelopes(profiles: np.ndarray, fits: np.ndarray, free: np.ndarray, work: tuple) -> None:
    for index in range(len(profiles)):
        _load(profiles[index], work[0])
        _minimise(fits[index], 0.0, free, work)


@njit(cache=True, error_model="numpy")
def _fit_rows(
    pictures: np.ndarray, starts: np.ndarray, free: np.ndarray, work: tuple, results: np.ndarray
) -> None:
    shots, rows, _ = pictures.shape
    data, _, normal, factor, vectors = work
    fit, gradient, solved = vectors[3], vectors[0], vectors[1]
    for shot in range(shots):
        reference = starts[shot, CENTRE]
        for row in range(rows):
            known, spread = _load(pictures[shot, row], data)
            if known < MIN_COLUMNS or not spread > 0:
                continue
            _copy(starts[shot], fit)
            _evaluate(fit, reference, work, normal[0])
            if not _step(normal[0], free[:CENTRE], 0.0, fit, work):
                continue
            if not _minimise(fit, reference, free, work) or not _factorise(
                normal[0], free, 0.0, factor
            ):
                continue
            result, residual = results[shot, row], normal[0, 7, 7]
            _copy(fit, result)
            result[R_SQUARED] = 1 - residual / spread
            noise, power = residual / (known - 7), fit[COSINE] ** 2 + fit[SINE] ** 2
            gradient.fill(0.0)
            gradient[COSINE], gradient[SINE] = fit[SINE] / power, -fit[COSINE] / power
            _forward(factor, gradient, solved, 7)
            last = 1 / factor[WAVENUMBER, WAVENUMBER]
            result[PHASE_VARIANCE] = 0.0
            for term in solved:
                result[PHASE_VARIANCE] += noise * term * term
            result[COVARIANCE] = noise * solved[WAVENUMBER] * last
            result[WAVENUMBER_VARIANCE] = noise * last * last


@njit(cache=True)
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """A slice assignment would add seconds to the first compilation."""
    for i in range(len(source)):
        target[i] = source[i]


def _workspace(columns: int) -> tuple:
    """Values and mask; Jacobian and residual; two normal matrices; a Cholesky factor; vectors."""
    padded = -(-columns // 16) * 16  # whole vectors, so that no loop has a scalar tail
    return (
        np.zeros((2, padded)),
        np.zeros((8, padded)),
        np.zeros((2, 8, 8)),
        np.zeros((7, 7)),
        np.zeros((4, 7)),
    )


@njit(cache=True, error_model="numpy")
def _load(row: np.ndarray, data: np.ndarray) -> tuple[int, float]:
    """Store a row's values and mask. Returns how many are known, and Σ (value − mean)²."""
    known, total, squares = 0, 0.0, 0.0
    for x in range(len(row)):
        finite = math.isfinite(row[x])
        value = row[x] if finite else 0.0
        data[0, x], data[1, x] = value, finite
        known, total, squares = known + finite, total + value, squares + value * value
    return known, squares - total * total / max(known, 1)


@njit(cache=True, fastmath=_FAST, error_model="numpy")
def _evaluate(fit: np.ndarray, reference: float, work: tuple, normal: np.ndarray) -> None:
    """Fill the lower triangle of `normal` with the products of the Jacobian J and the residual r.

    Rows 0 to 6 are JᵀJ, row 7 is Jᵀr, and the last entry rᵀr.
    """
    data, terms = work[0], work[1]
    size = data.shape[1]
    b, a, p, s = fit[BACKGROUND], fit[AMPLITUDE], fit[COSINE], fit[SINE]
    centre, k, inverse = fit[CENTRE], fit[WAVENUMBER], 1 / fit[WIDTH]
    # Recurrences outward from the peak replace an exponential, a sine and a cosine per pixel.
    peak = int(min(max(centre, 0.0), size - 1.0)) if math.isfinite(centre) else 0
    offset, angle = (peak - centre) * inverse, k * (peak - reference)
    top, shrink = math.exp(-offset * offset), math.exp(-2 * inverse * inverse)
    first_cos, first_sin, turn_cos, turn_sin = (
        math.cos(angle),
        math.sin(angle),
        math.cos(k),
        math.sin(k),
    )
    for way in (1, -1):
        envelope, cos, sin = top, first_cos, first_sin
        ratio = math.exp(-inverse * (inverse + 2 * way * offset))
        for x in range(peak, size if way > 0 else -1, way):
            seen = envelope * data[1, x]
            terms[AMPLITUDE, x], terms[COSINE, x], terms[SINE, x] = seen, seen * cos, seen * sin
            envelope = envelope * ratio if envelope > 1e-30 else 0.0  # subnormals are slow
            ratio *= shrink
            cos, sin = cos * turn_cos - way * sin * turn_sin, sin * turn_cos + way * cos * turn_sin
    for x in range(size):
        cloud = a * terms[AMPLITUDE, x] + p * terms[COSINE, x] + s * terms[SINE, x]
        scaled = (x - centre) * inverse
        terms[BACKGROUND, x] = data[1, x]
        terms[CENTRE, x] = 2 * cloud * scaled * inverse
        terms[WIDTH, x] = 2 * cloud * scaled * scaled * inverse
        terms[WAVENUMBER, x] = (x - reference) * (s * terms[COSINE, x] - p * terms[SINE, x])
        terms[7, x] = data[0, x] - cloud - b * data[1, x]
    for i in range(8):
        for j in range(i + 1):
            total = 0.0
            for x in range(size):
                total += terms[i, x] * terms[j, x]
            normal[i, j] = total


@njit(cache=True, error_model="numpy")
def _minimise(fit: np.ndarray, reference: float, free: np.ndarray, work: tuple) -> bool:
    """Improve the `free` parameters in place, and leave the first normal matrix at the optimum."""
    best, tried, trial = work[2][0], work[2][1], work[4][2]
    _evaluate(fit, reference, work, best)
    damping = 1e-4
    for _ in range(100):
        _copy(fit, trial)
        if not _step(best, free, damping, trial, work):
            return False
        # The fall in rᵀr that the step promises; at the threshold, it is about 0.01 σ long.
        promised = 0.0
        for i in free:
            promised += (trial[i] - fit[i]) * best[7, i]
        if promised <= 1e-6 * best[7, 7] + 1e-24:
            return True
        _evaluate(trial, reference, work, tried)
        if tried[7, 7] < best[7, 7]:
            for i in range(8):
                _copy(tried[i], best[i])
            _copy(trial, fit)
            damping /= 10
        else:
            damping = max(10 * damping, 1e-3)
    return False


@njit(cache=True, error_model="numpy")
def _step(
    normal: np.ndarray, free: np.ndarray, damping: float, fit: np.ndarray, work: tuple
) -> bool:
    """Add one damped Gauss–Newton step to `fit`, or return False if the matrix is singular."""
    factor, gradient, step, n = work[3], work[4][0], work[4][1], len(free)
    if not _factorise(normal, free, damping, factor):
        return False
    for i in range(n):
        gradient[i] = normal[7, free[i]]
    _forward(factor, gradient, step, n)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            step[i] -= factor[j, i] * step[j]
        step[i] /= factor[i, i]
        fit[free[i]] += step[i]
    return True


@njit(cache=True, error_model="numpy")
def _factorise(normal: np.ndarray, free: np.ndarray, damping: float, factor: np.ndarray) -> bool:
    """Cholesky. LAPACK's overhead on a 7 × 7 matrix would cost more than the rest of the fit."""
    for i in range(len(free)):
        for j in range(i + 1):
            total = normal[free[i], free[j]] * (1 + damping if i == j else 1.0)
            for m in range(j):
                total -= factor[i, m] * factor[j, m]
            if i == j and not total > 0:
                return False
            factor[i, j] = math.sqrt(total) if i == j else total / factor[j, j]
    return True


@njit(cache=True, error_model="numpy")
def _forward(factor: np.ndarray, values: np.ndarray, solved: np.ndarray, n: int) -> None:
    for i in range(n):
        total = values[i]
        for j in range(i):
            total -= factor[i, j] * solved[j]
        solved[i] = total / factor[i, i]
