import numpy as np
import pytest

from bec_ray import pgpe
from bec_ray.core.errors import InputError
from bec_ray.pgpe import SimulationConfig
from bec_ray.pgpe.snapshots import from_table


@pytest.mark.parametrize(
    ("c_nl", "energy", "mu"),
    [(0, 1, 1), (10, 1.592319, 2.063752), (100, 3.945944, 5.759754), (500, 8.511845, 12.678319)],
)
def test_ground_states_match_reference_values(c_nl, energy, mu):
    ground = pgpe.ground_state(c_nl=c_nl, e_cut=50)
    assert (ground.energy, ground.chemical_potential) == pytest.approx((energy, mu), abs=1e-5)
    assert pgpe.chemical_potential(ground.modes, c_nl=c_nl) == pytest.approx(mu, abs=1e-5)
    assert pgpe.temperature(ground.modes, c_nl=c_nl, atoms=100) == 0


def test_a_perturbed_state_has_the_energy_asked_for():
    modes = pgpe.perturbed_state(energy=23, c_nl=pgpe.PAPER_C_NL, e_cut=38, seed=3)
    assert pgpe.energy(modes, c_nl=pgpe.PAPER_C_NL) == pytest.approx(23)
    assert np.linalg.norm(modes) == pytest.approx(1)


@pytest.mark.parametrize(("energy", "message"), [(11, "below the ground"), (90, "Raise e_cut")])
def test_an_energy_out_of_reach_is_refused(energy, message):
    with pytest.raises(InputError, match=message):
        pgpe.perturbed_state(energy=energy, c_nl=pgpe.PAPER_C_NL, e_cut=30)


def test_a_cold_gas_obeys_equipartition():
    # Each of the 44 excited modes is an oscillator that holds k_B T.
    ground = pgpe.ground_state(c_nl=100, e_cut=10)
    start = pgpe.perturbed_state(energy=ground.energy + 0.1, c_nl=100, e_cut=10)
    states = pgpe.sample_trajectories(start, range(200, 400), c_nl=100, tolerance=1e-7)
    state = pgpe.summarise(states, c_nl=100, atoms=1000, trap_hz=100)
    assert state.temperature == pytest.approx(1000 * 0.1 / 44, rel=0.1)
    assert state.temperature_nk == pytest.approx(4.7992 * state.temperature, rel=1e-4)
    assert state.chemical_potential == pytest.approx(ground.chemical_potential, rel=0.03)
    assert 0.95 < state.condensate_fraction < 1
    assert pgpe.occupations(states, atoms=1000).sum() == pytest.approx(1000)


def test_the_condensate_fraction_of_a_known_mixture():
    states = np.zeros((4, 3, 3), complex)
    states[:, 0, 0] = np.sqrt(0.7)
    states[:, 1, 0] = np.sqrt(0.3) * 1j ** np.arange(4)
    assert pgpe.condensate_fraction(states) == pytest.approx(0.7)


def test_the_papers_coldest_gas_gets_the_papers_cutoff():
    config = SimulationConfig(energies=(13,))
    modes = np.stack([row.modes for row in from_table(pgpe.simulate_task(config, 0))])
    assert modes.shape == (100, 19, 19)
    assert 1 <= pgpe.top_occupation(modes, atoms=15_000) < 10
    assert pgpe.condensate_fraction(modes) == pytest.approx(0.76, abs=0.03)


def test_lab_parameters_use_the_quasi_2d_coupling():
    def coupling(axial_hz):
        return SimulationConfig(
            energies=(30,), atoms=15_000, axial_hz=axial_hz, scattering_length_a0=106
        ).coupling

    assert coupling(2000) == pytest.approx(1749, abs=1)
    assert coupling(628.3) == pytest.approx(pgpe.PAPER_C_NL, rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"atoms": 5000}, "either c_nl, or axial_hz"),
        ({"axial_hz": 2000}, "atoms is required"),
        ({"atoms": 5000, "axial_hz": 2000, "species": "Cs133"}, "give scattering_length_a0"),
        ({"energies": (5,)}, "not above the ground state's 11.8551"),
    ],
)
def test_an_incomplete_gas_never_falls_back_to_the_papers(settings, message):
    with pytest.raises(InputError, match=message):
        SimulationConfig(**settings)
