import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import ndtri
from scipy.stats import kstest

import bec_ray
from bec_ray import sine_gordon as sg
from bec_ray.core.errors import InputError
from bec_ray.inference.fit import non_negative_interval
from bec_ray.inference.thermal import prepare


def near(estimate, truth, widths=2.5):
    """Whether the truth is within this many half-widths of the 80% interval: 3.2σ by default."""
    return abs(estimate.value - truth) < widths * (estimate.high - estimate.low) / 2


@pytest.fixture(scope="module")
def state():
    return bec_ray.infer(sg.sample(3.0, fit_noise_rad=0.06, seed=1), pixel_um=2.0, psf_um=3.0)


def test_a_thermal_ensemble_gives_its_parameters(state):
    assert state.verdict == "thermal" and not state.notes
    assert near(state.q, 3) and state.q.high / state.q.low < 1.08
    assert near(state.lambda_t_um, 25) and state.lambda_t_um.high / state.lambda_t_um.low < 1.12
    assert near(state.psf_um, 3) and near(state.fit_noise_rad, 0.06)
    assert state.tof_ms.value == 0


def test_intervals_cover_and_p_values_are_uniform():
    rng, covered, chances = np.random.default_rng(0), [], []
    for seed in range(40):
        q, length, noise = np.exp(rng.uniform(np.log([0.5, 10, 0.01]), np.log([12, 40, 0.15])))
        phases = sg.sample(q, length, 100, seed=seed, fit_noise_rad=noise)
        found = bec_ray.infer(phases, 2, 3, tof_ms=0)
        covered += [found.q.low <= q <= found.q.high]
        covered += [found.lambda_t_um.low <= length <= found.lambda_t_um.high]
        chances.append(found.equilibrium_p_value)
    assert 0.66 < np.mean(covered) < 0.93
    assert kstest(chances, "uniform").pvalue > 0.01


def test_the_whole_chain_with_a_wrong_blur_and_no_stated_flight_is_thermal():
    pictures, _ = sg.simulate_pictures(sg.Setting(q=3.0, density_scatter=0.1), 1000, seed=2)
    phases = sg.fit_fringes(pictures, 2.0).phase
    found = bec_ray.infer(phases, 2, psf_um=3.6)
    assert found.verdict == "thermal" and "flight time was fitted" in found.notes[-1]
    assert near(found.q, 3) and near(found.lambda_t_um, 25)
    assert found.tof_ms.value == pytest.approx(15.6, rel=0.1) and near(found.psf_um, 3)
    assert bec_ray.infer(phases, 2, 3, tof_ms=0).verdict == "not thermal"


def test_the_noise_of_a_search_does_not_pass_for_a_flight():
    setting = sg.Setting(q=3.72166908, lambda_t_um=10.42191544, fit_noise_rad=0.03796263)
    found = bec_ray.infer(sg.simulate(setting, 1000, 71004).phase, 2, 3)
    assert found.tof_ms.value == 0 and found.verdict == "thermal"


@pytest.mark.parametrize(
    "setting", [sg.Setting(q=8, solitons_per_shot=0.05), sg.Setting(q=4, hold_ms=10)]
)
def test_frozen_solitons_and_a_quench_are_not_thermal(setting):
    found = bec_ray.infer(sg.simulate(setting, 1000).phase, 2, 3)
    assert found.equilibrium_p_value < 0.01 and found.verdict == "not thermal"
    assert "Q =" not in found.summary()


@pytest.mark.parametrize(
    "imaging",
    [
        {"pixels": 16, "pixel_um": 4.0, "psf_um": 3.0},
        {"pixels": 200, "pixel_um": 1.0, "psf_um": 0.0},
    ],
)
def test_other_imaging_is_simulated_as_it_is(imaging):
    phases = sg.sample(2.0, 15.0, 300, fit_noise_rad=0.05, **imaging)
    found = bec_ray.infer(phases, imaging["pixel_um"], imaging["psf_um"], tof_ms=0)
    assert found.verdict == "thermal" and near(found.q, 2) and near(found.lambda_t_um, 15)


def test_a_known_blur_narrows_the_interval(state):
    known = bec_ray.infer(state.phase, 2, 3, psf_error_um=0, tof_ms=0)
    assert known.psf_um.low == known.psf_um.high == pytest.approx(3)
    widths = [each.lambda_t_um.high - each.lambda_t_um.low for each in (known, state)]
    assert widths[0] < 0.9 * widths[1]


def test_an_offset_faint_ends_and_gaps_are_handled_and_said(state):
    phases = sg.wrap(state.phase + 0.7)
    phases[::2, :3], phases[5, 10:20] = np.nan, np.nan
    found = bec_ray.infer(phases, 2, 3, tof_ms=0)
    assert found.verdict == "thermal" and near(found.q, 3) and found.shots == 999
    for note, words in zip(found.notes, ("3 to 34", "1 of 1000", "offset of +0."), strict=True):
        assert words in note


def test_an_offset_too_weak_to_detect_does_not_lower_q():
    phases = sg.sample(1.3, shots=100, fit_noise_rad=0.03)
    plain, shifted = (bec_ray.infer(phases + offset, 2, 3, tof_ms=0) for offset in (0, 0.8))
    assert not shifted.notes and shifted.q.value == pytest.approx(plain.q.value, rel=0.01)
    ensembles = sg.sample(1.3, shots=20_000).reshape(200, 100, 35)
    found = [np.cos(prepare(each + 0.8).phase).mean() for each in ensembles]
    assert np.mean(found) == pytest.approx(np.cos(ensembles).mean(), rel=0.04)


