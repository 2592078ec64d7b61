"""Two tunnel-coupled 1D Bose gases: their relative phase, its pictures and its statistics."""

from bec_ray.sine_gordon.coupling import estimate_q, q_from_coherence
from bec_ray.sine_gordon.dataset import PhaseSet, read_phases
from bec_ray.sine_gordon.fringe_fit import fit_fringes
from bec_ray.sine_gordon.fringes import Fringes
from bec_ray.sine_gordon.moments import fourth_moment
from bec_ray.sine_gordon.phases import as_phases, has_jump, unwrap, wrap
from bec_ray.sine_gordon.render import Camera, render_fringes, simulate_pictures
from bec_ray.sine_gordon.sampler import Shots, fast_cooled, quench, sample, simulate
from bec_ray.sine_gordon.setting import Setting, from_lab
from bec_ray.sine_gordon.statistics import (
    Estimate,
    circular_mean,
    coherence_factor,
    correlation,
    drift_and_diffusion,
    increment_histogram,
    increments,
    phase_histogram,
)
from bec_ray.sine_gordon.transfer import ground_state

__all__ = [
    "Camera",
    "Estimate",
    "Fringes",
    "PhaseSet",
    "Setting",
    "Shots",
    "as_phases",
    "circular_mean",
    "coherence_factor",
    "correlation",
    "drift_and_diffusion",
    "estimate_q",
    "fast_cooled",
    "fit_fringes",
    "fourth_moment",
    "from_lab",
    "ground_state",
    "has_jump",
    "increment_histogram",
    "increments",
    "phase_histogram",
    "q_from_coherence",
    "quench",
    "read_phases",
    "render_fringes",
    "sample",
    "simulate",
    "simulate_pictures",
    "unwrap",
    "wrap",
]
