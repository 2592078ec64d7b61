"""Thermal gases drawn from the Gibbs distribution, and their images. Oscillator units, norm 1."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft, special

COUPLING, PIXEL, SIDE = 980.38, 24 / 256, 256
CUTOFFS = {15: 26, 17: 30, 23: 38, 32: 48}  # by the energy per atom
_STEPS, _STEP = 900, 0.25


def _oscillator(count: int, x: np.ndarray) -> np.ndarray:
    """The eigenfunctions, (count, *x.shape)."""
    rows = [np.zeros_like(x), np.exp(-(x**2) / 2) / np.pi**0.25]
    for n in range(1, count):
        rows.append((2 / n) ** 0.5 * x * rows[-1] - (1 - 1 / n) ** 0.5 * rows[-2])
    return np.array(rows[1:])


@dataclass(frozen=True)
class Trap:
    """V = (aspect x² + y²/aspect)/2 + quartic r⁴/46, for a gas with the `energy` per atom.

    So `quartic` is that term's share at the rms radius of a gas of energy 23.
    """

    energy: int = 23
    aspect: float = 1
    quartic: float = 0

    @property
    def frequencies(self) -> tuple[float, float]:
        return self.aspect**0.5, self.aspect**-0.5


@cache
def _levels(trap: Trap) -> tuple[np.ndarray, list[np.ndarray], np.ndarray, np.ndarray | None]:
    """Oscillator energies [n_x, n_y], the functions at Gauss's nodes with their weights' fourth
    roots, the kept energies, and with a quartic term the kept eigenvectors."""
    cutoff, functions, ladders = CUTOFFS[trap.energy] - 0.5, [], []
    for omega in trap.frequencies:
        count = int(cutoff / omega) + 1 + 8 * bool(trap.quartic)
        nodes, weights = special.roots_hermite(2 * count)
        root = (weights * np.exp(nodes**2) * (omega / 2) ** 0.5) ** 0.25
        functions.append(_oscillator(count, nodes / 2**0.5) * root)
        ladders.append(omega * (np.arange(count) + 0.5))
    ladder = np.add.outer(*ladders)
    if not trap.quartic:
        return ladder, functions, ladder[ladder < cutoff], None
    x = np.diag(np.sqrt(np.arange(1, len(ladder) + 2) / 2), 1)
    x2, x4 = (np.linalg.matrix_power(x + x.T, p)[:-2, :-2] for p in (2, 4))
    one, near = np.eye(len(ladder)), ladder.ravel() < cutoff + 8
    r4 = np.kron(x4, one) + 2 * np.kron(x2, x2) + np.kron(one, x4)
    energies, states = np.linalg.eigh(
        (np.diag(ladder.ravel()) + trap.quartic / 46 * r4)[near][:, near]
    )
    vectors = np.zeros((ladder.size, (energies < cutoff).sum()), np.float32)
    vectors[near] = states[:, energies < cutoff]
    return ladder, functions, energies[energies < cutoff], vectors


def equilibrium(trap: Trap, random: np.random.Generator) -> np.ndarray:
    """Amplitudes [n_x, n_y], by Langevin steps at the temperature that gives the trap's energy."""
    ladder, functions, energies, vectors = _levels(trap)
    f, g = (each.astype(np.complex64) for each in functions)
    kept = ladder < CUTOFFS[trap.energy] - 0.5

    def real_product(matrix: np.ndarray, z: np.ndarray) -> np.ndarray:
        return matrix @ z.real.astype(np.float32) + 1j * (matrix @ z.imag.astype(np.float32))

    def spread(c: np.ndarray) -> np.ndarray:
        if vectors is not None:
            return real_product(vectors, c).reshape(ladder.shape)
        full = np.zeros(ladder.shape, np.complex64)
        full[kept] = c
        return full

    def normal() -> np.ndarray:
        return random.normal(size=2 * len(energies)).view(complex)

    mobility, heat = _STEP / (energies + 20), (trap.energy - 11.8) / len(energies)
    c, before = normal() / energies**0.5, normal()
    for step in range(_STEPS):
        c /= np.linalg.norm(c)
        psi = f.T @ spread(c) @ g
        force = f @ (abs(psi) ** 2 * psi) @ g.T
        force = force[kept] if vectors is None else real_product(vectors.T, force.ravel())
        force = energies * c + COUPLING * force
        if step > 50:
            energy = np.vdot(c, force + energies * c).real / 2
            heat *= np.exp(0.04 * (1 - step / _STEPS) * (trap.energy - energy) / (energy - 11))
        kick = np.sqrt(heat * mobility) * (before + (before := normal())) / 2
        c = c - mobility * force + kick
        along = mobility * c  # a chemical potential restores the norm
        c += along * (1 - np.vdot(c, c).real) / (2 * np.vdot(c, along).real)
    return spread(c / np.linalg.norm(c))


