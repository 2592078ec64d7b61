"""Free flight out of a flat trap, in which the coupling fades as the gas thickens."""

import math

import torch
from torch import Tensor, fft
from torch.nn.functional import pad

from bec_ray.core.errors import check_integer, check_number
from bec_ray.gpe.field import Field, Value, phasor, squared


def fly(
    field: Field,
    duration: Value,
    *,
    coupling: Value,
    axial: Value,
    slow: bool = False,
    padding: int = 0,
    growth: float = 1.0,
    steps: int | None = None,
) -> Field:
    """The field after `duration` without a trap. It is differentiable in every tensor.

    The coupling is g/b(t), where b is the gas's thickness: √(1 + ω_z²t²) with ω_z = `axial`, or,
    for the `slow` expansion of a gas with μ ≫ ħω_z, the solution of b̈ = ω_z²/b².

    The grid is periodic, so the cloud must stay within it. There are two ways to make room:

    Args:
        padding: empty points that are added on every side.
        growth: the grid grows by this factor, as √(1 + ω²t²). The phase of that expansion,
            ω²t r²/(2 growth²), is left out of the result, since the grid could not hold it.
        steps: split steps, equal in the interaction's phase; by default 16, and 4 to a radian.
    """
    if check_integer("padding", padding):
        field = Field(pad(field.psi, (padding,) * 4), field.step)
    span, g = field.each("duration", duration, at_least=0), field.each("coupling", coupling)
    axial = field.each("axial", axial, at_least=0).double().clamp(min=1e-9)
    stretch = check_number("growth", growth, at_least=1) ** 2 - 1
    end = _clock(axial * span, slow)
    dose = g * exposure(span, axial, slow).to(g)
    if steps is None:
        steps = 16 + math.ceil(4 * float((dose.abs() * field.density).max().detach()))
    # Each kick comes at the mean time of the interaction that it stands for, by Simpson's rule.
    count = 2 * check_integer("steps", steps, at_least=1) + 1
    shares = torch.linspace(0, 1, count, dtype=end.dtype, device=end.device)
    marks = _time(shares.reshape(-1, *[1] * end.ndim) * end, slow) / axial
    kicks = (marks[:-1:2] + 4 * marks[1::2] + marks[2::2]) / 6
    times = torch.cat([marks[:1], kicks, marks[-1:]])
    # The frame grows evenly between kicks, which is exact if each change of its speed is a lens.
    sizes = (1 + stretch * (times / (times[-1] + 1e-30)) ** 2).sqrt()
    drifts = field.real(times.diff(dim=0) / (sizes[1:] * sizes[:-1]))
    speeds = sizes.diff(dim=0) / (times.diff(dim=0) + 1e-30)
    speeds = torch.cat([0 * speeds[:1], speeds, stretch / growth / (times[-1:] + 1e-30)])
    lenses = field.real(speeds.diff(dim=0) * sizes * (times[-1] > 0))
    strengths = dose / steps / field.real(sizes**2)

    (k_x, k_y), psi = field.wave_numbers, field.psi
    for index in range(steps + 2):
        if index:
            psi = fft.ifft2(fft.fft2(psi) * _chirp(drifts[index - 1], k_x, k_y))
        if stretch:
            psi = psi * _chirp(lenses[index], field.x, field.y[:, None])
        if 0 < index <= steps:
            psi = psi * phasor(-strengths[index] * squared(psi))
    return Field(psi / growth, field.step * growth)


def exposure(duration: Tensor, axial: Tensor, slow: bool) -> Tensor:
    """∫ dt/b: for how long the full coupling would give the flight's interaction phase."""
    return _clock(axial * duration, slow) / axial


def _chirp(strength: Tensor, across: Tensor, down: Tensor) -> Tensor:
    return phasor(-strength * across**2 / 2) * phasor(-strength * down**2 / 2)


def _time(clock: Tensor, slow: bool) -> Tensor:
    """ω_z t at the clock s = ω_z ∫ dt/b. There b is cosh s, or cosh²(s/√2) if `slow`."""
    return (math.sqrt(2) * clock).sinh() / math.sqrt(8) + clock / 2 if slow else clock.sinh()


def _clock(time: Tensor, slow: bool) -> Tensor:
    """The inverse of `_time`."""
    if not slow:
        return time.asinh()
    clock = (math.sqrt(8) * time).asinh() / math.sqrt(2)
    for _ in range(6):  # Newton's steps fall to the root of a convex function
        clock = clock - (_time(clock, slow) - time) / (clock / math.sqrt(2)).cosh() ** 2
    return clock
