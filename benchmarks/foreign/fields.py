"""Rb87 condensates with vortices and sound, evolved by PyGPE. Lengths are in µm, and ħ = m = 1."""

from dataclasses import dataclass

import numpy as np
from pygpe.scalar import ScalarWavefunction, step_wavefunction
from pygpe.shared.grid import Grid
from scipy.ndimage import distance_transform_edt, gaussian_filter

POINTS, STEP_UM = 160, 0.4
AXIS = (np.arange(POINTS) - POINTS // 2) * STEP_UM
PLANE = AXIS + 1j * AXIS[:, None]
FLIGHT_MS = 3
MS = 0.7307  # ħ/m in µm² per ms
DT = 0.03  # the split step is unstable from 0.05


@dataclass(frozen=True, eq=False)
class Field:
    """`psi` on `PLANE`, and the `envelope`: the same gas's density without vortices or sound."""

    psi: np.ndarray
    envelope: np.ndarray


def potential(shape: str, random: np.random.Generator) -> np.ndarray:
    """V/μ of a "harmonic" trap, or a box: a "disk", "ring", "square", or disk with "obstacle"."""
    z = PLANE * np.exp(2j * np.pi * random.random())
    squeeze = 1 if shape == "ring" or random.random() < 0.5 else random.uniform(1.1, 1.5)
    z = z.real + 1j * squeeze * z.imag
    radius, softness = random.uniform(17, 22), random.uniform(0.4, 1.2)
    if shape == "harmonic":
        return np.minimum(abs(z / (radius + 2)) ** 2, 4)
    beyond = abs(z) - radius
    if shape == "square":
        beyond = np.maximum(abs(z.real), abs(z.imag)) - 0.8 * radius
    elif shape == "ring":
        beyond = np.maximum(beyond, radius * random.uniform(0.3, 0.5) - abs(z))
    elif shape == "obstacle":
        beyond = np.maximum(beyond, random.uniform(3, 5) - abs(z - random.uniform(0, 8)))
    # The light that makes a box leaves its floor uneven.
    floor = random.uniform(0, 0.05) * speckle(random, 3)
    return 2 * (1 + np.tanh(beyond / softness - 0.5)) + floor


def condensate(shape: str, count: int, random: np.random.Generator) -> dict[int, Field]:
    """A gas that began with up to `count` vortices, by its time of flight in ms.

    The healing length 1/√μ is 0.5 to 0.8 µm. The vortices move for 3 to 8 ms, with a damping of
    0 to 0.02. In flight the coupling fades as 1/√(1 + ω_z²t²), for 150 to 800 Hz.
    """
    mu = random.uniform(0.5, 0.8) ** -2
    trap = mu * potential(shape, random)
    ground = evolve(np.sqrt(np.maximum(mu - trap, 0)), trap, [1] * 30, -1j * DT)

    turn = np.ones_like(PLANE)
    positive = random.choice([0.5, 0.5, 0.8, 1])
    for place in _places(trap < 0.7 * mu, count, random):
        turn *= np.exp(1j * np.angle(PLANE - place) * (1 if random.random() < positive else -1))
    psi = ground
    for _ in range(8):
        psi = evolve(abs(psi) * turn, trap, [1] * 4, -1j * DT)
    psi = psi * np.exp(1j * random.uniform(0, 0.15) * speckle(random, random.uniform(1, 3)))
    steps = round(random.uniform(3, 8) * MS / DT)
    psi = evolve(psi, trap, [1] * steps, DT, random.choice([0, 0.005, 0.02]))

    steps = round(FLIGHT_MS * MS / DT)
    times_ms = (np.arange(steps) + 0.5) * FLIGHT_MS / steps
    fading = 1 / np.hypot(1, 2 * np.pi * random.uniform(0.15, 0.8) * times_ms)
    flown, spread = (evolve(start, 0, fading, FLIGHT_MS * MS / steps) for start in (psi, ground))
    return {0: Field(psi, abs(ground) ** 2), FLIGHT_MS: Field(flown, abs(spread) ** 2)}


def evolve(
    psi: np.ndarray,
    trap: np.ndarray | float,
    couplings: np.ndarray | list[int],
    dt: complex | np.ndarray,
    damping: float = 0,
) -> np.ndarray:
    """One step of PyGPE for each coupling, on a grid of `STEP_UM`. Each may have its own `dt`."""
    wave = ScalarWavefunction(Grid(psi.shape, (STEP_UM, STEP_UM)))
    wave.set_wavefunction(psi.astype(complex))
    wave.fft()
    for coupling, step in np.broadcast(couplings, dt):
        step_wavefunction(wave, {"g": coupling, "trap": trap, "dt": step, "gamma": damping})
    wave.ifft()
    return wave.component


def _places(inside: np.ndarray, count: int, random: np.random.Generator) -> list[complex]:
    """At random, 2 µm inside the cloud and 3 µm apart. Fewer than `count` if there is no room."""
    free, places = distance_transform_edt(inside) * STEP_UM > 2, []
    while len(places) < count and free.any():
        places.append(random.choice(PLANE[free]) + complex(*random.uniform(-0.2, 0.2, 2)))
        free &= abs(PLANE - places[-1]) > 3
    return places


def speckle(random: np.random.Generator, width_um: float, points: int = POINTS) -> np.ndarray:
    values = gaussian_filter(random.normal(size=(points, points)), width_um / STEP_UM, mode="wrap")
    return values / values.std()