@pytest.mark.parametrize("q", [10, 20, 25, 28, 60])
def test_a_strong_coupling_is_fitted(q):
    found = bec_ray.infer(sg.sample(q, shots=500, fit_noise_rad=0.03, seed=q), 2, 3)
    assert found.verdict == "thermal" and near(found.q, q, 1.5) and near(found.lambda_t_um, 25, 1.5)
    assert found.q.value**2 / found.lambda_t_um.value == pytest.approx(q**2 / 25, rel=0.2)


def test_a_coupling_that_the_noise_hides_is_given_as_a_bound():
    found = bec_ray.infer(sg.sample(500, shots=200, fit_noise_rad=0.05), 2, 3)
    assert found.verdict == "thermal" and 50 < found.q.low < 500 and found.q.high == np.inf
    assert "Q above" in found.headline() and "λ_T" not in found.headline()


def test_a_gas_that_thins_toward_its_ends_gives_the_central_values():
    phases = sg.sample(4, fit_noise_rad=0.03, density_drop=0.5)
    fitted, given = (bec_ray.infer(phases, 2, 3, density_drop=drop) for drop in (None, 0.5))
    for found in (fitted, given):
        assert found.verdict == "thermal" and found.q.value == pytest.approx(4, rel=0.07)
        assert found.lambda_t_um.value == pytest.approx(25, rel=0.07)
    assert (
        near(fitted.density_drop, 0.5) and given.q.high - given.q.low < fitted.q.high - fitted.q.low
    )


def test_shots_less_a_reference_give_one_answer_whichever_it_was():
    phases = sg.sample(2, 11, 400, seed=2, fit_noise_rad=0.03)
    first, second = (
        bec_ray.infer(phases - reference[:, None], 2, 3, tof_ms=0)
        for reference in (phases[:, 17], phases.mean(axis=1))
    )
    assert first.referenced and "reference" in first.notes[0] and first.verdict == "thermal"
    assert near(first.q, 2) and near(first.lambda_t_um, 11)
    assert second.q.value == pytest.approx(first.q.value, rel=0.01)


def test_pictures_with_few_fringes_give_q():
    camera = sg.Camera(period_um=50)
    pictures, _ = sg.simulate_pictures(sg.Setting(q=3.0), 100, camera=camera)
    found = bec_ray.infer(sg.fit_fringes(pictures, 2.0).phase, 2, 3, tof_ms=15.6)
    assert found.verdict == "thermal" and found.shots == 100 and near(found.q, 3)


def test_the_loss_of_faint_rows_at_phase_slips_is_modelled():
    setting, camera = sg.Setting(q=2.0, lambda_t_um=12), sg.Camera(noise=0.35)
    phases = sg.fit_fringes(sg.simulate_pictures(setting, 300, camera=camera)[0], 2.0).phase
    found = bec_ray.infer(phases, 2, 3, tof_ms=15.6)
    assert found.shots < 270 and found.verdict == "thermal"
    assert near(found.q, 2) and near(found.lambda_t_um, 12)


@pytest.mark.parametrize("truth", [0.0, 0.4, 1.5, 6.0])
def test_the_interval_of_a_non_negative_mean_keeps_its_coverage(truth):
    measured = truth + ndtri((np.arange(400) + 0.5) / 400)
    low, high = np.transpose([non_negative_interval(each, 1.0) for each in measured])
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.8, abs=0.01)
    assert np.all(high > low) and low.min() >= 0


def test_the_decoders_drift_is_the_imaged_theorys(state):
    drift = state.drift()
    np.testing.assert_allclose(drift.decoder, drift.imaged, atol=0.004)
    exact = sg.ground_state(state.q.value)
    expected = np.interp(1.0, exact.phase, exact.drift) / state.lambda_t_um.value
    assert drift.ideal @ np.sin([1, 2]) == pytest.approx(expected, rel=0.05)
    assert drift.summary().count("sin 2φ") == 3


def test_a_result_repeats_and_is_saved_and_drawn(state, tmp_path):
    assert bec_ray.infer(state.phase, 2, 3).q.value == pytest.approx(state.q.value, rel=1e-4)
    state.save(tmp_path / "state.npz")
    with np.load(tmp_path / "state.npz") as stored:
        assert stored["q"].tolist() == [state.q.value, state.q.low, state.q.high]
        assert json.loads(str(stored["header"]))["verdict"] == "thermal"
    assert state.headline() in state.plot().get_suptitle()
    assert state.plot(r"lab$\run_1$")._repr_png_()  # a name is no formula


def test_inference_needs_neither_torch_nor_ray():
    code = (
        "import sys, bec_ray; bec_ray.infer(bec_ray.sine_gordon.sample(3, shots=50), 2, 3); "
        "print({'torch', 'ray'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        (np.asarray, {"psf_um": None}, "blur is required"),
        (np.asarray, {"psf_um": 30}, "in µm"),
        (np.asarray, {"pixel_um": 2e-6, "psf_um": 3e-6}, "in µm"),
        (np.asarray, {"tof_ms": -1}, "tof_ms must be at least 0"),
        (np.asarray, {"defocus_um": 5}, "needs the pupil"),
        (np.asarray, {"numerical_aperture": 2}, "numerical_aperture"),
        (np.asarray, {"density_drop": 1}, "density_drop"),
        (np.asarray, {"species": "Xx"}, "Xx"),
        (lambda phases: phases[:10], {}, "at least 20 whole shots"),
        (np.transpose, {}, "shots, pixels"),
        (np.rad2deg, {}, "degrees"),
        (np.zeros_like, {}, "constant"),
    ],
)
def test_bad_input_is_refused(change, keywords, message):
    with pytest.raises(InputError, match=message):
        bec_ray.infer(change(sg.sample(3.0, shots=200)), **{"pixel_um": 2, "psf_um": 3} | keywords)
