import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit

from bec_ray import InputError
from bec_ray import sine_gordon as sg

PHASES = sg.sample(2.0, shots=200, seed=1)


def render(phases=PHASES, seed=0, **camera):
    return sg.render_fringes(phases, pixel_um=2.0, camera=sg.Camera(tof_ms=0, **camera), seed=seed)


def row_model(x, a, x0, w, c, k, phi, b):
    return a * np.exp(-(((x - x0) / w) ** 2)) * (1 + c * np.cos(k * (x - 35) + phi)) + b


@pytest.fixture(scope="module")
def real_picture(shared_data):
    return scipy.io.loadmat(shared_data / "interference/interference_picture_example.mat")[
        "rho_tof"
    ]


def test_a_rendered_row_is_the_stated_formula():
    expected = row_model(np.arange(71), 1, 35, 18, 0.8, 4 * np.pi / 25, PHASES[0, :, None], 0.1)
    np.testing.assert_allclose(render(PHASES[0], noise=0, background=0.1), expected, atol=1e-5)


def test_flight_turns_a_weak_phase_ripple_by_the_free_propagator():
    k = 2 * np.pi / 20
    ripple = 0.05 * np.cos(k * 0.5 * np.arange(400))
    camera = sg.Camera(noise=0, columns=281)
    found = sg.fit_fringes(sg.render_fringes(ripple, pixel_um=0.5, camera=camera), 0.5).phase
    hbar_t_over_m = 0.7307 * 15.6
    np.testing.assert_allclose(
        found[80:-80], ripple[80:-80] * np.cos(hbar_t_over_m * k**2 / 2), atol=3e-4
    )


def test_flight_keeps_the_atoms_and_makes_the_ripples_that_theory_predicts():
    camera = sg.Camera(noise=0, contrast=0)
    pictures, _ = sg.simulate_pictures(sg.Setting(q=0), 1000, camera=camera)
    density = pictures[:, :, 35]
    assert density.mean() == pytest.approx(1, abs=0.005)
    # One gas's spectrum is the transform of ⟨exp i(θ(0) − θ(s) − θ(x) + θ(x + s))⟩, s = ħkt/m.
    k, x = np.linspace(1e-3, 1.5, 300)[:, None], np.linspace(0, 20, 2000)
    s = camera.spread_um**2 * k
    excess = np.exp(-2 * np.minimum(x, s) / 25) - np.exp(-2 * s / 25)
    spectrum = 2 * np.trapezoid(excess * np.cos(k * x), x)
    k = k[:, 0]
    variance = np.trapezoid(spectrum * np.exp(-9 * k**2) * np.sinc(k / np.pi) ** 2, k) / np.pi
    assert density.var() == pytest.approx(variance / 2, rel=0.06)


def test_camera_noise_has_both_parts():
    clean = render(noise=0)
    noise = render(noise=0.05, peak_counts=100) - clean
    np.testing.assert_allclose(
        noise.var(axis=(0, 1)), 0.05**2 + clean.mean(axis=(0, 1)) / 100, rtol=0.08
    )


def test_the_whole_chain_returns_the_phases():
    pictures, truth = sg.simulate_pictures(sg.Setting(q=4, density_scatter=0.1), 200)
    assert np.nanstd(sg.wrap(sg.fit_fringes(pictures, 2.0).phase - truth.phase)) < 0.1


def test_the_real_picture(real_picture):
    fringes = sg.fit_fringes(real_picture, pixel_um=1.9465)
    assert fringes.phase.shape == (43,) and not fringes.flagged
    assert np.median(fringes.period_um) == pytest.approx(25.1, abs=0.05)
    assert np.median(fringes.contrast) == pytest.approx(0.61, abs=0.005)
    assert np.median(fringes.r_squared) == pytest.approx(0.92, abs=0.005)
    padded = sg.fit_fringes(np.pad(real_picture, [(3, 4), (20, 50)]), pixel_um=1.9465)
    np.testing.assert_allclose(padded.phase[3:-4], fringes.phase, atol=2e-3)
    cropped = sg.fit_fringes(real_picture[:, 6:-2], pixel_um=1.9465)
    assert np.abs(cropped.phase - fringes.phase).mean() < 0.1  # 0.49 rad is one pixel


