import doctest
import importlib

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import expm
from scipy.stats import kstest, norm

from bec_ray import InputError
from bec_ray import sine_gordon as sg
from bec_ray.sine_gordon.ito import longest_step, step_moments
from bec_ray.sine_gordon.lattice import draw_lattice
from bec_ray.sine_gordon.transfer import PHASE

COHERENCE = {
    0.5: 0.0312,
    1: 0.1233,
    2: 0.418,
    3: 0.6399,
    4: 0.7441,
    6: 0.8328,
    10: 0.8999,
    20: 0.95,
}


def assert_mean(per_shot, expected, slack=0.0):
    error = per_shot.std(axis=0) / np.sqrt(len(per_shot))
    np.testing.assert_array_less(np.abs(per_shot.mean(axis=0) - expected), 4 * error + slack)


@pytest.mark.parametrize(
    "module", ["transfer", "setting", "sampler", "render", "fringes", "statistics", "coupling"]
)
def test_docstring_examples_run(module):
    result = doctest.testmod(importlib.import_module(f"bec_ray.sine_gordon.{module}"))
    assert result.attempted and not result.failed


@pytest.mark.parametrize(("q", "expected"), COHERENCE.items())
def test_coherence_of_the_ground_state_and_of_the_samples(q, expected):
    state = sg.ground_state(q)
    assert state.coherence == pytest.approx(expected, abs=6e-5)
    assert np.trapezoid(state.density * np.cos(PHASE), PHASE) == pytest.approx(state.coherence)
    assert_mean(np.cos(sg.sample(q, shots=40_000, psf_um=None)).mean(axis=1), state.coherence)


@pytest.mark.parametrize("q", [100, 1000])
def test_drift_stays_exact_where_the_ground_state_underflows(q):
    state = sg.ground_state(q)
    inside = np.abs(PHASE) < 3
    np.testing.assert_allclose(
        state.drift[inside], -2 * q * np.sin(PHASE[inside] / 2), rtol=15 / q, atol=1e-9
    )


def chain_bias(q, step):
    mean, spread = (part[:-1, None] for part in step_moments(q, step))
    kernel = np.exp(-((sg.wrap(PHASE[:-1] - PHASE[:-1, None] - mean) / spread) ** 2) / 2)
    kernel /= kernel.sum(axis=1, keepdims=True)
    weight = sg.ground_state(q).density[:-1]
    for _ in range(600):
        weight = weight @ kernel
    return weight @ np.cos(PHASE[:-1]) / weight.sum() - sg.ground_state(q).coherence


@pytest.mark.parametrize(("q", "limit"), [(2, 1.5e-4), (6, 2e-5), (20, 5e-6)])
def test_step_bias_is_small_and_of_second_order(q, limit):
    bias = chain_bias(q, longest_step(q))
    assert abs(bias) < limit
    assert bias / chain_bias(q, longest_step(q) / 2) == pytest.approx(4, rel=0.1)


