"""A thermal simulation, divided into tasks that can run anywhere."""

import numpy as np
import pyarrow as pa

from bec_ray.pgpe.config import SimulationConfig
from bec_ray.pgpe.snapshots import Snapshot, to_table
from bec_ray.pgpe.states import choose_cutoff, perturbed_state, sample_trajectories


def simulate_task(config: SimulationConfig, task: int) -> pa.Table:
    """The rows of one of `config.tasks` batches of trajectories. They depend on nothing else."""
    level, group = divmod(task, config.tasks // len(config.energies))
    energy, c_nl, atoms = float(config.energies[level]), config.coupling, config.atom_number
    e_cut = config.e_cut or choose_cutoff(energy=energy, c_nl=c_nl, atoms=atoms)
    at_this_energy = range(level * config.trajectories, (level + 1) * config.trajectories)
    trajectories = at_this_energy[group * config.batch : (group + 1) * config.batch]
    generators = [np.random.default_rng([config.seed, trajectory]) for trajectory in trajectories]
    start = np.array(
        [perturbed_state(energy=energy, c_nl=c_nl, e_cut=e_cut, seed=rng) for rng in generators],
        np.complex64 if config.precision == "single" else np.complex128,
    )
    gap = config.sample_periods / config.samples
    periods = [config.settle_periods + gap * (i + 1) for i in range(config.samples)]
    states = sample_trajectories(
        start, periods, c_nl=c_nl, tolerance=config.tolerance, threads=1, device=config.device
    )
    return to_table(
        [
            Snapshot(
                t * config.samples + i, t, config.seed, periods[i], energy, c_nl, atoms, e_cut, c
            )
            for t, history in zip(trajectories, states, strict=True)
            for i, c in enumerate(history)
        ]
    )
