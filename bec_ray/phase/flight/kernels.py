"""The compiled loops of the flight's model."""

import numba
import numpy as np


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def multiply_cores(psi: np.ndarray, inside: np.ndarray, cores: np.ndarray) -> None:
    """`cores` are the x, y, charges and squared sizes, in steps of the grid."""
    x = np.arange(psi.shape[1]).astype(np.float32)
    for row in range(len(psi)):
        real, imaginary = psi[row].real * inside[row], psi[row].imag * inside[row]
        for k in range(cores.shape[1] * inside[row].any()):
            own, down, size = cores[0, k], np.float32(row) - cores[1, k], cores[3, k]
            turn = cores[2, k] * down
            for i in range(len(x)):
                across = x[i] - own
                scale = np.float32(1) / np.sqrt(across * across + down * down + size)
                first = real[i]
                real[i] = (first * across - imaginary[i] * turn) * scale
                imaginary[i] = (first * turn + imaginary[i] * across) * scale
        psi[row] = real + np.complex64(1j) * imaginary


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def by_places(by_log: np.ndarray, inside: np.ndarray, cores: np.ndarray) -> np.ndarray:
    """The slopes of the cost in each core's x and y, from Re Σ `by_log` δ(ln ψ)."""
    x, slopes = np.arange(by_log.shape[1]).astype(np.float32), np.zeros((cores.shape[1], 2))
    for row in range(len(by_log)):
        real, imaginary = by_log[row].real.copy(), by_log[row].imag.copy()
        for k in range(cores.shape[1] * inside[row].any()):
            own, down = cores[0, k], np.float32(row) - cores[1, k]
            charge, size, by_x, by_y = cores[2, k], cores[3, k], np.float32(0), np.float32(0)
            for i in range(len(x)):
                across = x[i] - own
                square = across * across + down * down + np.float32(1e-8)
                scale = np.float32(1) / (square * (square + size))
                inward, around = real[i] * size * scale, imaginary[i] * (square + size) * scale
                by_x -= inward * across + charge * around * down
                by_y -= inward * down - charge * around * across
            slopes[k, 0] += by_x
            slopes[k, 1] += by_y
    return slopes


@numba.njit(cache=True, fastmath=True)
def undo_kick(adjoint: np.ndarray, psi: np.ndarray, kick: np.ndarray, strength: float) -> float:
    """Takes `adjoint` back through ψ → ψ exp(−i s |ψ|²), and returns the slope in ln s."""
    total = np.float32(0)
    for row in range(psi.shape[0]):
        for column in range(psi.shape[1]):
            after, own = psi[row, column], adjoint[row, column]
            turn = strength * (own.real * after.imag - own.imag * after.real)
            total += turn * (after.real**2 + after.imag**2)
            adjoint[row, column] = (own + (turn + turn) * after) * kick[row, column].conjugate()
    return float(total)
