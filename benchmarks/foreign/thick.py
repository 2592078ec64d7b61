"""A disk in the 3D GPE, in its trap and after release, to check the 2D model of a flight.

Units are those of `release`, but |φ|² is 4πa n, and axes are z, y, x. In flight the z axis grows
as b(t). With ψ = φ(z/b) exp(i ḃz²/2b)/√b, this equation is exact for any b:

    i ∂φ/∂t = −½∇⊥²φ − ½ ∂z²φ/b² + ½ b b̈ z²φ + |φ|²φ/b
"""

import numpy as np
from scipy import fft
from scipy.integrate import trapezoid
from scipy.ndimage import gaussian_filter

from foreign import release
from foreign.fields import MS, STEP_UM

_POINTS = 128


def released(
    axial_hz: float, tof_ms: float, random: np.random.Generator, layers: int = 24
) -> dict[str, np.ndarray | float]:
    """A disk as in `release.trapped`, whose `mu` is counted from the zero point ħω_z/2.

    `psi` is the field at release, projected on the axial ground state and scaled to hold every
    atom. `envelope` is the column density without vortices or sound, `full` its value at the
    centre, and `density` the column density after the flight. All are in atoms per µm².
    """
    mu, omega = random.uniform(0.53, 0.71) ** -2, release.frequency(axial_hz)
    step = 2 * (np.sqrt(2 * mu) / omega + 3.5 / np.sqrt(omega)) / layers
    z = (np.arange(layers)[:, None, None] - (layers - 1) / 2) * step
    plane = release.centred(_POINTS) + 1j * release.centred(_POINTS)[:, None]
    wall = mu * release.potential("disk", plane, random.uniform(15, 18.5), random)
    trap = np.float32(wall + (omega * z) ** 2 / 2 - mu - omega / 2)
    kz2 = (2 * np.pi * fft.fftfreq(layers, step)[:, None, None]) ** 2

    def column(phi: np.ndarray) -> np.ndarray:
        return (abs(phi) ** 2).sum(axis=0) * np.float32(step / (4 * np.pi * release.SCATTERING_UM))

    kinetic = (_k2(_POINTS) + kz2) / 2
    ground = abs(_settle(np.sqrt(np.maximum(-trap, 0)), trap, kinetic, -0.025j, 60))
    envelope, profile = column(ground), ground[:, _POINTS // 2, _POINTS // 2]
    flat, full = np.sqrt(envelope.astype(float)) + 1e-20, envelope[_POINTS // 2, _POINTS // 2]
    stir = release.stirred(flat, mu, random.integers(2, 26), full, random) / flat
    # A phase that varies along z lets the vortices tilt and bend.
    ripple = gaussian_filter(random.normal(size=ground.shape), (4, 3, 3), mode="wrap")
    phi = ground * stir * np.exp(0.05j * ripple / ripple.std())
    dt = 2.8 / kinetic.max()  # the split step is unstable from π
    phi = _settle(phi, trap, kinetic, dt, round(random.uniform(3, 6) * MS / dt))

    psi = np.tensordot(profile, phi, 1)
    psi *= np.sqrt(column(phi).sum() / (abs(psi) ** 2).sum())
    pushed = 1 - release.swelling(release.coupling(axial_hz) * full / omega) ** -4
    after = _fly(release.widened(phi, tof_ms), z, kz2, omega, pushed, tof_ms * MS, 3 * layers)
    return {"psi": psi, "envelope": envelope, "full": full, "density": column(after), "mu": mu}


def _k2(points: int) -> np.ndarray:
    k = 2 * np.pi * fft.fftfreq(points, STEP_UM)
    return k**2 + k[:, None] ** 2


def _turn(angle: np.ndarray) -> np.ndarray:
    """exp(−i angle) in single precision, where numpy's own is several times slower."""
    angle, turned = np.float32(angle), np.empty(angle.shape, np.complex64)
    turned.real, turned.imag = np.cos(angle), -np.sin(angle)
    return turned


def _settle(
    phi: np.ndarray, trap: np.ndarray, kinetic: np.ndarray, dt: complex, steps: int
) -> np.ndarray:
    """Split steps in the trap, in real or imaginary time."""
    half = np.complex64(np.exp(-0.5j * dt * kinetic))
    spectrum = fft.fftn(np.complex64(phi))
    for _ in range(steps):
        phi = fft.ifftn(spectrum * half, overwrite_x=True)
        energy = trap + abs(phi) ** 2
        phi *= np.exp(dt.imag * energy) if dt.imag else _turn(float(dt) * energy)
        spectrum = fft.fftn(phi, overwrite_x=True) * half
    return fft.ifftn(spectrum)


def _fly(
    phi: np.ndarray,
    z: np.ndarray,
    kz2: np.ndarray,
    omega: float,
    pushed: float,
    duration: float,
    steps: int,
) -> np.ndarray:
    """The frame grows as `release.thickness` for `pushed`. Steps are short while it is thin."""
    times = duration * np.linspace(0, 1, 2 * steps + 1) ** 2
    b, k2 = release.thickness(omega * times, pushed), _k2(phi.shape[-1])
    lens = omega**2 * ((1 - pushed) / b**2 + pushed / b)
    for index in range(0, len(times), 2):
        drift, kick = slice(max(index - 1, 0), index + 2), slice(index, index + 3)
        spectrum = fft.fftn(phi, overwrite_x=True)
        spectrum *= _turn(k2 / 2 * np.ptp(times[drift]))
        spectrum *= _turn(kz2 / 2 * trapezoid(b[drift] ** -2, times[drift]))
        phi = fft.ifftn(spectrum, overwrite_x=True)
        dose, focus = (np.float32(trapezoid(rate[kick], times[kick])) for rate in (1 / b, lens))
        phi *= _turn(dose * abs(phi) ** 2 + focus * np.float32(z**2 / 2))
    return phi