def test_uncoupled_gases_diffuse_freely_from_a_uniform_phase():
    phases = sg.sample(0, 20.0, 40_000, psf_um=None)
    steps = phases[:, 1:] - phases[:, :1]
    assert_mean(steps**2, 4 * 2.0 * np.arange(1, 35) / 20)
    assert kstest(steps[:, 0], norm(0, np.sqrt(0.4)).cdf).pvalue > 1e-3
    assert kstest(phases[:, 17], "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-3


@pytest.mark.parametrize("q", [100, 1000])
def test_strong_coupling_gives_klein_gordon_correlations(q):
    phases = sg.sample(q, 25.0, 20_000, pixels=8, pixel_um=12.5 / q, psf_um=None)
    assert_mean(phases[:, :1] * phases, 2 / q * np.exp(-np.arange(8) / 2), slack=2 / q**2)


def imaged_variance(spectrum, psf_um):
    def integrand(k):
        return spectrum(k) * np.exp(-((k * psf_um) ** 2)) * np.sinc(k / np.pi) ** 2 / np.pi

    return quad(integrand, 0, 200, points=[1, 3, 10], limit=500)[0]


@pytest.mark.parametrize("psf_um", [0.0, 0.7, 3.0])
def test_imaging_filters_the_spectrum_by_the_blur_and_the_pixel(psf_um):
    steps = np.diff(sg.sample(0, shots=40_000, psf_um=psf_um))
    expected = imaged_variance(lambda k: 4 / 25 * (2 * np.sin(k) / k) ** 2, psf_um)
    assert_mean((steps**2).mean(axis=1), expected, slack=2e-3 * expected * (psf_um == 0))


def test_imaged_variance_is_the_same_at_the_edges_and_matches_the_massive_field():
    squares = sg.sample(100, shots=20_000, pixels=9) ** 2
    # To first order in 1/Q, fluctuations soften the squared mass by ⟨φ²⟩/2 = 1/Q.
    assert_mean(squares, imaged_variance(lambda k: 4 / 25 / (k**2 + 16 * 0.99), 3.0))


def test_a_seed_fixes_each_shot_whatever_the_count():
    options = {"fit_noise_rad": 0.03, "temperature_scatter": 0.1, "solitons_per_shot": 0.2}
    many = sg.sample(3, shots=1500, seed=4, **options)
    np.testing.assert_array_equal(sg.sample(3, shots=700, seed=4, **options), many[:700])
    assert len(np.unique(many[:, :2], axis=0)) == 1500
    assert not np.allclose(sg.sample(3, shots=700, seed=5, **options), many[:700])


def test_fit_noise_is_independent_in_each_pixel():
    noise = sg.wrap(sg.sample(6, fit_noise_rad=0.05) - sg.sample(6))
    np.testing.assert_allclose(np.cov(noise.T), 0.05**2 * np.eye(35), atol=5e-4)


def test_each_shot_follows_its_own_temperature_and_density():
    setting = sg.Setting(q=3, psf_um=None, temperature_scatter=0.2, density_scatter=0.1)
    shots = sg.simulate(setting, 30_000)
    assert np.log(shots.lambda_t_um).std() == pytest.approx(np.hypot(0.2, 0.1), rel=0.02)
    values, which = np.unique(shots.lambda_t_um, return_inverse=True)
    expected = np.array([sg.ground_state(3 * value / 25).coherence for value in values])[which]
    excess = np.cos(shots.phase).mean(axis=1) - expected
    assert_mean(excess[shots.lambda_t_um > 28], 0)
    assert_mean(excess[shots.lambda_t_um < 22], 0)


def test_a_density_profile_agrees_with_the_inhomogeneous_transfer_matrix():
    q, drop, orders = 5.0, 0.3, np.arange(-16, 17)
    cosine = (np.eye(33, k=1) + np.eye(33, k=-1)) / 2
    states, state = [], 1.0 * (orders == 0)
    for x_um in np.arange(-59.5, 60):
        density = max(1 - drop * (x_um / 35) ** 2, (1 - drop) / 2)
        state = (
            expm(-(np.diag(2.0 * orders**2) / density - density * q**2 / 4 * cosine) / 25) @ state
        )
        states.append(state := state / np.linalg.norm(state))
    left = np.array(states)[25:94:2]
    exact = np.sum(left @ cosine * left[::-1], axis=1) / np.sum(left * left[::-1], axis=1)
    assert exact[17] - exact[0] > 0.08
    phases = sg.sample(q, shots=40_000, psf_um=None, density_drop=drop)
    np.testing.assert_allclose(np.cos(phases).mean(axis=0), exact, atol=0.006)


@pytest.mark.parametrize("q", [0.0, 1.5, 3.0, 8.0])
def test_a_uniform_lattice_has_the_exact_coherence(q):
    rng = np.random.default_rng(0)
    normal = rng.standard_normal((100, 8000), np.float32)
    phase = draw_lattice(q, 0.04, np.ones(100), rng.random(8000), normal)
    for part in (phase[:10], phase[10:]):
        assert_mean(np.cos(part).mean(axis=0), sg.ground_state(q).coherence)


def test_lab_parameters_follow_the_definitions():
    hbar, mass, boltzmann = 1.0545718e-34, 1.443161e-25, 1.380649e-23
    q, lambda_t_um = sg.from_lab(tunnel_hz=2.0, density_per_um=80, temperature_nk=30)
    assert lambda_t_um == pytest.approx(2 * hbar**2 * 80e12 / (mass * boltzmann * 30e-9), rel=1e-5)
    assert lambda_t_um / q == pytest.approx(1e6 * np.sqrt(hbar / (16 * np.pi * mass)), rel=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"q": -1}, "q must be at least 0"),
        ({"q": 2000}, "q must be at most 1000"),
        ({"q": float("nan")}, "finite"),
        ({"q": 1, "shots": 0}, "shots must be at least 1"),
        ({"q": 1, "shots": 10**9}, "bec-ray sample"),
        ({"q": 1, "seed": -1}, "seed"),
        ({"q": 1, "lambda_t_um": 25e-6}, "lengths are in µm"),
        ({"q": 0, "solitons_per_shot": 1}, "need tunnel coupling"),
        ({"q": 1, "hold_ms": 1, "density_drop": 0.1}, "uniform"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        sg.sample(**arguments)
