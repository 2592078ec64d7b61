"""Simulated cold clouds, and how their charges are judged."""

import numpy as np

from bec_ray.imaging.camera import Camera
from bec_ray.scenes.cold import ColdScene
from bec_ray.scenes.scores import relative_hits


def test_a_rotating_ground_state_has_like_vortices_that_turn_at_omega(lattices):
    state = lattices[7]
    assert state.aspect == 1
    places = []
    for moment in (state, state.later(0.3)):
        case = ColdScene(moment, Camera(0.05))
        found = case.scored(case.vortices)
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
