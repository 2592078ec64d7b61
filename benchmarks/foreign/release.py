"""The flight benchmark's gases, evolved by PyGPE in the trap and after release.

Lengths are in µm, ħ = m = 1, and |ψ|² is g̃n, so that one field serves for any ω_z. A grid's
middle point is the trap's centre.
"""

import numpy as np
from scipy import fft, sparse
from scipy.integrate import cumulative_trapezoid, solve_ivp
from scipy.ndimage import distance_transform_edt
from scipy.optimize import brentq
from scipy.sparse.linalg import spsolve

from foreign.fields import DT, MS, STEP_UM, evolve, speckle

SCATTERING_UM = 100.4 * 5.29177e-5
WALL_SHARE = 0.25
_SPREAD_UM_PER_MS = 2.6


def frequency(hz: float) -> float:
    return 2e-3 * np.pi * hz / MS


def coupling(axial_hz: float) -> float:
    """g̃ = √(8π) a/l_z."""
    return np.sqrt(8 * np.pi * frequency(axial_hz)) * SCATTERING_UM


def centred(points: int) -> np.ndarray:
    return (np.arange(points) - points // 2) * STEP_UM


def trapped(kind: str, random: np.random.Generator) -> dict[str, np.ndarray | float]:
    """`psi` at release, its `envelope` without vortices or sound, `mu`, `axial_hz` and `trap_hz`.

    The kinds are a "disk" of radius 15 to 18.5 µm; a "rough" disk, whose floor varies by μ/10 over
    3 µm; a "square" of that area; a "ring" with a hole of 0.3 to 0.45 of that radius; a "harmonic"
    cloud with a quarter of its peak density there; and a "large" disk, 100 µm across. Each begins
    with 2 to 25 vortices, or the last with 100, and evolves for 3 to 6 ms without damping.
    """
    mu, axial_hz = random.uniform(0.53, 0.71) ** -2, random.uniform(450, 550)
    radius, count, points = random.uniform(15, 18.5), random.integers(2, 26), 128
    if kind == "large":
        radius, count, points = 50, 100, 288
    plane = centred(points) + 1j * centred(points)[:, None]
    trap = mu * potential(kind, plane, radius, random)
    trap += mu * 0.1 * (kind == "rough") * speckle(random, 3, points)
    ground = abs(evolve(np.sqrt(np.maximum(mu - trap, 0)), trap, [1] * 30, -1j * DT))
    psi = stirred(ground, mu, count, mu / coupling(axial_hz), random)
    psi = evolve(psi, trap, [1] * round(random.uniform(3, 6) * MS / DT), DT)
    trap_hz = np.sqrt(2 * mu * (1 - WALL_SHARE)) / radius / frequency(1)
    return {
        "psi": psi.astype(np.complex64),
        "envelope": (ground**2).astype(np.float32),
        "mu": mu,
        "axial_hz": axial_hz,
        "trap_hz": trap_hz if kind == "harmonic" else 0,
    }


def potential(
    kind: str, plane: np.ndarray, radius: float, random: np.random.Generator
) -> np.ndarray:
    """V/μ. A wall rises to 4 over 0.4 to 1 µm."""
    softness, hole, turn = random.uniform((0.4, 0.3, 0), (1, 0.45, 2 * np.pi))
    if kind == "harmonic":
        return (1 - WALL_SHARE) * abs(plane / radius) ** 2
    beyond = abs(plane) - radius
    if kind == "square":
        z = plane * np.exp(1j * turn)
        beyond = np.maximum(abs(z.real), abs(z.imag)) - np.sqrt(np.pi) / 2 * radius
    elif kind == "ring":
        beyond = np.maximum(beyond, hole * radius - abs(plane))
    return 2 * (1 + np.tanh(beyond / softness - 0.5))


def stirred(
    ground: np.ndarray, mu: float, count: int, density: float, random: np.random.Generator
) -> np.ndarray:
    """The real `ground` state with vortices and thermal phonons, for `density` atoms per µm².

    The vortices are 1.5 µm from the wall and from each other, with even or 4:1 odds of each sign.
    """
    plane = centred(len(ground)) + 1j * centred(len(ground))[:, None]
    free = distance_transform_edt(ground**2 > WALL_SHARE * ground.max() ** 2) * STEP_UM > 1.5
    positive, cores = random.choice([0.5, 0.5, 0.2, 0.8]), np.ones_like(plane)
    for _ in range(count):
        z = plane - random.choice(plane[free]) - complex(*random.uniform(-0.2, 0.2, 2))
        free &= abs(z) > 1.5
        cores *= (z if random.random() < positive else z.conj()) / np.sqrt(abs(z) ** 2 + 1 / mu)
    sound = _phonons(len(ground), mu, density, random)
    return ground * cores * np.exp(1j * _images(cores, ground**2) + sound)


def _images(cores: np.ndarray, density: np.ndarray) -> np.ndarray:
    """The phase that the vortices' images add, in a wall of any shape: it makes ∇·(nv) zero."""
    points = len(density)
    along = sparse.eye_array(points - 1, points, k=1) - sparse.eye_array(points - 1, points)
    same = sparse.eye_array(points)
    gradient = sparse.vstack([sparse.kron(same, along), sparse.kron(along, same)]).tocsr()
    weights = abs(gradient) @ (density.ravel() + 1e-6)
    flow = (gradient @ np.angle(cores).ravel() + np.pi) % (2 * np.pi) - np.pi
    stiffness = gradient.T @ sparse.diags_array(weights) @ gradient
    stiffness += 1e-12 * sparse.eye_array(points**2)  # fixes the free constant
    return spsolve(stiffness.tocsc(), -gradient.T @ (weights * flow)).reshape(density.shape)


def _phonons(points: int, mu: float, density: float, random: np.random.Generator) -> np.ndarray:
    """δn/2n + iθ of Bogoliubov modes with Bose's occupation. ln(nλ²) is even from 50 to 400."""
    temperature = 2 * np.pi * density / (50 * 8 ** random.random())
    k = 2 * np.pi * fft.fftfreq(points, STEP_UM)
    k2 = k**2 + k[:, None] ** 2
    k2[0, 0] = k2.max()
    energy = np.sqrt(k2 * (k2 / 4 + mu))
    share = energy / np.expm1(energy / temperature) / (density * STEP_UM**2)
    white = fft.fft2(random.normal(size=(2, points, points)))
    amplitude, phase = fft.ifft2(white * np.sqrt(share / [k2 + 4 * mu, k2])).real
    return amplitude + 1j * phase


def swelling(strength: float) -> float:
    """A Gaussian gas's thickness w, over l_z, for a `strength` g̃n/ħω_z: w⁴ = 1 + `strength` w."""
    return brentq(lambda w: w**4 - 1 - strength * w, 1, 2 + strength)


def thickness(turns: np.ndarray, pushed: float) -> np.ndarray:
    """b at each of the rising ω_z t, from b̈/ω_z² = (1 − `pushed`)/b³ + `pushed`/b².

    0 is the fast law, √(1 + ω_z²t²), and 1 the slow one. A Gaussian gas has 1 − 1/w⁴.
    """

    def rates(_: float, state: np.ndarray) -> list[float]:
        return [state[1], (1 - pushed) / state[0] ** 3 + pushed / state[0] ** 2]

    return solve_ivp(rates, (0, turns[-1]), [1, 0], t_eval=turns, rtol=1e-8).y[0]


def widened(psi: np.ndarray, tof_ms: float) -> np.ndarray:
    """On a grid with room for the flight. The last two axes are y and x."""
    half = fft.next_fast_len(psi.shape[-1] // 2 + round(_SPREAD_UM_PER_MS * tof_ms / STEP_UM))
    return np.pad(psi, [(0, 0)] * (psi.ndim - 2) + [(half - psi.shape[-1] // 2,) * 2] * 2)


def flown(psi: np.ndarray, mu: float, tof_ms: float, axial_hz: float, pushed: float) -> np.ndarray:
    """ψ after the flight, with the coupling g̃/b. A step turns the phase by 0.15 at most."""
    times = np.linspace(0, tof_ms * MS, 2000)
    dose = cumulative_trapezoid(
        1 / thickness(frequency(axial_hz) * times, pushed), times, initial=0
    )
    clock = mu * dose + times / 2
    marks = np.linspace(0, clock[-1], int(clock[-1] / 0.15) + 2)
    steps, doses = (np.diff(np.interp(marks, clock, values)) for values in (times, dose))
    return evolve(widened(psi, tof_ms), 0, doses / steps, steps)
