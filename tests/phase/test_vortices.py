import numpy as np
import pytest

from bec_ray import pgpe
from bec_ray.core.vortices import find_vortices, in_cloud, places_of, vortex_table
from bec_ray.scenes.scores import VortexCounts, count_vortices, fidelity


def test_cores_have_sub_pixel_positions_and_the_stated_sign():
    y, x = np.indices((40, 50))
    psi = (x - 10.3 + 1j * (y - 7.8)) * (x - 31.6 - 1j * (y - 25.25))
    found = find_vortices(psi).to_pydict()
    assert found["charge"] == [1, -1]
    assert found["x"] + found["y"] == pytest.approx([10.3, 31.6, 7.8, 25.25], abs=0.02)


def test_windings_in_the_empty_region_are_left_out(thermal_modes):
    rounding = np.random.default_rng(0).normal(0, 1e-9, (256, 512)).view(complex)
    psi = pgpe.render(thermal_modes[0]) + rounding  # which winds at random outside the cloud
    everywhere = find_vortices(psi)

    def radii(table):
        return np.hypot(table["x"].to_numpy() - 127.5, table["y"].to_numpy() - 127.5) * 24 / 256

    kept = radii(everywhere.filter(in_cloud(places_of(everywhere), abs(psi) ** 2, 24 / 256)))
    assert radii(everywhere).max() > 9 and kept.max() < np.sqrt(2 * 19)  # the turning point
    assert (kept < 4.3).sum() == (radii(everywhere) < 4.3).sum() > 10


def test_matches_are_one_to_one_within_a_pixel_and_up_to_one_global_sign():
    truth = vortex_table([0, 10, 20, 30, 40], [0] * 5, [1, 1, -1, 1, 1])
    found = vortex_table([0.9, 0.2, 10, 20, 30, 41.1], [0.9, 0, 1, 0, 0, 0], [1, -1, -1, -1, 0, 1])
    counts = count_vortices(found, truth)
    assert counts == VortexCounts(true=5, found=6, matched=4, right_charges=2.5)
    pooled = counts + count_vortices(vortex_table(), truth)
    assert (pooled.recall, pooled.precision, pooled.colouring) == (0.4, 4 / 6, 2.5 / 4)


def test_fidelity_ignores_only_scale_phase_and_conjugation():
    psi = np.array([1, 1j, 2])
    assert fidelity(3j * psi.conj(), psi) == pytest.approx(1)
    assert fidelity(np.array([1, 0, 0]), psi) == pytest.approx(1 / 6)
    assert fidelity(np.full(3, np.nan), psi) == 0
