import numpy as np
import pytest

from bec_ray import sine_gordon as sg
from bec_ray.latent.shots import Zero, find_zero
from bec_ray.sine_gordon.grid import Grid


def imaged(q, shots):
    """Shots, and the ideal fields behind them: every 0.25 µm, with the pixels from point 60."""
    grid = Grid(35, 2.0, 3.0, 8, 60)
    field = sg.sample(q, shots=shots, pixels=grid.points, pixel_um=0.25, psf_um=None)
    return grid.image(field.T) + np.random.default_rng(0).normal(0, 0.03, (shots, 35)), field


@pytest.mark.parametrize("q", [0.5, 2, 5, 12])
def test_every_usual_reference_is_recognised(q):
    phase, field = imaged(q, 300)
    after = phase[:, 17], phase[:, 0], phase.mean(1), phase[:, 15:20].mean(1), np.median(phase, 1)
    before = field[:, 196], field[:, 100], field[:, 60:333].mean(1), field.mean(1)
    centred = Zero(referenced=True).removed_from(phase)
    for reference in (*after, *before):
        shots = sg.unwrap(phase - reference[:, None] + 0.5)
        zero = find_zero(shots)
        assert zero.referenced
        np.testing.assert_allclose(sg.wrap(zero.removed_from(shots) - centred), 0, atol=1e-6)
    for reference in after[:3]:
        assert find_zero(np.round(phase - reference[:, None], 2)[:20]).referenced


@pytest.mark.parametrize(
    "options",
    [{}, {"density_drop": 0.8}, {"solitons_per_shot": 0.5}, {"hold_ms": 5}, {"pixels": 300}],
)
def test_shots_without_a_reference_are_not_given_one(options):
    for q in (0.5, 3, 10):
        phase = sg.sample(q, shots=500, fit_noise_rad=0.03, **options)
        assert not any(find_zero(part).referenced for part in (phase, *np.split(phase, 10)))
    assert find_zero(phase) == Zero()
    assert find_zero(phase + 2).offset == pytest.approx(2, abs=0.2)
