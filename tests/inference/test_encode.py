import copy
import json

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

import bec_ray
from bec_ray import sine_gordon as sg
from bec_ray.core.errors import InputError
from bec_ray.inference.drift import sine_series
from bec_ray.inference.vae_paper import roc_curve
from bec_ray.latent import reference
from bec_ray.latent.model import load_model, model_file
from bec_ray.latent.reference import reference_set


@pytest.fixture(scope="module")
def fresh():
    return reference_set("q", 20)


def test_the_shipped_latent_falls_with_q(fresh):
    code = bec_ray.encode(fresh.phase, pixel_um=2.0, psf_um=3.0)
    assert code.model.active == 1
    assert spearmanr(code.latent, fresh.setting).statistic < -0.8


def test_a_shots_latent_ignores_wrapping_and_the_other_shots(fresh):
    code = bec_ray.encode(fresh.phase[:50], 2, 3)
    for same in (sg.wrap(fresh.phase[:5]), fresh.phase[:5] + 4 * np.pi):
        np.testing.assert_allclose(bec_ray.encode(same, 2, 3).latent, code[:5].latent, atol=1e-4)
    assert bec_ray.encode(fresh.phase[7], 2, 3).latent == pytest.approx([code.latent[7]], abs=1e-4)


@pytest.mark.parametrize("pixels", [16, 200])
def test_other_lengths_share_the_latents_scale(pixels):
    for q in (1.0, 3.0, 8.0):
        usual, other = (bec_ray.encode(sg.sample(q, pixels=n), 2, 3).latent for n in (35, pixels))
        assert np.median(other) == pytest.approx(np.median(usual), abs=0.2)


def test_short_gaps_are_bridged_and_long_ones_reported(fresh):
    phase = fresh.phase[-3:].copy()
    whole = bec_ray.encode(phase, 2, 3).latent
    phase[0, 10], phase[1, 10:14] = np.nan, np.nan
    code = bec_ray.encode(phase, 2, 3)
    np.testing.assert_allclose(code.latent, [whole[0], np.nan, whole[2]], atol=0.1)
    assert "1 of 3 shots were left out" in code.notes[0]


def test_the_grouped_model_tells_q_from_lambda_t():
    cases = [(2, 12), (2, 35), (8, 12), (8, 35)]
    phase = np.concatenate([sg.sample(*case, shots=200, fit_noise_rad=0.03) for case in cases])
    setting = np.repeat(list("abcd"), 200)
    setting[:5] = "z"
    code = bec_ray.encode(phase, 2, 3, setting=setting, model="grouped")
    assert np.isnan(code.latent[:5]).all() and "5 shots have no latent" in code.notes[0]
    means = np.array([code.mean[setting == name].mean(axis=0) for name in "abcd"])
    distance = np.linalg.norm(code.mean[5:, None] - means, axis=2)
    assert np.mean(distance.argmin(axis=1) == code.setting[5:]) > 0.9


@pytest.mark.parametrize("q", [1.5, 3.0, 6.0])
def test_generated_shots_match_data_of_the_same_coherence(q):
    model, data = load_model(), sg.sample(q, shots=6000, fit_noise_rad=0.03)
    made = model.generate(model.latent_at(np.cos(data).mean()), shots=6000)
    histograms = [sg.phase_histogram(each, resamples=10).y.value for each in (data, made)]
    assert np.abs(np.subtract(*histograms)).sum() * np.pi / 41 < 0.06  # total variation
    correlations = [sg.correlation(each, 2, resamples=10).y.value for each in (data, made)]
    np.testing.assert_allclose(*correlations, atol=0.05)
    assert np.diff(made).var() == pytest.approx(np.diff(data).var(), rel=0.15)
    at_one_radian = [sine_series(each, 2) @ np.sin([1, 2]) for each in (data, made)]
    assert at_one_radian[1] == pytest.approx(at_one_radian[0], rel=0.25)


def test_the_generated_fourth_moment_peaks_at_middling_coherence():
    model = load_model()
    low, middle, high = (
        sg.fourth_moment(model.generate(model.latent_at(each), 3000), resamples=10).value
        for each in (0.05, 0.7, 0.96)
    )
    assert middle > 2.5 * max(low, high)


