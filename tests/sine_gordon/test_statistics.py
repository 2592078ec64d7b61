from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import pytest

from bec_ray import InputError
from bec_ray import sine_gordon as sg

PHASES = sg.sample(2.0, shots=300, pixels=12, pixel_um=5.0)
STATISTICS = [
    sg.coherence_factor,
    sg.circular_mean,
    sg.fourth_moment,
    lambda phases: sg.phase_histogram(phases, limit=3 * np.pi).y,
    lambda phases: sg.increment_histogram(phases, 7, limit=8).y,
    lambda phases: sg.correlation(phases, 5.0).y,
    lambda phases: sg.drift_and_diffusion(phases, 5.0).drift,
    lambda phases: sg.drift_and_diffusion(phases, 5.0).diffusion,
]


def parts(estimate):
    return np.array([estimate.value, estimate.low, estimate.high])


@pytest.mark.parametrize("statistic", STATISTICS)
def test_wrapping_changes_nothing_and_degrees_are_refused(statistic):
    assert np.abs(PHASES).max() > 2 * np.pi
    expected = parts(statistic(PHASES))
    assert np.all(expected[1] <= expected[2])
    for same in (sg.wrap(PHASES), PHASES % (2 * np.pi), PHASES + 20 * np.pi):
        np.testing.assert_allclose(parts(statistic(same)), expected, atol=1e-6)
    for degrees in (np.rad2deg(PHASES), np.rad2deg(sg.wrap(PHASES)), np.rad2deg(sg.sample(20))):
        with pytest.raises(InputError, match="degrees"):
            statistic(degrees)


@pytest.mark.parametrize("statistic", STATISTICS)
def test_an_empty_shot_changes_no_value(statistic):
    padded = np.vstack([PHASES, np.full(12, np.nan)])
    np.testing.assert_allclose(statistic(padded).value, statistic(PHASES).value, atol=1e-5)


@pytest.mark.parametrize("shots", [200, 2500])
def test_values_are_the_plain_averages_with_pixels_missing(shots):
    phases = sg.sample(2.0, shots=shots)
    phases[::7, 17] = phases[::5, 3] = np.nan
    assert sg.coherence_factor(phases).value == pytest.approx(np.nanmean(np.cos(phases)))
    assert sg.circular_mean(phases + 0.4).value == pytest.approx(
        np.angle(np.nanmean(np.exp(1j * phases))) + 0.4
    )
    steps = phases[:, 9:] - phases[:, :-9]
    np.testing.assert_allclose(sg.increments(sg.wrap(phases), 9), steps, atol=1e-9)
    distance, found = sg.correlation(phases, 2.0)
    assert (distance[9], found.value[9]) == pytest.approx((18, np.nanmean(np.cos(steps))))
    counts, _ = np.histogram(steps, 41, (-np.pi, np.pi))
    expected = counts / np.sum(~np.isnan(steps)) / (2 * np.pi / 41)
    np.testing.assert_allclose(sg.increment_histogram(phases, 9).y.value, expected)


@pytest.mark.parametrize(("shots", "ensembles"), [(60, 300), (1500, 60)])
def test_intervals_cover_the_truth_four_times_in_five(shots, ensembles):
    phases = sg.sample(2.0, shots=shots * ensembles, psf_um=None).reshape(ensembles, shots, -1)
    found = [sg.coherence_factor(each, resamples=200) for each in phases]
    covered = np.mean([each.low < 0.418 < each.high for each in found])
    assert covered == pytest.approx(0.8, abs=3 * 0.4 / np.sqrt(ensembles))


def test_histogram_drift_and_diffusion_return_the_process():
    state, phases = sg.ground_state(2.0), sg.sample(2.0, 25.0, 20_000, 100, 0.2, psf_um=None)
    at, density = sg.phase_histogram(phases, resamples=50)
    np.testing.assert_allclose(density.value, np.interp(at, state.phase, state.density), atol=0.008)
    at, drift, diffusion = sg.drift_and_diffusion(phases, 0.2, resamples=50)
    np.testing.assert_allclose(
        drift.value, np.interp(at, state.phase, state.drift) / 25, atol=0.015
    )
    np.testing.assert_allclose(diffusion.value, 2 / 25, rtol=0.04)


