"""Real-time evolution under the projected GPE, with the step set by a tolerance on the drift."""

import math
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from threading import Event, get_ident

import numpy as np

from bec_ray.core.errors import DriftError, InputError, check_integer, check_number
from bec_ray.core.machine import cpu_count
from bec_ray.pgpe.basis import as_modes, check_e_cut
from bec_ray.pgpe.hamiltonian import Hamiltonian

PERIOD = 2 * math.pi
_SEGMENT = PERIOD / 2  # the drift is checked, and the step revised, at least this often
_RETRIES = 4
_SINGLE_TOLERANCE = 5e-6  # below this, rounding in single precision is too large a share

Advance = Callable[[np.ndarray, np.ndarray, float, int], np.ndarray]


def check_tolerance(tolerance: object) -> float:
    return check_number("tolerance", tolerance, at_least=1e-13, at_most=1e-2)


def check_device(device: object) -> None:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", str(device)):
        raise InputError(f"device must be 'cpu', 'cuda' or 'cuda:N', got {device!r}.")


def evolve(
    modes: np.ndarray,
    *,
    c_nl: float,
    e_cut: int,
    duration: float,
    tolerance: float = 1e-4,
    steps: int | None = None,
    threads: int | None = None,
    device: str = "cpu",
) -> np.ndarray:
    """Evolve amplitudes under i dcₙ/dt = εₙ cₙ + C_nl ∫ φₙ |ψ|² ψ, by fourth-order Runge–Kutta.

    Args:
        modes: complex, (..., e_cut − 1, e_cut − 1). Leading axes are independent trajectories.
        c_nl: the coupling, for a field of norm 1.
        e_cut: modes with n_x + n_y + 1 < e_cut are kept.
        duration: in units of 1/ω, so that a trap period is 2π. It may be negative.
        tolerance: the relative drift of energy and of norm allowed per trap period. Below 5e-6
            the steps are taken in double precision, whatever the input's.
        steps: a fixed number of steps. By default they follow from the tolerance.
        threads: CPU threads to share the trajectories; by default, one per core.
        device: "cpu", or a CUDA device such as "cuda:0".

    Returns the later amplitudes, with their true global phase and the input's precision.
    Raises `DriftError` if the drift cannot be kept within the tolerance.

    >>> later = evolve(np.ones((1, 1)), c_nl=0.0, e_cut=2, duration=math.pi)
    >>> complex(later[0, 0].round(6).real)
    (-1+0j)
    """
    e_cut = check_e_cut(e_cut)
    start = as_modes(modes, e_cut)
    c_nl = check_number("c_nl", c_nl, at_least=0)
    duration, tolerance = check_number("duration", duration), check_tolerance(tolerance)
    steps = steps if steps is None else check_integer("steps", steps, at_least=1)
    threads = cpu_count() if threads is None else check_integer("threads", threads, at_least=1)
    check_device(device)
    batch = start.reshape(-1, e_cut - 1, e_cut - 1)
    if tolerance < _SINGLE_TOLERANCE:
        batch = batch.astype(np.complex128)
    if not batch.any(axis=(1, 2)).all():
        raise InputError("modes are all zero in some trajectory. Give a field of norm 1.")
    if batch.size == 0 or duration == 0:
        return start
    cancelled = Event()

    def run(group: np.ndarray) -> np.ndarray:
        exact = _operator(c_nl, e_cut, np.dtype(complex), get_ident())
        if device == "cpu":
            advance = _operator(c_nl, e_cut, group.dtype, get_ident()).advance
        else:
            from bec_ray.pgpe.torch_steps import TorchSteps

            advance = TorchSteps(c_nl, e_cut, group.dtype, device).advance
        return integrate(group, exact, advance, duration, tolerance, steps, cancelled)

    if device != "cpu" or len(batch) == 1:
        return run(batch).reshape(start.shape).astype(start.dtype)
    # Each trajectory has its own steps, so it does not depend on which others run beside it.
    with ThreadPoolExecutor(threads) as pool:
        try:
            return np.array(list(pool.map(run, batch[:, None])), start.dtype).reshape(start.shape)
        finally:
            cancelled.set()


@lru_cache(maxsize=256)
def _operator(c_nl: float, e_cut: int, dtype: np.dtype, thread: int) -> Hamiltonian:
    return Hamiltonian(c_nl, e_cut, dtype)


def integrate(
    modes: np.ndarray,
    exact: Hamiltonian,
    advance: Advance,
    duration: float,
    tolerance: float,
    steps: int | None,
    cancelled: Event,
) -> np.ndarray:
    """Advance a group (batch, M, M) with one common step, redoing any segment that drifts."""

    def measure(states: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # an unstable step gives NaN, which counts as drift
            return np.array([exact.moments(state) for state in states]).T

    def drift(one: np.ndarray, other: np.ndarray) -> float:
        return float(np.nan_to_num(abs(one[:2] / other[:2] - 1).max(), nan=np.inf))

    segments = 1 if steps else math.ceil(abs(duration) / _SEGMENT)
    span = duration / segments
    allowance = tolerance * abs(span) / PERIOD
    rounding = 2 * float(np.finfo(modes.dtype).eps)
    first = now = measure(modes)
    phases, stride = np.zeros(len(modes)), 1.0
    for segment in range(1, segments + 1):
        if cancelled.is_set():
            break
        _, energy, mu, spread = now
        # RK4 damps a frequency ω as ω⁶, so a global phase that centres the spectrum is worth
        # over a hundredfold in drift. The drift goes as the step to the fifth power.
        shifts = mu + np.minimum(0.6 * spread, 0.8 * (mu - energy))
        frequency = (exact.count / 4 + 2 * spread + 3 * (mu - energy)).max()
        stable_step = 1.5 / (exact.count + 4 * (mu - energy).max())
        natural_step = min(2.25 * tolerance**0.2 / frequency, stable_step)
        for _ in range(1 if steps else _RETRIES):
            count = steps or math.ceil(abs(span) / (stride * natural_step))
            later = advance(modes, shifts, span / count, count)
            then = measure(later)
            excess = max(drift(then, now), rounding) / (0.7 * allowance + rounding)
            stride = min(stride * max(excess**-0.2, 0.4), 1.4)
            if drift(then, first) <= segment * allowance + rounding:
                break
        else:
            raise DriftError(
                _drift_message(drift(then, now) * PERIOD / abs(span), tolerance, steps)
            )
        modes, now, phases = later, then, phases + shifts * span
    return (modes * np.exp(-1j * phases)[:, None, None]).astype(modes.dtype)


def _drift_message(rate: float, tolerance: float, steps: int | None) -> str:
    remedy = "Take more steps, or raise the tolerance." if steps else "Raise the tolerance."
    return (
        f"Energy or norm drifted by {rate:.1e} per trap period, past the tolerance of "
        f"{tolerance:g}. {remedy}"
    )
