"""The simulator of cold clouds, against known answers."""

from dataclasses import replace

import numpy as np
import pytest

from bec_ray.imaging.camera import Camera
from bec_ray.pgpe.condensate import Condensate
from bec_ray.phase.flow.cases import ColdCase, relative_hits


def mean_square_radius(cloud):
    return np.average(cloud.x**2 + cloud.x[:, None] ** 2, weights=abs(cloud.psi) ** 2)


@pytest.mark.parametrize(("mu", "c_nl"), [(5.759754, 100), (12.678319, 500)])
def test_the_ground_state_has_the_known_interaction(mu, c_nl):
    assert Condensate.at_rest(mu).relaxed().c_nl == pytest.approx(c_nl, rel=1e-4)


def test_a_displaced_cloud_with_vortices_swings_at_the_trap_frequency():
    cloud = Condensate.at_rest(10).relaxed().imprinted(np.array([1, -1j]), np.array([1, -1]))
    cloud = replace(cloud, psi=np.roll(cloud.cooled(0.3).psi, 2, axis=1))
    later = cloud.evolved(np.pi)
    centres = [np.average(c.x, weights=(abs(c.psi) ** 2).sum(axis=0)) for c in (cloud, later)]
    assert abs(centres[0]) > 0.3 and centres[1] == pytest.approx(-centres[0], abs=2e-3)
    assert later.c_nl == pytest.approx(cloud.c_nl, rel=1e-3)


def test_a_2d_cloud_that_keeps_its_coupling_expands_without_changing_shape():
    cloud = Condensate.at_rest(8).relaxed()
    flown = cloud.released(2.0, axial=0)
    assert mean_square_radius(flown) == pytest.approx(5 * mean_square_radius(cloud), rel=2e-3)
    assert mean_square_radius(cloud.released(2.0, axial=5)) < 0.7 * mean_square_radius(flown)


def test_a_rotating_ground_state_has_like_vortices_that_turn_at_omega(lattices):
    state = lattices[7]
    assert state.aspect == 1
    places = []
    for moment in (state, state.later(0.3)):
        case = ColdCase(moment, Camera(0.05))
        found = case.vortices.filter(case.scored(case.vortices))
        assert set(found["charge"].to_pylist()) == {np.sign(state.omega)}
        x, y = (
            axis[0] + 0.05 * found[n].to_numpy() for axis, n in zip(case.axes, "xy", strict=True)
        )
        places.append(x + 1j * y)
    turned = places[0] * np.exp(0.3j * state.omega)
    assert abs(turned[:, None] - places[1]).min(axis=1).max() < 0.02


def test_a_charge_is_judged_by_the_others():
    sure = np.full(4, 0.9)
    hits = relative_hits(np.array([1, 1, -1, 1]), sure, np.array([-1, -1, 1, 1]))
    assert hits.tolist() == [1, 1, 1, -1]
    assert relative_hits(np.array([1, 1]), sure[:2], np.array([1, -1])).tolist() == [-1, -1]
