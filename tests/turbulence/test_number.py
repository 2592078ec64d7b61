from dataclasses import astuple, replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import expit

import bec_ray
from bec_ray import InputError, gpe, turbulence
from bec_ray.core.experiment import Experiment, Flight, Gas, Optics, Trap
from bec_ray.imaging.forward import ForwardModel

TIMES = np.array([5, 10, 20, 35, 50, 80, 120, 200])


def listed(probability):
    return {"x": 0 * probability, "y": 0 * probability, "probability": probability}


def solution(first, second):
    law = solve_ivp(
        lambda _, n: -first * n - second * n**2, (5, 200), [30], t_eval=TIMES, rtol=1e-9
    )
    return law.y[0]


def test_calibrated_probabilities_give_the_true_number_where_a_long_list_does_not():
    random, shots = np.random.default_rng(0), []
    for _ in range(200):  # 20 vortices and 60 dips, whose scores differ by 2.5 σ
        scores = np.r_[random.normal(2.5, 1, 20), random.normal(0, 1, 60)]
        chances = expit(2.5 * (scores - 1.25) + np.log(20 / 60))
        shots.append(listed(chances[chances > 0.02]))
    found = turbulence.vortex_number(shots)
    assert np.mean([len(shot["x"]) for shot in shots]) > 40
    assert found.value == pytest.approx(20, rel=0.02) and found.low < 20 < found.high


def test_a_measured_recall_and_precision_correct_the_list():
    shot = listed(np.ones(18))
    assert astuple(turbulence.vortex_number(shot)) == (18, 18, 18)
    assert turbulence.vortex_number(shot, recall=0.6, precision=0.9).value == pytest.approx(27)


def test_shots_without_vortices_bound_the_mean_from_above():
    found = turbulence.vortex_number([listed(np.ones(0))] * 10)
    assert found.value == found.low == 0 < found.high < 0.25


@pytest.mark.parametrize(
    ("model", "rates"), [("both", (0.005, 8e-4)), ("one-body", (0.01, 0)), ("two-body", (0, 1e-3))]
)
def test_the_fit_solves_the_rate_equation(model, rates):
    fit = turbulence.fit_decay(TIMES, solution(*rates), model)
    assert (fit.one_body.value, fit.two_body.value) == pytest.approx(rates, rel=1e-3)
    assert fit.at([5, 5 + fit.half_life.value]) == pytest.approx([30, 15], rel=1e-4)


def test_the_intervals_are_as_wide_as_the_fits_scatter():
    random, means, times = np.random.default_rng(1), solution(0.005, 8e-4), np.repeat(TIMES, 12)
    counts = random.poisson(np.repeat(means, 12), (40, len(times)))
    fits = [turbulence.fit_decay(times, each) for each in counts]
    assert 27 <= sum(fit.one_body.low < 0.005 < fit.one_body.high for fit in fits) <= 37
    # The Cramér–Rao bound of Poisson's counts
    slopes = np.array([means, solution(0.005001, 8e-4), solution(0.005, 8.001e-4)]) - [
        0 * means,
        means,
        means,
    ]
    slopes[0] = means**2 * np.exp(0.005 * (TIMES - 5)) / 900
    bound = 1e-6 * np.linalg.inv(12 * (slopes / means) @ slopes.T)[1, 1] ** 0.5
    widths = [fit.one_body.high - fit.one_body.low for fit in fits]
    assert np.mean(widths) == pytest.approx(2.563 * bound, rel=0.15)
    assert turbulence.fit_decay(times, counts[0], "one-body").p_value < 0.01 < fits[0].p_value


@pytest.mark.parametrize(
    ("times", "counts", "words"),
    [
        ([1, 2, 3], [5, 4], "each of the 2 shots"),
        ([1, 1, 2, 2], [5, 4, 3, 2], "3 times"),
        ([1, 2, 3, 4], [0, 0, 0, 0], "needs vortices"),
        (["a"], [1], "must be numbers"),
    ],
)
def test_what_cannot_be_fitted_is_refused(times, counts, words):
    with pytest.raises(InputError, match=words):
        turbulence.fit_decay(times, counts)


def test_a_flights_own_count_replaces_a_doubtful_list_and_not_a_sure_one():
    trap, optics = Trap(box_um=(26, 26), axial_hz=500), Optics(pixel_um=0.8, psf_um=0.6)
    lab = Experiment(trap, Gas(atoms=20_000), Flight(tof_ms=6), optics)
    flown = gpe.Condensate.of(lab).with_vortices([5, -4j, -4 + 4j], [1, -1, 1]).released()
    image = ForwardModel.of(lab, flown).mean(flown.density).numpy()
    image += np.random.default_rng(0).normal(0, 0.03 * image.max(), image.shape)
    result = bec_ray.reconstruct(image, pixel_um=0.8, psf_um=0.6, tof_ms=6, axial_hz=500)
    assert result.details["expected_vortices"] == pytest.approx(3, abs=0.5)
    for probability, number in ((1, 3), (0.55, 9)):
        doubted = result.vortices.drop_columns("probability")
        doubted = doubted.append_column("probability", [[probability] * len(doubted)])
        other = replace(result, vortices=doubted, details={"expected_vortices": 9})
        assert turbulence.vortex_number(other).value == pytest.approx(number, rel=0.05)