def brute_force_moment(phases, reference):
    relative = (phases - phases[:, [reference]]).T
    centred = relative - relative.mean(axis=1, keepdims=True)
    pair = np.cov(relative, bias=True)
    connected = full = 0.0
    for i, j, k, m in combinations_with_replacement(range(len(relative)), 4):
        pairs = pair[i, j] * pair[k, m] + pair[i, k] * pair[j, m] + pair[i, m] * pair[j, k]
        connected += abs(centred[[i, j, k, m]].prod(axis=0).mean() - pairs)
        full += abs(relative[[i, j, k, m]].prod(axis=0).mean())
    return connected / full


@pytest.mark.parametrize(
    ("shots", "pixels", "reference"), [(50, 2, 0), (300, 9, 4), (2500, 7, 0), (40, 26, 3)]
)
def test_fourth_moment_is_the_brute_force_sum(shots, pixels, reference):
    phases = sg.sample(3.0, shots=shots, pixels=pixels, pixel_um=4.0) + 0.2 * np.arange(pixels)
    found = sg.fourth_moment(phases, reference=reference, resamples=20)
    assert found.value == pytest.approx(brute_force_moment(phases, reference), rel=1e-4)


def test_fourth_moment_peaks_at_middling_coupling_with_an_interval_of_the_right_width():
    moment = partial(sg.fourth_moment, resamples=100)
    draw = partial(sg.sample, pixels=12, pixel_um=6.0)
    free, middling, locked = (moment(draw(q, shots=5000)).value for q in (0, 3, 20))
    assert middling > 0.5 and max(free, locked) < 0.08
    found = [moment(draw(2.5, shots=500, seed=seed)) for seed in range(60)]
    scatter = np.diff(np.quantile([each.value for each in found], [0.1, 0.9]))[0]
    assert np.mean([each.high - each.low for each in found]) == pytest.approx(scatter, rel=0.3)


def test_fourth_moment_counts_the_shots_that_it_leaves_out():
    phases = PHASES.copy()
    phases[:5, 2] = np.nan
    assert sg.fourth_moment(phases) == sg.fourth_moment(PHASES[5:])
    assert sg.fourth_moment(phases).shots == 295


@pytest.mark.parametrize("q", [1.5, 3.0, 7.0, 30.0])
def test_q_is_recovered_through_the_imaging(q):
    imaging = {"lambda_t_um": 20.0, "pixel_um": 2.0, "psf_um": 3.0, "fit_noise_rad": 0.05}
    phases = sg.sample(q, shots=20_000, seed=3, **imaging)
    found = sg.estimate_q(phases, **imaging)
    assert found.low < found.value < found.high
    assert found.value == pytest.approx(q, rel=0.015)
    assert sg.q_from_coherence(np.cos(phases).mean(), psf_um=None) > 1.04 * q


def test_coherences_beyond_the_range_give_open_ends():
    assert sg.q_from_coherence(-0.01, psf_um=None) == 0
    assert sg.q_from_coherence(0.9999, psf_um=None) == np.inf
    with pytest.raises(InputError, match="psf_um is required"):
        sg.q_from_coherence(0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sg.coherence_factor(PHASES[0]), "at least 2 shots"),
        (lambda: sg.coherence_factor(np.full((3, 4), np.nan)), "no finite value"),
        (lambda: sg.coherence_factor(np.exp(1j * PHASES)), "real numbers"),
        (lambda: sg.coherence_factor([[1.0, 2.0], [1.0]]), "differ in shape"),
        (lambda: sg.increments(PHASES, 12), "at most 11"),
        (lambda: sg.fourth_moment(sg.wrap(PHASES.T)), "2 to 128 pixels"),
    ],
)
def test_bad_phases_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
