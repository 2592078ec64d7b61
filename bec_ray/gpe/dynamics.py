"""Real and imaginary time, by split steps."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, fft

from bec_ray.core.errors import InputError, check_number
from bec_ray.gpe.field import MEND_EVERY, Field, Value, is_zero, phasor, squared
from bec_ray.gpe.observables import kinetic_parts

Potential = Value | Callable[[float], Value] | Callable[[Tensor], Value]
_Step = Callable[[Tensor], Tensor]

# The shares of a step that go to the kinetic energy, and between them to the rest: Strang's, and
# the scheme ABA(10,6,4). Its error is of tenth order in the part that is linear in the local
# energy, so it stays small where the grid's fast waves turn by several radians in a step.
_A = (0.03809449742241219, 0.14529871611691375, 0.20762769572554125, 0.43590970365152616)
_B = (0.09585888083707521, 0.20444615314299878, 0.2170703479789911, -0.01737538195906509)
_SHARES = {2: ((0.5, 0.5), (1.0,)), 4: ((*_A, 1 - 2 * sum(_A), *_A[::-1]), (*_B, *_B[::-1]))}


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
    order: int = 2,
) -> Field:
    """The field after `duration`, in the frame that rotates at Ω = `omega`.

        i ∂ψ/∂t = (1 − iγ) (−∇²/2 + V + g|ψ|² − μ − Ω L_z) ψ + η,    ⟨η* η⟩ = 2γT δ(r) δ(t)

    The `potential` is (..., rows, columns), or a function of the time that gives it. That time is
    a float, or a tensor like `duration`. The noise is from torch's generator.

    By default `dt` is just short enough to be stable. The error falls as dt to the `order`, 2 or
    4. A step of order 4 costs eight of order 2, and allows neither damping nor rotation.
    """
    gamma = field.each("damping", damping, at_least=0)
    heat = gamma * field.each("temperature", temperature, at_least=0)
    if gamma.numel() == 1 and is_zero(gamma) and not is_zero(temperature):
        raise InputError("A temperature acts only through damping. Give that too.")
    if order not in _SHARES or (order == 4 and not (is_zero(gamma) and is_zero(omega))):
        raise InputError(f"order must be 2, or 4 without damping and rotation, got {order!r}.")
    return _split_steps(field, potential, duration, coupling, mu, omega, gamma, heat, dt, order)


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
    return _split_steps(
        field, potential, duration, coupling, mu, omega, one, zero, dt, real=False, phase=phase
    )


def _split_steps(
    field: Field,
    potential: Potential,
    duration: Value,
    coupling: Value,
    mu: Value,
    omega: Value,
    gamma: Tensor,
    heat: Tensor,
    dt: float | None,
    order: int = 2,
    real: bool = True,
    phase: Tensor | None = None,
) -> Field:
    """∂ψ/∂t = −(i real + γ) (H − μ) ψ + noise, with heat = γT."""
    g, mu = field.each("coupling", coupling), field.each("mu", mu)
    damped, noisy = not is_zero(gamma), not is_zero(heat)
    span = field.each("duration", duration)
    if damped and (span < 0).any():
        raise InputError("With damping or cooling, duration must be at least 0.")
    if dt is None:
        # Split steps are unstable once the grid's fastest wave turns by π in one of them.
        interaction = float(torch.maximum(g.abs() * field.density, mu).max().detach())
        fastest = float(sum(part.max() for part in kinetic_parts(field, omega)))
        dt = 2.8 / (fastest + 2 * check_number("The field's g|ψ|²", interaction))
        if noisy:  # a wave that decays by exp(−x) in one step gets only x/sinh x of its heat
            dt /= max(1, 10 * float(gamma.max().detach()))
    steps = max(
        1, math.ceil(float(span.detach().abs().max()) / check_number("dt", dt, above=0) - 1e-6)
    )
    h, (moves, rests) = span / steps, _SHARES[order]
    if not (damped or callable(potential)) and is_zero(omega) and field.psi.is_cpu:
        from bec_ray.gpe import compiled

        trap = field.potential(potential) - mu
        tracked = any(values.requires_grad for values in (field.psi, trap, g, h))
        if not tracked and all(map(compiled.radices, field.psi.shape[-2:])):
            return compiled.split_steps(field, trap, g, h, steps, _SHARES[order])
    tick = h[..., 0, 0] if h.ndim > 2 else float(h.detach())
    rate, kick = (gamma + 1j * real) * h, (2 * heat * h).sqrt() / field.step
    # The end of one step and the start of the next are one move.
    move = {share: _kinetic(field, omega, share * rate) for share in {*moves, 2 * moves[0]}}

    def local(values: Value, share: float) -> _Step:
        trap = field.potential(values) - mu
        return _damped(trap, g, gamma, h, real) if damped else _turned(trap, g, share * h)

    fixed = {} if callable(potential) else {share: local(potential, share) for share in {*rests}}
    psi, atoms = move[moves[0]](field.psi), field.atoms.double() + 1e-30
    for index in range(steps):
        for stage, share in enumerate(rests, 1):
            if callable(potential):
                now = (index + sum(moves[:stage])) * tick
                fixed[share] = local(potential(now), share)  # type: ignore[arg-type]
            psi = fixed[share](psi)
            if noisy:
                psi = psi + kick * torch.randn_like(torch.broadcast_tensors(psi, kick)[0])
            joined = stage == len(rests) and index < steps - 1
            psi = move[(1 + joined) * moves[stage]](psi)
        if not damped and (index + 1) % (MEND_EVERY // len(rests)) == 0:
            kept = atoms / (Field(psi, field.step).atoms.double() + 1e-30)
            psi = psi * field.real(kept.sqrt())[..., None, None]
        if phase is not None:
            psi = squared(psi).sqrt() * phase
    return Field(psi, field.step)


def _turned(trap: Tensor, g: Tensor, h: Tensor) -> _Step:
    """exp(−ih (trap + g|ψ|²))."""
    turn, slope = -h * trap, -h * g
    return lambda psi: psi * phasor(torch.addcmul(turn, slope, squared(psi)))


def _damped(trap: Tensor, g: Tensor, gamma: Tensor, h: Tensor, real: bool) -> _Step:
    """The same with damping, and still exact: the density follows a logistic curve."""
    loss = (2 * gamma * h).clamp(min=1e-20)
    decay = (loss * trap).clamp(min=-60)
    slope = loss * g * torch.where(decay == 0, 1, -(-decay).expm1() / decay)

    def step(psi: Tensor) -> Tensor:
        mean = trap + (slope * squared(psi)).log1p() / loss  # the energy, over the step
        psi = psi * (-0.5 * loss * mean).exp()
        return psi * phasor(-h * mean) if real else psi

    return step


def _kinetic(field: Field, omega: Value, rate: Tensor) -> _Step:
    """exp(−rate (−∇²/2 − Ω L_z)). With rotation it is split again, along x, y and x."""
    across, down = kinetic_parts(field, omega)
    if is_zero(omega):
        factor = (-rate * across).exp() * (-rate * down).exp()
        return lambda psi: fft.ifft2(fft.fft2(psi) * factor)
    across, down = (-rate / 2 * across).exp(), (-rate * down).exp()

    def step(psi: Tensor) -> Tensor:
        for factor, dim in ((across, -1), (down, -2), (across, -1)):
            psi = fft.ifft(fft.fft(psi, dim=dim) * factor, dim=dim)
        return psi

    return step
