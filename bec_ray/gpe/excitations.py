"""Vortices and thermal sound, put into a field."""

import torch
from torch import Tensor, fft

from bec_ray.core.errors import InputError
from bec_ray.gpe.field import Field, Value, as_tensor, phasor, squared

_TINY = 1e-20


def imprint(field: Field, places: Value, charges: Value, *, healing: Value = 0.0) -> Field:
    """With vortices at the complex `places` x + iy. Places and charges are (..., vortices).

    The phase of a charge +1 rises from x towards y, and a charge 0 does nothing. Each unit of
    charge multiplies the density by r²/(r² + ξ²), where ξ = `healing` should be near 1/√(gn).
    """
    at = torch.atleast_1d(as_tensor(places)).to(field.psi)
    turns = torch.atleast_1d(field.real(charges))
    if at.shape[-1] != turns.shape[-1]:
        raise InputError(
            f"Each of the {at.shape[-1]} places, x + iy, needs one charge, got {turns.shape[-1]}."
        )
    core = field.each("healing", healing, at_least=0) ** 2
    turn = dip = field.real(0.0)
    for place, charge in zip(at.unbind(-1), turns.unbind(-1), strict=True):
        place, charge = place[..., None, None], charge[..., None, None]
        x, y = field.x - place.real, field.y[:, None] - place.imag
        turn = turn + charge * torch.atan2(y, x)
        dip = dip + charge.abs() * (core / (x**2 + y**2 + _TINY)).log1p()
    return Field(field.psi * (-dip / 2).exp() * phasor(turn), field.step)


def add_phonons(field: Field, *, temperature: Value, coupling: Value = 1.0) -> Field:
    """With the thermal Bogoliubov waves of a uniform gas, at the density n that atoms see.

    A wave of energy ε = k √(gn + k²/4) holds E = ε/(exp(ε/T) − 1), without the vacuum's half. The
    phase then has the spectrum E/(n k²), and ln|ψ| has E/(n (k² + 4gn)). The phase-space density
    is 2πn/T. The atom number is kept, and the random numbers are from torch's generator.
    """
    heat, g = field.each("temperature", temperature, at_least=0), field.each("coupling", coupling)
    total = field.density.sum((-2, -1), keepdim=True) + _TINY
    n = (field.density**2).sum((-2, -1), keepdim=True) / total + _TINY
    k_x, k_y = field.wave_numbers
    k2 = k_x[: len(k_x) // 2 + 1] ** 2 + k_y**2
    energy = (k2 * (g * n + k2 / 4)).sqrt()
    held = energy / (energy / heat).expm1() / (n * field.step**2)

    def waves(stiffness: Tensor) -> Tensor:
        shape = field.psi.shape[-2:]
        white = torch.randn(*held.shape[:-2], *shape, dtype=n.dtype, device=n.device)
        return fft.irfft2(fft.rfft2(white) * torch.where(k2 > 0, held / stiffness, 0).sqrt(), shape)

    psi = field.psi * waves(k2 + 4 * g * n).exp() * phasor(waves(k2))
    kept = total / (squared(psi).sum((-2, -1), keepdim=True) + _TINY)
    return Field(psi * kept.sqrt(), field.step)
