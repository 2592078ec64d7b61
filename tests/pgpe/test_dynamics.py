from threading import Event

import numpy as np
import pytest
import torch

from bec_ray import pgpe
from bec_ray.core.errors import DriftError, InputError
from bec_ray.pgpe.dynamics import integrate
from bec_ray.pgpe.hamiltonian import Hamiltonian
from bec_ray.pgpe.torch_steps import TorchSteps

GAS = {"c_nl": 200, "e_cut": 20}


def test_reproduces_xmds2(shared_data):
    run = np.load(shared_data / "xmds2" / "trajectory.npz")
    gas = {"c_nl": run["c_nl"], "e_cut": run["e_cut"], "duration": run["duration"]}
    assert abs(pgpe.evolve(run["start"], **gas, tolerance=1e-8) - run["end"]).max() < 1e-7


def test_the_integrator_is_fourth_order(thermal_modes):
    def after(steps):
        return pgpe.evolve(thermal_modes[0], **GAS, duration=0.5, steps=steps, tolerance=1e-2)

    errors = [np.linalg.norm(after(steps) - after(3200)) for steps in (50, 100, 200)]
    assert np.log2(errors[:-1] / np.array(errors[1:])) == pytest.approx([4, 4], abs=0.15)


def test_an_ideal_gas_and_a_ground_state_have_their_true_phases(thermal_modes):
    start = thermal_modes[0]
    later = pgpe.evolve(start, c_nl=0, e_cut=20, duration=4.0, tolerance=1e-10)
    assert abs(later - start * np.exp(-4j * pgpe.mode_energies(20))).max() < 1e-8
    ground = pgpe.ground_state(**GAS)
    later = pgpe.evolve(ground.modes, **GAS, duration=-10.0)
    assert abs(later - ground.modes * np.exp(10j * ground.chemical_potential)).max() < 1e-6


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("c8", 1e-2), ("c8", 1e-4), ("c8", 1e-5), ("c16", 1e-9)]
)
def test_the_drift_stays_within_the_tolerance(thermal_modes, dtype, tolerance):
    start = thermal_modes.astype(dtype)
    later = pgpe.evolve(start, **GAS, duration=2 * pgpe.PERIOD, tolerance=tolerance)
    assert later.dtype == dtype
    for conserved in (lambda c: pgpe.energy(c, c_nl=200), lambda c: (abs(c) ** 2).sum((1, 2))):
        assert abs(conserved(later) / conserved(start) - 1).max() <= 2 * tolerance


def test_a_batch_equals_its_trajectories_run_alone(thermal_modes):
    batch = pgpe.evolve(thermal_modes.reshape(2, 4, 19, 19), **GAS, duration=1.0, threads=3)
    assert np.array_equal(batch[1, 2], pgpe.evolve(thermal_modes[6], **GAS, duration=1.0))


def test_torch_steps_agree_with_the_compiled_ones(thermal_modes):
    advance = TorchSteps(200, 20, thermal_modes.dtype, "cpu").advance
    later = integrate(thermal_modes[:3], Hamiltonian(200, 20), advance, 0.3, 1e-4, 100, Event())
    assert abs(later - pgpe.evolve(thermal_modes[:3], **GAS, duration=0.3, steps=100)).max() < 1e-12


def test_cuda_works_or_is_refused(thermal_modes):
    run = GAS | {"duration": 0.3, "steps": 100}
    if torch.cuda.is_available():
        on_gpu = pgpe.evolve(thermal_modes, **run, device="cuda")
        assert np.allclose(on_gpu, pgpe.evolve(thermal_modes, **run))
    else:
        with pytest.raises(InputError, match="no CUDA device"):
            pgpe.evolve(thermal_modes, **run, device="cuda")


def test_a_run_that_drifts_stops_with_the_remedy(thermal_modes):
    for steps in (3, 150):
        with pytest.raises(DriftError, match="Take more steps"):
            pgpe.evolve(thermal_modes[0], **GAS, duration=6.0, steps=steps)


def test_a_tight_tolerance_is_met_from_single_precision_too(thermal_modes):
    start = thermal_modes[0].astype("c8")
    run = GAS | {"duration": 1.0, "tolerance": 1e-10}
    later = pgpe.evolve(start, **run)
    assert later.dtype == "c8" and abs(later - pgpe.evolve(start.astype("c16"), **run)).max() < 1e-7


@pytest.mark.parametrize(
    ("modes", "message"),
    [
        (np.ones((5, 5)), r"shape \(..., 19, 19\)"),
        (np.ones((19, 19)), "must be zero where"),
        (np.full((19, 19), np.nan), "finite"),
        (np.zeros((19, 19)), "all zero"),
    ],
)
def test_bad_modes_are_refused(modes, message):
    with pytest.raises(InputError, match=message):
        pgpe.evolve(modes, **GAS, duration=1.0)
