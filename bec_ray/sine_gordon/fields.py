"""A block of fields on the fine grid, prepared by one of the three protocols."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bec_ray.sine_gordon import dynamics
from bec_ray.sine_gordon.grid import Grid
from bec_ray.sine_gordon.ito import LEVEL, draw_paths, longest_step
from bec_ray.sine_gordon.lattice import density_profile, draw_lattice
from bec_ray.sine_gordon.setting import Setting

BLOCK = 512  # shots that share one random stream; changing it changes what a seed gives
_CLIP = 3.5  # shot-to-shot scatter is cut off at this many standard deviations


@dataclass(frozen=True)
class Fields:
    """`BLOCK` shots before imaging."""

    phase: np.ndarray  # (points, shots)
    lambda_t_um: np.ndarray  # (shots,), at the centre of the gas
    density: np.ndarray  # (shots,), relative to the median shot
    profile: np.ndarray  # (points,), the density relative to the centre
    soliton_um: np.ndarray  # (shots, most in a shot), rising; NaN where a shot has fewer
    soliton_charge: np.ndarray  # the same shape: +1 where the phase rises by 2π, −1, or 0


def block_rng(seed: int, stream: int, block: int) -> np.random.Generator:
    """Independent random numbers for each block of each setting, wherever it is computed."""
    return np.random.Generator(
        np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(stream, block)))
    )


def grid_for(setting: Setting, step_um: float = math.inf, reach_um: float = 0.0) -> Grid:
    """The grid that `setting` needs, made finer or longer on request."""
    step_um = min(step_um, setting.lambda_t_um * longest_step(setting.q))
    if setting.density_drop:  # the thinner gas beyond the picture loosens the phase within it
        reach_um = max(reach_um, setting.lambda_t_um / max(1, setting.q / 2))
    if setting.hold_ms is not None:
        # Sound from the lattice's ends must not arrive, even in the densest shot. The front of
        # a lattice wave is a few points wide.
        fastest = setting.sound_um_per_ms * math.exp(_CLIP * setting.density_scatter / 2)
        reach_um += fastest * setting.hold_ms + 8 * step_um
    return Grid.covering(setting.pixels, setting.pixel_um, setting.psf_um, step_um, reach_um)


def draw_fields(setting: Setting, grid: Grid, rng: np.random.Generator) -> Fields:
    if setting.hold_ms is not None:
        return next(quench_fields(setting, [setting.hold_ms], grid, rng))
    fields = _thermal(setting, setting.q, grid, rng)
    return _freeze_solitons(fields, setting, grid, rng) if setting.solitons_per_shot else fields


def quench_fields(
    setting: Setting, hold_ms: Sequence[float], grid: Grid, rng: np.random.Generator
) -> Iterator[Fields]:
    """The same shots at each of the rising times `hold_ms` after the coupling is switched on."""
    start = _thermal(setting, 0.0, grid, rng)
    phase = start.phase
    velocity = dynamics.thermal_velocity(phase.shape, grid.step_um, start.lambda_t_um, rng)
    sound = setting.sound_um_per_ms * np.sqrt(start.density)
    mass = setting.q / setting.lambda_t_um
    for wait in np.diff(hold_ms, prepend=0.0):
        phase, velocity = dynamics.evolve(
            phase, velocity, step_um=grid.step_um, mass=mass, travel_um=sound * wait
        )
        yield replace(start, phase=phase)


def _thermal(setting: Setting, q: float, grid: Grid, rng: np.random.Generator) -> Fields:
    """λ_T ∝ n/T varies between shots and along the gas, while l_J does not, so Q ∝ λ_T."""
    deviations = rng.standard_normal((2, BLOCK)).clip(-_CLIP, _CLIP)
    log_density = setting.density_scatter * deviations[0]
    log_length = log_density - setting.temperature_scatter * deviations[1]
    shot_levels = np.rint(log_length / LEVEL).astype(np.int64)
    profile = density_profile(grid.from_centre, setting.density_drop)
    step = grid.step_um / setting.lambda_t_um
    if setting.density_drop:
        phase = rng.standard_normal((grid.points, BLOCK), np.float32)
        for level in np.unique(shot_levels):
            shots, scale = np.flatnonzero(shot_levels == level), math.exp(LEVEL * level)
            draws = rng.random(len(shots)), phase.take(shots, axis=1)
            phase[:, shots] = draw_lattice(q * scale, step / scale, profile, *draws)
    else:
        phase = draw_paths(q, step, shot_levels, grid.points, rng)
    return Fields(
        phase=phase,
        lambda_t_um=setting.lambda_t_um * np.exp(LEVEL * shot_levels),
        density=np.exp(log_density),
        profile=profile,
        soliton_um=np.empty((BLOCK, 0)),
        soliton_charge=np.empty((BLOCK, 0), np.int8),
    )


def _freeze_solitons(
    fields: Fields, setting: Setting, grid: Grid, rng: np.random.Generator
) -> Fields:
    """Add a Poisson number of static kinks, of either sign, anywhere within the picture."""
    counts = rng.poisson(setting.solitons_per_shot, BLOCK)
    present = np.arange(counts.max()) < counts[:, None]
    pixel = rng.uniform(-0.5, setting.pixels - 0.5, present.shape)
    centre_um = np.sort(np.where(present, pixel * setting.pixel_um, np.nan), axis=1)
    charge = present * rng.choice(np.array([-1, 1], np.int8), present.shape)
    mass = setting.q / setting.lambda_t_um
    for slot, shots in enumerate(present.T):
        distance_um = grid.position_um[:, None] - centre_um[shots, slot]
        fields.phase[:, shots] += charge[shots, slot] * dynamics.kink(distance_um, mass)
    return replace(fields, soliton_um=centre_um, soliton_charge=charge)
