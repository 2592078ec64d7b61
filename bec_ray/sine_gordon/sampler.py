"""Simulated shots: thermal, fast-cooled, or after a quench."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bec_ray.core.errors import InputError, check_integer, check_number
from bec_ray.sine_gordon.fields import (
    BLOCK,
    Fields,
    block_rng,
    draw_fields,
    grid_for,
    quench_fields,
)
from bec_ray.sine_gordon.grid import Grid
from bec_ray.sine_gordon.phases import centre_branch
from bec_ray.sine_gordon.setting import Setting

MAX_VALUES = 2**30  # in one array: 8 GiB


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
