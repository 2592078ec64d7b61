import numpy as np
import pytest
from scipy.special import i0, i1, j0, k0, k1

import bec_ray
from bec_ray import InputError, turbulence


def plane(side, step, rows=None):
    x, y = ((np.arange(n) - n / 2 + 0.5) * step for n in (side, rows or side))
    return x + 1j * y[:, None]


def test_a_vortex_has_its_closed_form_with_slopes_of_minus_one_and_minus_three():
    z, k = plane(384, 0.25), np.array([0.4, 0.5, 1, 2, 4, 5])
    psi = 2 * z / np.sqrt(abs(z) ** 2 + 1) * np.exp(-((abs(z) / 33) ** 6))
    found = turbulence.kinetic_spectra(psi, 0.25, k)
    exact = np.pi * k * (i0(k / 2) * k1(k / 2) - i1(k / 2) * k0(k / 2)) ** 2  # for n = 4
    assert found.incompressible.value == pytest.approx(exact, rel=0.05)
    assert found.incompressible.value[-1] == pytest.approx(4 * np.pi / 5**3, rel=0.3)
    assert (found.compressible.value < 1e-3 * exact).all()
    point = turbulence.kinetic_spectra(psi[::3, ::3], 75, k / 100)  # the same, 100 times as large
    assert point.incompressible.value[0] == pytest.approx(100 * exact[0], rel=0.05)
    thin = np.exp(1j * np.angle(z) - (abs(z) / 33) ** 6) * np.tanh(abs(z) / 0.25)
    outside = turbulence.kinetic_spectra(thin, 0.25, k[:2]).incompressible.value
    assert outside == pytest.approx(np.pi / k[:2], rel=0.06)


def test_the_spectra_are_the_published_sums_over_all_pairs_of_points():
    """QuantumFluidSpectra.jl's definitions, with no padding, grouping or transform of C."""
    random, step, k = np.random.default_rng(0), 0.7, np.array([0.2, 1.1, 3.0])
    psi, z = random.normal(size=(11, 13, 2)) @ [1, 1j], plane(13, step, 11).ravel()
    waves = np.array(np.meshgrid(*(2 * np.pi * np.fft.fftfreq(n, step) for n in (13, 11))))
    w = abs(psi) * (np.fft.ifft2(1j * waves * np.fft.fft2(psi)) / psi).imag
    direction = waves / np.hypot(*waves).clip(1e-9)
    sound = np.fft.ifft2(direction * (direction * np.fft.fft2(w)).sum(axis=0))
    kernel = k[:, None, None] * j0(k[:, None, None] * abs(z[:, None] - z)) * step**4 / (4 * np.pi)
    found = turbulence.kinetic_spectra(psi, step, k)
    for part, own in ((w - sound, found.incompressible), (sound, found.compressible)):
        flat = part.reshape(2, -1)
        assert own.value == pytest.approx(np.einsum("ai,kij,aj->k", flat.conj(), kernel, flat).real)


def test_sound_is_compressible_and_its_spectrum_holds_its_energy():
    z, k = plane(96, 0.5), np.linspace(0, 3, 200)
    envelope = np.exp(-(abs(z) ** 2) / 72)
    psi = envelope * np.exp(0.2j * np.sin(1.5 * z.real))
    found = turbulence.kinetic_spectra(bec_ray.reconstruct(psi, pixel_um=0.5, tof_ms=0), k=k)
    energy = np.sum((envelope * 0.3 * np.cos(1.5 * z.real)) ** 2) * 0.5**2 / 2
    parts = [np.trapezoid(part.value, k) for part in (found.compressible, found.incompressible)]
    assert sum(parts) == pytest.approx(energy, rel=1e-3) and parts[1] < 0.01 * energy
    assert k[found.compressible.value.argmax()] == pytest.approx(1.5, abs=0.03)


def test_g1_of_a_moving_gaussian():
    z, r = plane(96, 0.5, 80), np.array([0, 0.3, 2, 5.5])
    psi = np.exp(-(abs(z) ** 2) / 32 + 0.8j * z.imag)
    assert turbulence.g1(psi, 0.5, r).y.value == pytest.approx(np.exp(-(r**2) / 64) * j0(0.8 * r))
    own = turbulence.g1([psi, psi.conj()], 0.5, [*r, 40], overlap=True).y
    assert own.low[:-1] == pytest.approx(j0(0.8 * r)) and np.isnan(own.value[-1])


@pytest.mark.parametrize(
    ("given", "keywords", "words"),
    [
        (np.ones((8, 8)), {"step": 1}, "complex 2D"),
        (np.ones((8, 8), complex), {}, "needs `step`"),
        (np.ones((8, 8), complex), {"step": 1, "k": [-1]}, "negative"),
        (
            bec_ray.Reconstruction.undetermined(np.ones((8, 8)), "", "", 1),
            {},
            "No shot has a field",
        ),
    ],
)
def test_a_mistake_is_named(given, keywords, words):
    with pytest.raises(InputError, match=words):
        turbulence.kinetic_spectra(given, **keywords)
