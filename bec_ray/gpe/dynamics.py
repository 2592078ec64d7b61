"""Real and imaginary time, by Strang's split steps."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, fft

from bec_ray.core.errors import check_number
from bec_ray.gpe.field import Field, Value, is_zero, phasor, squared

Potential = Value | Callable[[float], Value]


def evolve(
    field: Field,
    potential: Potential,
    duration: Value,
    *,
    coupling: Value = 1.0,
    mu: Value = 0.0,
    omega: Value = 0.0,
    damping: Value = 0.0,
    temperature: Value = 0.0,
    dt: float | None = None,
) -> Field:
    """The field after `duration`, in the frame that rotates at Ω = `omega`.

        i ∂ψ/∂t = (1 − iγ) (−∇²/2 + V + g|ψ|² − μ − Ω L_z) ψ + η,    ⟨η* η⟩ = 2γT δ(r) δ(t)

    The `potential` is (..., rows, columns), or a function of the time that gives it. That time is
    a float, or (..., 1, 1) if each field has its own duration. The noise is from torch's generator.
    """
    gamma = field.each("damping", damping, at_least=0)
    heat = gamma * field.each("temperature", temperature, at_least=0)
    return _split_steps(field, potential, duration, coupling, mu, omega, 1.0, gamma, heat, dt)


def cool(
    field: Field,
    potential: Potential,
    duration: Value,
    *,
    coupling: Value = 1.0,
    mu: Value,
    omega: Value = 0.0,
    hold_phase: bool = False,
    dt: float | None = None,
) -> Field:
    """The field after `duration` of imaginary time at the chemical potential μ.

    A few 1/μ shape fresh cores and hardly move them. With `hold_phase` they cannot move at all.
    """
    one, zero = field.real(1.0), field.real(0.0)
    phase = phasor(field.psi.angle()) if hold_phase else None
    return _split_steps(field, potential, duration, coupling, mu, omega, 0.0, one, zero, dt, phase)


def _split_steps(
    field: Field,
    potential: Potential,
    duration: Value,
    coupling: Value,
    mu: Value,
    omega: Value,
    real: float,
    gamma: Tensor,
    heat: Tensor,
    dt: float | None,
    phase: Tensor | None = None,
) -> Field:
    """∂ψ/∂t = −(i real + γ) (H − μ) ψ + noise, with heat = γT."""
    g, mu = field.each("coupling", coupling), field.each("mu", mu)
    span = field.each("duration", duration)
    if dt is None:
        # Split steps are unstable once the grid's fastest wave turns by π in one of them.
        interaction = float(torch.maximum(g.abs() * field.density, mu).max().detach())
        dt = 2.8 / ((math.pi / field.step) ** 2 + 2 * interaction)
    steps = max(1, math.ceil(float(span.abs().max()) / check_number("dt", dt, above=0) - 1e-6))
    h, damped, noisy = span / steps, not is_zero(gamma), not is_zero(heat)
    tick = float(h) if h.numel() == 1 else h
    rate = (gamma + 1j * real) * h
    half, whole = (_kinetic(field, omega, share * rate) for share in (0.5, 1.0))
    kick, loss = (2 * heat * h).sqrt() / field.step, (2 * gamma * h).clamp(min=1e-20)

    def local(trap: Tensor) -> Callable[[Tensor], Tensor]:
        """The exact step without the kinetic energy, in which the density is logistic."""
        if not damped:
            turn, slope = -h * trap, -h * g
            return lambda psi: psi * phasor(torch.addcmul(turn, slope, squared(psi)))
        decay = (loss * trap).clamp(min=-60)
        slope = loss * g * torch.where(decay == 0, 1, -(-decay).expm1() / decay)

        def step(psi: Tensor) -> Tensor:
            energy = trap + (slope * squared(psi)).log1p() / loss
            psi = psi * (-0.5 * loss * energy).exp()
            return psi * phasor(-h * energy) if real else psi

        return step

    fixed = None if callable(potential) else local(field.real(potential) - mu)
    psi = half(field.psi)
    for index in range(steps):
        if callable(potential):
            psi = local(field.real(potential((index + 0.5) * tick)) - mu)(psi)  # type: ignore[arg-type]
        elif fixed is not None:
            psi = fixed(psi)
        if noisy:
            shape = torch.broadcast_tensors(psi, kick)[0]
            psi = psi + kick * torch.randn_like(shape)
        psi = (whole if index < steps - 1 else half)(psi)
        if phase is not None:
            psi = squared(psi).sqrt() * phase
    return Field(psi, field.step)


def _kinetic(field: Field, omega: Value, rate: Tensor) -> Callable[[Tensor], Tensor]:
    """exp(−rate (−∇²/2 − Ω L_z)). With rotation it is split again, along x, y and x."""
    k_x, k_y = field.wave_numbers
    if is_zero(omega):
        factor = (-rate * k_x**2 / 2).exp() * (-rate * k_y**2 / 2).exp()
        return lambda psi: fft.ifft2(fft.fft2(psi) * factor)
    omega = field.each("omega", omega)
    across = (-rate / 2 * (k_x**2 / 2 + omega * field.y[:, None] * k_x)).exp()
    down = (-rate * (k_y**2 / 2 - omega * field.x * k_y)).exp()

    def step(psi: Tensor) -> Tensor:
        for factor, dim in ((across, -1), (down, -2), (across, -1)):
            psi = fft.ifft(fft.fft(psi, dim=dim) * factor, dim=dim)
        return psi

    return step
