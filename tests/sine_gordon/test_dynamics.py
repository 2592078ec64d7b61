import numpy as np
import pytest
from scipy.integrate import solve_ivp

from bec_ray import InputError
from bec_ray import sine_gordon as sg
from bec_ray.sine_gordon.dynamics import energy, evolve, kink, thermal_velocity


def moving_kink(x, speed):
    gamma = 1 / np.sqrt(1 - speed**2)
    return kink(x, gamma), -2 * speed * gamma / np.cosh(gamma * x)


@pytest.mark.parametrize("speed", [0.0, 0.6])
def test_the_exact_kink_keeps_its_shape_and_energy_to_second_order(speed):
    errors = []
    for step in (0.2, 0.1):
        x = np.arange(-25, 25, step)
        start = moving_kink(x + 6, speed)
        phase, velocity = evolve(*start, step_um=step, mass=1.0, travel_um=20.0)
        errors.append(np.abs(phase - moving_kink(x + 6 - 20 * speed, speed)[0]).max())
    assert energy(phase, velocity, step, 1.0) == pytest.approx(8 / np.sqrt(1 - speed**2), rel=1e-3)
    assert errors[1] < 0.02
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.25)


def thermal_state(q, shots, points=200, step=0.4):
    phase = sg.sample(q, 25.0, shots, points, step, psf_um=None).T
    return phase, thermal_velocity(phase.shape, step, 25.0, np.random.default_rng(0))


def test_energy_does_not_drift_and_the_motion_is_reversible():
    start = thermal_state(0, 40)
    options = {"step_um": 0.4, "mass": 0.16}
    for travel_um in (20.0, 2000.0):
        ratio = energy(*evolve(*start, travel_um=travel_um, **options), 0.4, 0.16) / energy(
            *start, 0.4, 0.16
        )
        assert np.abs(ratio - 1).max() < 0.01
        assert abs(ratio.mean() - 1) < 2e-3
    back = evolve(*evolve(*start, travel_um=20.0, **options), travel_um=-20.0, **options)
    np.testing.assert_allclose(back, start, atol=1e-3)


def test_an_equilibrium_state_stays_in_equilibrium():
    start = thermal_state(3, 4000, points=400)
    phase, velocity = evolve(*start, step_um=0.4, mass=3 / 25, travel_um=40.0)
    middle = slice(110, 290)  # beyond the reach of sound from the ends
    assert np.corrcoef(np.cos(phase[200]), np.cos(start[0][200]))[0, 1] < 0.5
    assert np.cos(phase[middle]).mean() == pytest.approx(0.6399, abs=0.012)
    assert velocity[middle].var() == pytest.approx(4 / (25 * 0.4), rel=0.02)
    before, after = (
        (field[middle][20:] - field[middle][:-20]).var() for field in (start[0], phase)
    )
    assert after == pytest.approx(before, rel=0.04)


def test_a_cold_quench_is_a_set_of_pendulums():
    # Gradients are negligible at such a λ_T, which leaves φ″ = −ω² sin φ with ω = c/l_J = 0.2/ms.
    options = {"lambda_t_um": 1e6, "pixels": 1, "pixel_um": 100.0, "psf_um": None}
    start, later = sg.quench(1000, hold_ms=[0, 8], sound_um_per_ms=200.0, shots=200, **options)[
        ..., 0
    ]
    swing = solve_ivp(
        lambda _, y: np.r_[y[200:], -0.04 * np.sin(y[:200])], (0, 8), np.r_[start, np.zeros(200)]
    ).y[:200, -1]
    assert sg.wrap(later - start).std() > 0.7
    assert sg.wrap(later - swing).std() < 0.1


def test_without_coupling_the_phase_decorrelates_at_the_speed_of_sound():
    start, later = sg.quench(0, hold_ms=[0, 10], shots=4000, psf_um=None)
    assert sg.wrap(np.diff(later)).var() == pytest.approx(4 * 2 / 25, rel=0.03)
    assert np.cos(later - start).mean() == pytest.approx(np.exp(-2 * 20 / 25), abs=0.015)


def test_a_quench_builds_coherence_and_keeps_the_order_of_its_times():
    phases = sg.quench(4, hold_ms=[8, 0, 3], shots=1000)
    late, start, early = np.cos(phases).mean(axis=(1, 2))
    assert abs(start) < 0.04 and start + 0.1 < early < late - 0.1
    np.testing.assert_allclose(
        np.cos(sg.sample(4, hold_ms=8, shots=1000)), np.cos(phases[0]), atol=0.02
    )


@pytest.mark.parametrize("hold_ms", [[], 3.0, [-1.0], [1e9]])
def test_bad_hold_times_are_refused(hold_ms):
    with pytest.raises(InputError, match=r"time|hold_ms"):
        sg.quench(4, hold_ms=hold_ms)


def test_frozen_solitons_are_where_they_are_said_to_be():
    shots = sg.fast_cooled(30, solitons_per_shot=0.5, shots=4000, lambda_t_um=75.0, psf_um=None)
    assert shots.solitons.mean() == pytest.approx(0.5, abs=0.04)
    assert abs(shots.soliton_charge.sum()) < 4 * np.sqrt(2000)
    assert np.nanmin(shots.soliton_um) >= -1 and np.nanmax(shots.soliton_um) <= 69
    distance = np.arange(35) * 2.0 - np.nan_to_num(shots.soliton_um)[..., None]
    kinks = np.sum(shots.soliton_charge[..., None] * 4 * np.arctan(np.exp(distance / 2.5)), axis=1)
    thermal = sg.sample(30, 75.0, 4000, psf_um=None)
    np.testing.assert_allclose(sg.wrap(shots.phase - kinks - thermal), 0, atol=1e-4)