def softened(modes: np.ndarray, shells: float, random: np.random.Generator) -> np.ndarray:
    """A round trap's field with modes above its cutoff, which fade by e every so many shells."""
    modes = np.pad(modes, (0, int(8 * shells)))
    shell = np.add.outer(*map(np.arange, modes.shape))
    top = shell[modes != 0].max()
    occupation = np.mean(abs(modes[shell == top]) ** 2) * np.exp((top - shell) / shells)
    more = random.normal(size=(len(modes), 2 * len(modes))).view(complex)
    modes = modes + (shell > top) * np.sqrt(occupation / 2) * more
    return modes / np.linalg.norm(modes)


def on_plane(modes: np.ndarray, trap: Trap, places: np.ndarray) -> np.ndarray:
    """The field at the complex `places`, which are along the trap's own axes."""
    across, down = (
        _oscillator(count, omega**0.5 * x.ravel())
        for count, omega, x in zip(
            modes.shape, trap.frequencies, (places.real, places.imag), strict=True
        )
    )
    parts = [((part @ down) * across).sum(axis=0) for part in (modes.real, modes.imag)]
    return (parts[0] + 1j * parts[1]).reshape(places.shape)


def refined(psi: np.ndarray) -> np.ndarray:
    """A periodic field on the image's finer grid."""
    spectrum = np.pad(fft.fftshift(fft.fft2(psi, norm="forward")), (SIDE - len(psi)) // 2)
    return fft.ifft2(fft.ifftshift(spectrum), norm="forward")


@dataclass(frozen=True)
class Camera:
    """`noise` is white, as a share of the central density ρ₀, and `atoms` are counted singly.

    The Gaussian `blur` acts on the density, or with a `depth`, the optical density at ρ₀, on the
    light. A `pupil` passes the light's amplitude instead, up to the wave number 0.42 π/`blur`.
    """

    noise: float = 0
    blur: float = 0
    depth: float = 0
    pupil: bool = False
    atoms: float = 0

    def __call__(
        self, density: np.ndarray, rho_0: float, random: np.random.Generator, pixel: float = PIXEL
    ) -> np.ndarray:
        """In a unit of its own, and on a uniform background unless atoms are counted."""
        if self.atoms:
            each = density.sum() / self.atoms
            density = random.poisson(density / each) * each
        k = 2 * np.pi * fft.fftfreq(len(density), pixel)
        k = np.hypot(k, k[:, None]) * self.blur
        transfer, seen = k < 0.42 * np.pi if self.pupil else np.exp(-(k**2) / 2), density / rho_0
        if depth := self.depth / (1 + self.pupil):
            seen = -np.log(abs(fft.ifft2(transfer * fft.fft2(np.exp(-depth * seen))))) / depth
        elif self.blur:
            seen = fft.ifft2(transfer * fft.fft2(seen)).real
        level = 0 if self.atoms else random.uniform(0.5, 1.5)
        return random.uniform(0.3, 30) * random.normal(seen + level, self.noise)
