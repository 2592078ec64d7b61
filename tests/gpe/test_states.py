"""Potentials and states of least energy against known answers."""

import math

import numpy as np
import pytest
import torch

from bec_ray import InputError, gpe
from bec_ray.core.vortices import find_vortices

GRID = gpe.grid((64, 72), 0.25)
TRAP = gpe.harmonic(GRID)


def test_ground_states_have_the_known_chemical_potentials():
    coupling, mu = np.array([0, 100, 500]), np.array([1, 5.759754, 12.678319])
    field = gpe.ground_state(GRID, TRAP, atoms=1, coupling=coupling)
    assert np.allclose(field.atoms, 1)
    assert np.allclose(gpe.chemical_potential(field, TRAP, coupling=coupling), mu, rtol=1e-5)
    assert np.allclose(gpe.ground_state(GRID, TRAP, mu=mu[1:]).atoms, coupling[1:], rtol=1e-4)


def test_an_ideal_gas_in_a_turned_and_moved_elliptical_trap_is_its_gaussian():
    grid = gpe.grid(48, 0.25, dtype=torch.complex128)
    trap = gpe.harmonic(grid, 2, aspect=4, angle=0.5, centre=0.5 - 0.3j)
    field = gpe.ground_state(grid, trap, atoms=math.pi / 2, coupling=0)
    z = (grid.x + 1j * grid.y[:, None] - 0.5 + 0.3j) * np.exp(-0.5j)
    assert torch.allclose(field.density, (-4 * z.real**2 - z.imag**2).exp(), atol=1e-6)
    assert gpe.energy(field, trap, coupling=0) == pytest.approx(2.5)


def test_thomas_fermi_clouds_swell_with_rotation():
    field = gpe.thomas_fermi(GRID, TRAP, atoms=1000, coupling=0.3, omega=[0, 0.6])
    assert np.allclose(field.atoms, 1000)
    assert np.allclose(0.3 * field.density.amax((1, 2)), np.sqrt(300 / np.pi) * np.r_[1, 0.8], 3e-3)


@pytest.mark.parametrize(
    ("trap", "area"),
    [
        (gpe.box(GRID, 5, height=1, wall=0.1, aspect=1.5, angle=1), 25 * math.pi),
        (gpe.box(GRID, 5, height=1, wall=0.1, square=True, angle=0.2), 100),
        (gpe.ring(GRID, 2, 6, height=1, wall=0.1), 32 * math.pi),
        (1 - gpe.obstacle(GRID, 2, height=1, centre=1j), 2 * math.pi),
    ],
)
def test_each_floor_has_its_area(trap, area):
    assert (1 - trap).sum() * GRID.step**2 == pytest.approx(area, rel=2e-3)


def test_the_first_vortex_enters_at_the_critical_rotation():
    gas = {"atoms": 1, "coupling": 100}
    rest = gpe.ground_state(GRID, TRAP, **gas)
    both = gpe.relax(gpe.imprint(rest, [0], [[0], [1]]), TRAP, **gas, iterations=60)
    critical = gpe.energy(both, TRAP, coupling=100).diff()
    field = gpe.ground_state(
        GRID, TRAP, **gas, omega=critical * torch.tensor([0, 0.95, 1.05, -1.05])
    )
    assert np.allclose(gpe.angular_momentum(field), [0, 0, 1, -1], atol=1e-3)


def test_a_lattice_is_stationary_in_its_frame_and_has_feynmans_density():
    field = gpe.ground_state(GRID, TRAP, mu=8, omega=0.8)
    later = gpe.evolve(field, TRAP, 1.0, mu=8, omega=0.8)
    assert (later.psi - field.psi).norm() < 0.005 * field.psi.norm()
    found = find_vortices(field.psi.numpy())
    z = (found["x"].to_numpy() - 35.5 + 1j * (found["y"].to_numpy() - 31.5)) * GRID.step
    z = z[inside := abs(z) < 5]
    assert set(found["charge"].to_numpy()[inside]) == {1}
    nearest = np.sort(abs(z - z[:, None]))[:, 1]
    assert np.median(nearest) == pytest.approx((2 * np.pi / 3**0.5 / 0.8) ** 0.5, rel=0.08)


def test_a_rotating_ring_carries_the_nearest_whole_circulation():
    ring = gpe.ring(GRID, 4, 6, height=20, wall=0.2)
    field = gpe.ground_state(GRID, ring, mu=4, omega=3 / 25)
    assert gpe.angular_momentum(field) == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gpe.ground_state(GRID, TRAP), "as mu or as atoms"),
        (lambda: gpe.ground_state(GRID, TRAP, mu=-1), "above the potential's floor"),
        (lambda: gpe.ground_state(GRID, TRAP, mu=5, omega=1.1), "reaches the grid's edge"),
        (lambda: gpe.ground_state(GRID, TRAP.T, mu=5), "fit the field"),
        (lambda: gpe.relax(GRID, TRAP, mu=5), "needs a field with atoms"),
        (lambda: gpe.ring(GRID, 5, 3, height=1, wall=1), "inner radius"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