def test_solitons_are_flagged_shot_by_shot():
    cooled = sg.fast_cooled(8.0, solitons_per_shot=0.3, shots=3000, fit_noise_rad=0.03)
    code, truth = bec_ray.encode(cooled.phase, 2, 3), cooled.solitons > 0
    flags = code.flag_solitons()
    assert flags.flagged[truth].mean() > 0.97
    assert 0.003 < flags.flagged[~truth].mean() < 0.02
    assert flags.q[0] == pytest.approx(8, rel=0.15)
    assert roc_curve(code.latent, truth).area > roc_curve(np.abs(code.winding), truth).area > 0.95


@pytest.mark.parametrize("spoil", [lambda p: p + 1, lambda p: p - p[:, 17:18]])
def test_an_offset_or_a_reference_neither_hides_solitons_nor_makes_them(spoil):
    cooled = sg.fast_cooled(8.0, solitons_per_shot=0.2, shots=1000, fit_noise_rad=0.03)
    code, truth = bec_ray.encode(spoil(cooled.phase), 2, 3), cooled.solitons > 0
    flagged = code.flag_solitons().flagged
    assert flagged[truth].mean() > 0.9 and flagged[~truth].mean() < 0.025
    assert len(code.notes) == 1


def test_flags_keep_their_rate_with_a_model_that_responds_to_something_else():
    model = copy.deepcopy(load_model())
    with torch.no_grad():
        model.network.encoder.local.weight[:, 3] += 1  # the curvature, which is mostly fit noise
    for q, lambda_t_um, noise in ((8, 12, 0.1), (2, 40, 0.0)):
        phases = sg.sample(q, lambda_t_um, 4000, fit_noise_rad=noise, density_drop=0.3)
        flags = bec_ray.encode(phases, 2, 3, model=model).flag_solitons()
        assert 0.003 < flags.flagged.mean() < 0.02


def test_other_imaging_gets_a_model_that_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    qs = np.repeat([1.0, 2.0, 3.0, 8.0], 200)
    phases = np.concatenate([sg.sample(q, 25, 200, 20, 4.5, 2.0) for q in np.unique(qs)])
    code = bec_ray.encode(phases, 4.5, 2.0)
    assert code.model.active == 1 and spearmanr(code.latent, qs).statistic < -0.7
    (kept,) = (tmp_path / "bec-ray").iterdir()
    reference._trained_once.cache_clear()
    monkeypatch.setattr(reference, "train", None)
    for model in (None, kept):
        np.testing.assert_array_equal(
            bec_ray.encode(phases, 4.5, 2, model=model).latent, code.latent
        )


def test_the_roc_area_counts_ties_as_half():
    truth = np.array([False, False, True, True])
    assert roc_curve(np.array([0.0, 1, 1, 2]), truth).area == pytest.approx(3.5 / 4)


def test_an_encoding_is_saved_and_drawn(fresh, tmp_path):
    code = bec_ray.encode(fresh.phase[::20], 2, 3)
    code.save(tmp_path / "code.npz")
    with np.load(tmp_path / "code.npz") as stored:
        np.testing.assert_array_equal(stored["latent"], code.latent)
        assert json.loads(str(stored["header"]))["kind"] == "encoding"
    assert len(code.plot().axes[1].collections[0].get_offsets()) == 400
    two = bec_ray.encode(fresh.phase[:40], 2, 3, setting=np.arange(40) // 20)
    ticks = two.plot(names=["run/J_2", "run/J_10"]).axes[0].get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["J_2", "J_10"]
    with pytest.raises(InputError, match="already exists"):
        code.save(tmp_path / "code.npz")


@pytest.mark.parametrize(
    ("shape", "keywords", "message"),
    [
        ((4, 35), {"pixel_um": 1, "model": model_file()}, "pixels of 2 µm, not 1. Train one"),
        ((4, 35), {"pixel_um": 2e-6}, "in µm"),
        ((4, 35), {"psf_um": 0, "model": model_file()}, "a blur of 3 µm, not 0. Train one"),
        ((4, 35), {"psf_um": None}, "blur is required"),
        ((35, 4), {}, "at least 16 pixels"),
        ((4, 1025), {}, "up to 1024 pixels"),
        ((4, 35), {"setting": [1, 2]}, "one label for each of 4 shots"),
        ((4, 35), {"model": "missing"}, "does not exist"),
    ],
)
def test_shots_that_the_model_cannot_judge_are_refused(shape, keywords, message):
    with pytest.raises(InputError, match=message):
        bec_ray.encode(np.zeros(shape), **{"pixel_um": 2, "psf_um": 3} | keywords)