def test_values_and_errors_are_those_of_curve_fit():
    picture = render(PHASES[0], noise=0.1, offset_um=6.0).astype(float)
    fringes = sg.fit_fringes(picture, 2.0, origin=35)
    for row in range(0, 35, 5):
        start = [1, 38, 18, 0.8, 0.5, fringes.phase[row] + 0.1, 0]
        best, covariance = curve_fit(row_model, np.arange(71), picture[row], start)
        assert fringes.phase[row] == pytest.approx(best[5], abs=1e-3)
        assert fringes.phase_error[row] == pytest.approx(np.sqrt(covariance[5, 5]), rel=0.01)
        np.testing.assert_allclose(
            fringes.model(71)[row], row_model(np.arange(71), *best), atol=2e-3
        )


@pytest.mark.parametrize("noise", [0.02, 0.2])
def test_the_error_meets_the_cramer_rao_bound(noise):
    fringes = sg.fit_fringes(render(noise=noise), 2.0)
    truth = np.array([[1, 35, 18, 0.8, 4 * np.pi / 25, phi, 0] for phi in PHASES.ravel()]).T
    nudged = truth[:, None, :, None] + 1e-20j * np.eye(7)[:, :, None, None]
    jacobian = row_model(np.arange(71), *nudged).imag / 1e-20
    bound = noise**2 * np.linalg.inv(np.einsum("irx,jrx->rij", jacobian, jacobian))[:, 5, 5]
    error = sg.wrap(fringes.phase - PHASES)
    assert not fringes.faint.any()
    assert np.sqrt(np.mean(error**2) / bound.mean()) == pytest.approx(1, abs=0.05)
    assert np.std(error / fringes.phase_error) == pytest.approx(1, abs=0.06)


@given(
    period_um=st.floats(6, 35),
    width_um=st.floats(25, 60),
    contrast=st.floats(0.2, 1),
    offset_um=st.floats(-15, 15),
    columns=st.integers(70, 400),
    q=st.sampled_from([0, 30]),
    scale=st.sampled_from([1e-9, 1.0, 1e14]),
)
def test_no_starting_guess_is_needed(q, scale, **camera):
    phases = sg.sample(q, shots=4)
    fringes = sg.fit_fringes(scale * render(phases, noise=0.01, background=0.3, **camera), 2.0)
    assert np.median(fringes.period_um) == pytest.approx(camera["period_um"], rel=0.01)
    assert np.median(fringes.background) == pytest.approx(0.3 * scale, rel=0.05)
    assert np.abs(sg.wrap(fringes.phase - phases)).max() < 0.15


@pytest.mark.parametrize("period_um", [42, 50, 72])
def test_one_or_two_fringes_are_fitted_at_every_phase(period_um):
    level = np.linspace(-np.pi, np.pi, 12, endpoint=False)[:, None] + np.zeros(35)
    phases = np.concatenate([level, sg.sample(10, shots=6), PHASES[:6]])
    pictures = render(phases, period_um=period_um, offset_um=5.0, background=0.2)
    pictures[3, 4], pictures[5, 9, 30] = np.nan, 50
    fringes = sg.fit_fringes(pictures, 2.0)
    assert np.argwhere(fringes.faint).tolist() == [[3, 4], [5, 9]]
    error = sg.wrap(fringes.phase - phases)
    assert np.sqrt(np.nanmean(error**2, axis=1)).max() < 0.05
    assert np.nanstd(error / fringes.phase_error) == pytest.approx(1, abs=0.15)


@given(left=st.integers(0, 20), right=st.integers(1, 20), fill=st.sampled_from([0, np.nan, 5]))
def test_cropping_padding_and_mirroring(left, right, fill):
    pictures = render(PHASES[:3], noise=1e-4, columns=101, background=0.2)
    whole = sg.fit_fringes(pictures, 2.0)
    cropped = sg.fit_fringes(pictures[..., left:-right], 2.0)
    padded = np.pad(pictures, [(0, 0), (0, 0), (left, right)], constant_values=fill)
    np.testing.assert_allclose(cropped.phase, whole.phase, atol=1e-3)
    np.testing.assert_allclose(cropped.origin + left, whole.origin, atol=1e-3)
    np.testing.assert_allclose(sg.fit_fringes(padded, 2.0).phase, whole.phase, atol=1e-4)
    np.testing.assert_allclose(
        sg.fit_fringes(pictures[..., ::-1], 2.0).phase, -whole.phase, atol=1e-4
    )


