"""An experiment's gas, against closed forms in laboratory units."""

import math

import numpy as np
import pytest
import torch

from bec_ray import InputError, gpe
from bec_ray.core.experiment import Experiment, Flight, Gas, Trap
from bec_ray.core.units import oscillator_length_um


def cloud(atoms=1e4, tof_ms=0, axial_hz=500, rotation_hz=0, **trap):
    experiment = Experiment(Trap(axial_hz=axial_hz, **trap), Gas(atoms=atoms), Flight(tof_ms))
    return gpe.Condensate.of(experiment, rotation_hz=rotation_hz)


def moments(field, power):
    axes = field.x, field.y[:, None]
    return [float((field.density * axis**power).sum() / field.density.sum()) for axis in axes]


def test_a_harmonic_cloud_has_thomas_and_fermis_size():
    gas = cloud(5e4, trap_hz=(20, 45))
    mu = math.sqrt(0.0552 * 5e4 / math.pi)  # in ħω, at the mean frequency of 30 Hz
    assert gas.field.atoms == pytest.approx(5e4) and gas.mu_hz == pytest.approx(30 * mu, rel=0.01)
    radii2 = 2 * mu * oscillator_length_um(30) ** 2 * np.array([1.5, 1 / 1.5]) ** 2
    assert moments(gas.field, 2) == pytest.approx(radii2 / 6, rel=0.03)


def test_a_box_and_a_ring_have_their_diameters():
    assert moments(cloud(4e4, box_um=(40, 30)).field, 2) == pytest.approx([100, 56.25], rel=0.1)
    assert moments(cloud(ring_um=(20, 30)).field, 2) == pytest.approx([81.25] * 2, rel=0.02)


def test_a_force_in_hz_swings_the_cloud_in_ms():
    gas = cloud(trap_hz=50)
    shift = 10 / 50 * oscillator_length_um(50) ** 2  # of the trap's centre, by 10 Hz per µm
    slope = -10 * gas.field.x[None]
    assert moments(gas.evolved(10, potential_hz=slope).field, 1)[0] == pytest.approx(
        2 * shift, 0.01
    )
    ramped = gas.evolved(10, potential_hz=lambda ms: slope * ms / 10)
    assert moments(ramped.field, 1)[0] == pytest.approx(shift, rel=0.01)


def test_an_ideal_gas_flies_far_beyond_its_grid():
    flown = cloud(1e-3, tof_ms=30, trap_hz=(100, 50)).released()
    widths2 = [
        oscillator_length_um(f) ** 2 / 2 * (1 + (0.06 * math.pi * f) ** 2) for f in (100, 50)
    ]
    assert moments(flown, 2) == pytest.approx(widths2, rel=1e-3)


def test_vortices_phonons_and_rotation():
    torch.manual_seed(0)
    gas = cloud(trap_hz=50)
    stirred = gas.with_vortices([0], [-1])
    assert gpe.angular_momentum(stirred.field) == pytest.approx(-1, abs=1e-3)
    warm = stirred.with_phonons(20)
    assert warm.field.atoms == pytest.approx(1e4, rel=1e-4)
    assert (
        0.01 < (warm.field.density - stirred.field.density).norm() / gas.field.density.norm() < 0.3
    )
    assert gpe.angular_momentum(cloud(2e3, trap_hz=50, rotation_hz=22).field) == pytest.approx(
        1, 0.01
    )


@pytest.mark.parametrize("damping", [0.1, 1.0])
def test_a_bath_in_nk_gives_each_wave_its_temperature(damping):
    torch.manual_seed(0)
    empty, ideal = gpe.Field(torch.zeros(32, 16, 16), 1.0), Experiment(Trap(axial_hz=1e-9))
    gas = gpe.Condensate(ideal, empty, torch.ones(16, 16), mu=0.0)
    warm = gas.evolved(4 / damping, damping=damping, temperature_nk=30).field
    k_x, k_y = warm.wave_numbers
    atoms = torch.fft.fft2(warm.psi, norm="ortho").abs() ** 2
    heat = 30 * 20.837 / oscillator_length_um(1) ** 2  # k_B/h is 20.837 Hz per nK
    assert (atoms * (1 + (k_x**2 + k_y**2) / 2)).mean() == pytest.approx(heat, rel=0.04)


def test_all_work_stays_on_the_fields_device():
    def shot():
        torch.manual_seed(0)
        gas = cloud(300, tof_ms=1, trap_hz=50, rotation_hz=5).with_vortices([1], [1])
        gas = gas.with_phonons(5).evolved(0.2, damping=0.1, temperature_nk=5)
        return gas.released().refined().psi

    with torch.device("meta"):  # where a tensor that ignored the field's device would have no data
        elsewhere = shot()
    assert torch.equal(elsewhere, shot())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "one of trap_hz, box_um and ring_um"),
        ({"trap_hz": 50, "atoms": None}, "needs atoms"),
        ({"trap_hz": 50, "axial_hz": None}, "needs axial_hz"),
        ({"trap_hz": (80, 50), "rotation_hz": -60}, "below trap_hz"),
        ({"trap_hz": 50, "atoms": 1e9}, "the limit is 2048"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        cloud(**options)
