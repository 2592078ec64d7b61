import numpy as np
import pytest

from bec_ray import pgpe
from bec_ray.pgpe.basis import hermite_functions, synthesise
from bec_ray.pgpe.hamiltonian import Hamiltonian


def random_modes(e_cut, seed=0):
    random = np.random.default_rng(seed)
    modes = (random.normal(size=(e_cut - 1, e_cut - 1, 2)) @ [1, 1j]) * pgpe.mode_mask(e_cut)
    return modes / np.linalg.norm(modes)


@pytest.mark.parametrize(("e_cut", "count"), [(20, 190), (36, 630), (48, 1128)])
def test_mode_counts_are_the_papers(e_cut, count):
    assert pgpe.mode_mask(e_cut).sum() == count


@pytest.mark.parametrize(("dtype", "error"), [(np.complex64, 1e-6), (np.complex128, 1e-13)])
@pytest.mark.parametrize("e_cut", [*range(2, 23), 36, 49])
def test_the_nonlinear_term_equals_a_fine_riemann_sum(e_cut, dtype, error):
    modes, x = random_modes(e_cut), np.arange(-160, 161) * 0.1
    basis = hermite_functions(e_cut - 1, x)
    psi = synthesise(modes, basis, basis)
    cubic = basis @ (abs(psi) ** 2 * psi).T @ basis.T * 0.1**2 * pgpe.mode_mask(e_cut)
    found = Hamiltonian(1.0, e_cut, dtype).apply(modes) - pgpe.mode_energies(e_cut) * modes
    assert abs(found - cubic).max() < error


def test_render_matches_another_programs_field(shared_data):
    end = np.load(shared_data / "xmds2" / "trajectory.npz")["end"]
    field = np.load(shared_data / "xmds2" / "snapshot_field.npy")
    assert abs(pgpe.render(end) - field).max() < 1e-7


def test_slopes_are_the_fields_derivatives():
    modes, shape, h = random_modes(9), (5, 7), 1e-6
    slopes = pgpe.render_slopes(modes, shape, 1.0, (3, 2))
    here = pgpe.render(modes, shape, 1.0, (3, 2))
    for slope, centre in zip(slopes, [(3 - h, 2), (3, 2 - h)], strict=True):
        assert np.allclose((pgpe.render(modes, shape, 1.0, centre) - here) / h, slope, atol=1e-5)