def test_origins_and_the_warnings_that_point_to_them():
    phases = sg.sample(10, shots=40)
    moving = np.concatenate(
        [render(phases[:20], offset_um=-3.0), render(phases[20:], offset_um=3.0)]
    )
    assert "`origin` shot" in sg.fit_fringes(moving, 2.0).summary()
    own = sg.fit_fringes(moving, 2.0, origin="shot")
    assert np.std(own.phase - phases) < 0.03 and "`origin`" not in own.summary()
    shifted = sg.fit_fringes(render(phases), 2.0, origin=36)
    assert np.angle(shifted.circular_mean) == pytest.approx(4 * np.pi / 25, abs=0.05)
    assert "are offset by" in shifted.summary()
    assert "are offset by" not in sg.fit_fringes(render(sg.sample(0, shots=40)), 2.0).summary()


def test_a_stray_picture_does_not_move_the_origin():
    pictures = render(PHASES[:10], columns=201)
    pictures[4] = np.roll(pictures[4], 60, axis=1)
    assert sg.fit_fringes(pictures, 2.0).origin == pytest.approx(100, abs=0.05)


def test_bad_rows_are_flagged_and_spoil_nothing():
    phases = np.tile(np.linspace(-6, 6, 35), (3, 1))
    pictures = render(phases)
    pictures[0, 5], pictures[0, 17], pictures[0, 20, ::3] = np.nan, 0.0, np.inf
    pictures[0, 30] = render(phases[0], contrast=0)[30]
    pictures[1] = np.nan
    fringes = sg.fit_fringes(pictures, 2.0)
    assert np.flatnonzero(fringes.faint[0]).tolist() == [5, 17, 30]
    assert fringes.flagged.tolist() == [True, True, False]
    assert np.nanmax(np.abs(fringes.phase - phases)) < 0.1
    assert "Faint rows: 38" in fringes.summary()


@pytest.mark.parametrize("column", [3, 33])
def test_a_hot_pixel_costs_only_its_row(column):
    picture = render(PHASES[0])
    picture[9, column] = 500
    fringes = sg.fit_fringes(picture, 2.0)
    assert np.flatnonzero(fringes.faint).tolist() == [9]
    assert np.nanmax(np.abs(fringes.phase - PHASES[0])) < 0.1


def test_a_small_cloud_is_found_in_a_large_noisy_frame():
    frames = np.random.default_rng(0).normal(3, 0.15, (4, 200, 600))
    frames[:, 60:95, 100:201] += render(PHASES[:4], noise=0, columns=101)
    fringes = sg.fit_fringes(frames, 2.0)
    assert np.abs(sg.wrap(fringes.phase[:, 60:95] - PHASES[:4])).max() < 0.3
    assert np.delete(fringes.faint, np.s_[60:95], axis=1).mean() > 0.99


@pytest.mark.parametrize("amplitude", [0.0, 1.0])
def test_noise_is_not_taken_for_fringes(amplitude):
    noise = np.random.default_rng(0).normal(0, 0.05, (200, 35, 71))
    fringes = sg.fit_fringes(amplitude * render(contrast=0, noise=0) + noise, 2.0)
    assert fringes.faint.mean() > 0.99


def test_blank_and_smooth_pictures_give_no_phase():
    for picture in (np.zeros((5, 40), np.uint16), render(PHASES[0], contrast=0, noise=0)):
        fringes = sg.fit_fringes(picture, 2.0)
        assert fringes.faint.all() and "no fringes" in fringes.summary()


def test_jumps_are_flagged_and_kept():
    phases = np.outer([0.85, 0.95, -0.95], np.pi * (np.arange(35) > 20))
    fringes = sg.fit_fringes(render(phases, noise=0.01), 2.0)
    assert fringes.jump.tolist() == [False, True, True]
    np.testing.assert_allclose(fringes.phase, phases, atol=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones(71), 2.0), "shape"),
        ((np.ones((35, 5)), 2.0), "12 columns"),
        (([np.ones((3, 20)), np.ones((4, 20))], 2.0), "differ in shape"),
        ((np.ones((35, 71), complex), 2.0), "real numbers"),
        ((np.ones((35, 71)), 0), "pixel_um"),
        ((np.ones((35, 71)), 2.0, "middle"), "origin"),
        ((np.ones((35, 71)), 2.0, 500), "origin"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        sg.fit_fringes(*arguments)
