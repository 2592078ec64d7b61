"""Simulated shots, thermal, fast-cooled or after a quench: fields on a fine grid, then imaged."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bec_ray.core.errors import InputError, check_integer, check_number
from bec_ray.sine_gordon import dynamics
from bec_ray.sine_gordon.grid import Grid
from bec_ray.sine_gordon.ito import LEVEL, draw_paths, longest_step
from bec_ray.sine_gordon.lattice import density_profile, draw_lattice
from bec_ray.sine_gordon.phases import centre_branch
from bec_ray.sine_gordon.setting import Setting

MAX_VALUES = 2**30  # in one array: 8 GiB
BLOCK = 512  # shots that share one random stream; changing it changes what a seed gives
_CLIP = 3.5  # shot-to-shot scatter is cut off at this many standard deviations


@dataclass(frozen=True)
class Shots:
    """Simulated shots, with the truth behind each."""

    phase: np.ndarray  # (shots, pixels), unwrapped radians; the central pixel lies within ±π
    lambda_t_um: np.ndarray  # (shots,), which differs from the setting's where there is scatter
    soliton_um: np.ndarray  # (shots, most in a shot), from the first pixel's centre; NaN pads
    soliton_charge: np.ndarray  # the same shape: +1 where the phase rises by 2π, −1; 0 pads

    @property
    def solitons(self) -> np.ndarray:
        """The number of frozen solitons in each shot. Thermal windings are not counted."""
        return np.count_nonzero(self.soliton_charge, axis=1)


def sample(
    q: float,
    lambda_t_um: float = 25.0,
    shots: int = 1000,
    pixels: int = 35,
    pixel_um: float = 2.0,
    psf_um: float | None = 3.0,
    seed: int = 0,
    **options: Any,
) -> np.ndarray:
    """Relative phases of two coupled 1D gases in equilibrium: (shots, pixels), unwrapped radians.

    The field follows dφ = A(φ) dx + √(2D) dW, with D = 2/λ_T and A = 2D ∂ ln Ψ₀/∂φ. It is blurred
    by a Gaussian of σ = `psf_um` and averaged over each pixel; `psf_um=None` gives the ideal field
    at the pixels' centres. `options` are the other fields of `Setting`, such as `fit_noise_rad`.
    With the same seed, asking for more shots leaves the first ones as they were.

    >>> sample(q=3.0, shots=100).shape
    (100, 35)
    """
    setting = Setting(
        q=q, lambda_t_um=lambda_t_um, pixels=pixels, pixel_um=pixel_um, psf_um=psf_um, **options
    )
    return simulate(setting, shots, seed).phase


def fast_cooled(
    q: float, *, solitons_per_shot: float, shots: int = 1000, seed: int = 0, **options: Any
) -> Shots:
    """A thermal field plus frozen solitons, with their true positions and charges.

    Their number is Poisson, so a fraction 1 − exp(−solitons_per_shot) of the shots holds any.
    `options` are the other fields of `Setting`.

    >>> fast_cooled(8.0, solitons_per_shot=0.3, shots=100).solitons.shape
    (100,)
    """
    return simulate(Setting(q=q, solitons_per_shot=solitons_per_shot, **options), shots, seed)


def quench(
    q: float, *, hold_ms: Sequence[float], shots: int = 1000, seed: int = 0, **options: Any
) -> np.ndarray:
    """Phases of shape (times, shots, pixels) after the coupling jumps from 0 to Q.

    The same thermal states of the uncoupled gases are followed through every time in `hold_ms`.
    `options` are the other fields of `Setting`.

    >>> quench(4.0, hold_ms=[0, 2, 5], shots=100).shape
    (3, 100, 35)
    """
    if np.ndim(hold_ms) != 1 or not len(hold_ms):
        raise InputError(f"hold_ms must be a list of times, got {hold_ms!r}.")
    times = [check_number("hold_ms", time, at_least=0) for time in hold_ms]
    setting = Setting(q=q, hold_ms=max(times), **options)
    check_request(shots, seed, len(times) * setting.pixels)
    grid = grid_for(setting)
    phases = np.empty((len(times), shots, setting.pixels))
    for first in range(0, shots, BLOCK):
        rng = block_rng(seed, 0, first // BLOCK)
        history = quench_fields(setting, sorted(times), grid, rng)
        for index, fields in zip(np.argsort(times), history, strict=True):
            phases[index, first : first + BLOCK] = _measure(fields, setting, grid, rng)[
                : shots - first
            ]
    return phases


def simulate(
    setting: Setting, shots: int, seed: int = 0, *, stream: int = 0, first_block: int = 0
) -> Shots:
    """`shots` shots of any setting. Each `stream` of a seed is independent of the others.

    `first_block` skips that many blocks of 512 shots, so that a long run can be made in parts.
    """
    return collect(setting, grid_for(setting), shots, seed, stream, first_block)


def collect(
    setting: Setting,
    grid: Grid,
    shots: int,
    seed: int,
    stream: int = 0,
    first_block: int = 0,
    also: Callable[[Fields, slice, np.random.Generator], None] | None = None,
) -> Shots:
    """Draw and measure shots block by block, and show each block's fields and rows to `also`."""
    check_request(shots, seed, setting.pixels)
    phase, lambda_t_um = np.empty((shots, setting.pixels)), np.empty(shots)
    solitons = []
    for first in range(0, shots, BLOCK):
        rng = block_rng(seed, stream, first_block + first // BLOCK)
        rows, kept = slice(first, min(first + BLOCK, shots)), slice(shots - first)
        fields = draw_fields(setting, grid, rng)
        phase[rows] = _measure(fields, setting, grid, rng)[kept]
        lambda_t_um[rows] = fields.lambda_t_um[kept]
        solitons.append((rows, fields.soliton_um[kept], fields.soliton_charge[kept]))
        if also:
            also(fields, rows, rng)
    most = max(centres.shape[1] for _, centres, _ in solitons)
    result = Shots(
        phase, lambda_t_um, np.full((shots, most), np.nan), np.zeros((shots, most), np.int8)
    )
    for rows, centres, charges in solitons:
        result.soliton_um[rows, : centres.shape[1]] = centres
        result.soliton_charge[rows, : centres.shape[1]] = charges
    return result


def check_request(shots: int, seed: int, values_per_shot: int) -> None:
    check_integer("seed", seed)
    if check_integer("shots", shots, at_least=1) * values_per_shot > MAX_VALUES:
        raise InputError(
            f"{shots} shots do not fit one array; the limit is {MAX_VALUES // values_per_shot}. "
            "Ask for fewer, or write them to disk with `bec-ray sample`."
        )


def _measure(fields: Fields, setting: Setting, grid: Grid, rng: np.random.Generator) -> np.ndarray:
    """The paper's imaging, which blurs the phase itself: (shots, pixels)."""
    phase = grid.image(fields.phase)
    if grid.psf_um is not None:
        # A sum over grid points overstates the variance within a well by (Δx/l_J)²/12.
        excess = (grid.step_um * (setting.q / setting.lambda_t_um)) ** 2 / 24
        phase -= np.float32(excess) * np.sin(phase)
    if setting.fit_noise_rad:
        phase += np.float32(setting.fit_noise_rad) * rng.standard_normal(phase.shape, np.float32)
    return centre_branch(phase)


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
