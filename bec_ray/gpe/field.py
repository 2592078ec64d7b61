"""A batch of fields with their grid."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, fft

from bec_ray.core.errors import InputError, check_integer, check_number

Value = float | Tensor | np.ndarray  # one for all fields, or with the shape of the batch
# Rounding changes the atom number by the same share at every stage, so it is put back this often.
MEND_EVERY = 32


@dataclass(frozen=True, eq=False, init=False)
class Field:
    """ψ as (..., rows, columns) = (..., y, x), on points `step` apart and centred on the origin.

    |ψ|² is atoms per unit area. All work on a field has its precision and is on its device.
    """

    psi: Tensor
    step: float

    def __init__(self, psi: Tensor | np.ndarray, step: float) -> None:
        psi = as_tensor(psi)
        if psi.ndim < 2:
            raise InputError(f"psi must be (..., rows, columns), got the shape {tuple(psi.shape)}.")
        object.__setattr__(self, "psi", psi.to(torch.promote_types(psi.dtype, torch.complex64)))
        object.__setattr__(self, "step", check_number("step", step, above=0))

    @property
    def x(self) -> Tensor:
        return self._axis(self.psi.shape[-1])

    @property
    def y(self) -> Tensor:
        return self._axis(self.psi.shape[-2])

    @property
    def density(self) -> Tensor:
        return squared(self.psi)

    @property
    def atoms(self) -> Tensor:
        """∫|ψ|², for each field."""
        return self.density.sum((-2, -1)) * self.step**2

    @property
    def wave_numbers(self) -> tuple[Tensor, Tensor]:
        """k_x as (columns,) and k_y as (rows, 1), in the order of the FFT."""
        k_x, k_y = (
            2 * math.pi * fft.fftfreq(len(axis), self.step, dtype=axis.dtype, device=axis.device)
            for axis in (self.x, self.y)
        )
        return k_x, k_y[:, None]

    def at(self, x: Value, y: Value) -> Tensor:
        """ψ's Fourier series on other axes, as (..., len(y), len(x))."""
        return interpolate(self.psi, self.step, x, y)

    def refined(self, factor: int = 2) -> Field:
        """The same field on a finer grid. With a factor 2, that resolves its density too."""
        step = self.step / check_integer("factor", factor, at_least=1)
        y, x = ((np.arange(n * factor) - (n * factor - 1) / 2) * step for n in self.psi.shape[-2:])
        return Field(self.at(x, y), step)

    def real(self, values: Value) -> Tensor:
        """Real values, in this field's precision and on its device."""
        return as_tensor(values).to(self.psi.device, self.psi.real.dtype)

    def potential(self, values: Value) -> Tensor:
        """A number, or values on this grid, as (..., rows, columns)."""
        values, shape = self.real(values), tuple(self.psi.shape)
        if values.ndim == 1 or not _fits(values, shape):
            raise InputError(
                f"The potential must be a number or fit the field {shape}, "
                f"got the shape {tuple(values.shape)}."
            )
        return values.expand(*values.shape[:-2], *shape[-2:])

    def each(self, name: str, value: Value, **bounds: float) -> Tensor:
        """A parameter as (..., 1, 1). Only a number is checked, so that no device has to wait."""
        if not isinstance(value, Tensor | np.ndarray | list | tuple):
            check_number(name, value, **bounds)
        value, batch = self.real(value), tuple(self.psi.shape[:-2])
        if not _fits(value, batch):
            raise InputError(
                f"{name} must be one number, or one for each field {batch}, "
                f"got the shape {tuple(value.shape)}."
            )
        return value[..., None, None]

    def _axis(self, length: int) -> Tensor:
        index = torch.arange(length, dtype=self.psi.real.dtype, device=self.psi.device)
        return (index - (length - 1) / 2) * self.step


def grid(
    shape: int | tuple[int, int],
    step: float,
    *,
    dtype: torch.dtype = torch.complex64,
    device: torch.device | str = "cpu",
) -> Field:
    """An empty field of (rows, columns), or a square one, to build potentials and states on."""
    sides = [check_integer("shape", side, at_least=2) for side in np.broadcast_to(shape, 2)]
    return Field(torch.zeros(sides, dtype=dtype, device=device), step)


def interpolate(values: Tensor, step: float, x: Value, y: Value) -> Tensor:
    """The Fourier series of values on a centred grid, at the points of the axes x and y."""

    def kernel(axis: Value, length: int) -> Tensor:
        """(points, length): the periodic sinc."""
        points = as_tensor(axis).to(values.device, torch.float64).reshape(-1, 1) / step
        lag = points + (length - 1) / 2 - torch.arange(length, device=values.device)
        turn = math.pi * (lag / length - (lag / length).round())
        ratio = (length * turn).sin() / (length * (turn.sin() if length % 2 else turn.tan()))
        return ratio.where(turn != 0, 1).to(values)

    return kernel(y, values.shape[-2]) @ values @ kernel(x, values.shape[-1]).T


def _fits(values: Tensor, shape: tuple[int, ...]) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(values.shape[::-1], shape[::-1], strict=False))


def as_tensor(values: object) -> Tensor:
    """Through numpy, so that Python's numbers keep double precision and any strides will do."""
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))


def squared(psi: Tensor) -> Tensor:
    return torch.addcmul(psi.real.square(), psi.imag, psi.imag)


def phasor(angle: Tensor) -> Tensor:
    """exp(i angle). On a CPU this is several times faster than `exp` or `polar`."""
    return torch.complex(angle.cos(), angle.sin())


def is_zero(value: Value) -> bool:
    return not bool(as_tensor(value).any())
