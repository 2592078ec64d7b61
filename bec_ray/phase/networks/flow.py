"""The current and the field, from signed phase steps and the measured amplitude √ρ."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bec_ray.phase.networks.restoration import resample

_ROUNDS = 12


def current(steps: np.ndarray, amplitude: np.ndarray) -> np.ndarray:
    """ρ∇φ = Im(ψ* ∇ψ) per pixel, to fourth order: (2, rows, columns).

    Unlike ∇φ it is smooth at a core, so it can be taken from differences and resampled.
    """
    components = []
    for step, axis in zip(steps, (1, 0), strict=True):
        near = amplitude * np.roll(amplitude, -1, axis) * np.sin(step)
        far = amplitude * np.roll(amplitude, -2, axis) * np.sin(step + np.roll(step, -1, axis))
        components.append((8 * (near + np.roll(near, 1, axis)) - far - np.roll(far, 2, axis)) / 12)
    return np.stack(components)


def integrate(steps: np.ndarray, amplitude: np.ndarray) -> np.ndarray:
    """The field whose phase steps best match `steps`, wherever `amplitude` is not 0.

    It minimises Σ w |u′ − u exp(i step)|² over unit phasors u, with w the density between the two
    pixels. Unlike a sum along paths, that needs no list of vortices, and an error stays local.
    ψ is smooth enough to be solved on every second pixel, which is eight times quicker.
    """
    coarse = amplitude[::2, ::2]
    inside = coarse > 0
    count = int(inside.sum())
    nodes = np.where(inside, inside.cumsum().reshape(inside.shape) - 1, -1)
    links = sparse.csc_array((count, count), dtype=complex)
    for step, axis in zip(steps, (1, 0), strict=True):
        along = np.minimum(np.roll(amplitude, -1, axis), np.roll(amplitude, -2, axis))
        weight = np.minimum(amplitude, along) ** 2
        link = (weight * np.exp(1j * (step + np.roll(step, -1, axis))))[::2, ::2]
        both = link != 0
        links += sparse.csc_array(
            (link[both], (np.roll(nodes, -1, axis)[both], nodes[both])), links.shape
        )
    links += links.conj().T
    degree = abs(links).sum(axis=1) + 1e-12
    solver = splu(
        sparse.csc_array(sparse.diags_array(degree * (1 + 1e-6)) - links),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    phasors = (degree == degree.max()).astype(complex)
    for _ in range(_ROUNDS):  # inverse iteration, with the moduli reset so that it cannot localise
        phasors = np.exp(1j * np.angle(solver.solve(degree * phasors)))
    field = np.zeros(coarse.shape, complex)
    field[inside] = coarse[inside] * phasors
    return amplitude * np.exp(1j * np.angle(resample(field, (0, 0), 0.5, amplitude.shape)))
