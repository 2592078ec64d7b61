"""Energy, chemical potential and angular momentum, with one value for each field."""

from collections.abc import Callable

from torch import Tensor, fft

from bec_ray.gpe.field import Field, Value, is_zero


def energy(field: Field, potential: Value, *, coupling: Value = 1.0, omega: Value = 0.0) -> Tensor:
    """∫ ψ* (−∇²/2 + V + g|ψ|²/2 − Ω L_z) ψ, for each atom."""
    local = field.potential(potential) + field.each("coupling", coupling) * field.density / 2
    return _mean(field, kinetic(field, omega)(field.psi) + local * field.psi)


def chemical_potential(
    field: Field, potential: Value, *, coupling: Value = 1.0, omega: Value = 0.0
) -> Tensor:
    """⟨−∇²/2 + V + g|ψ|² − Ω L_z⟩, which is μ for a stationary state."""
    return energy(field, potential, coupling=2 * field.real(coupling), omega=omega)


def angular_momentum(field: Field) -> Tensor:
    """⟨L_z⟩ about the origin, for each atom."""
    return _mean(field, kinetic(field, 0.0)(field.psi) - kinetic(field, 1.0)(field.psi))


def kinetic(field: Field, omega: Value) -> Callable[[Tensor], Tensor]:
    """The operator −∇²/2 − Ω L_z on the field's grid."""
    across, down = kinetic_parts(field, omega)
    if is_zero(omega):
        both = (across + down).to(field.psi)
        return lambda psi: fft.ifft2(both * fft.fft2(psi))
    across, down = across.to(field.psi), down.to(field.psi)
    return lambda psi: (
        fft.ifft(across * fft.fft(psi)) + fft.ifft(down * fft.fft(psi, dim=-2), dim=-2)
    )


def kinetic_parts(field: Field, omega: Value) -> tuple[Tensor, Tensor]:
    """That operator's two parts, which are diagonal in (y, k_x) and in (k_y, x)."""
    k_x, k_y = field.wave_numbers
    if is_zero(omega):
        return k_x**2 / 2, k_y**2 / 2
    rate = field.each("omega", omega)
    return k_x**2 / 2 + rate * field.y[:, None] * k_x, k_y**2 / 2 - rate * field.x * k_y


def _mean(field: Field, applied: Tensor) -> Tensor:
    return (field.psi.conj() * applied).real.sum((-2, -1)) * field.step**2 / field.atoms
