"""Potentials on a field's grid, as (..., rows, columns). They can be added to each other.

A `centre` is x + iy. An `aspect` squeezes a shape along the direction `angle` and stretches it
across, so that its two axes have that ratio and its area is kept.
"""

import torch
from torch import Tensor

from bec_ray.core.errors import InputError
from bec_ray.gpe.field import Field, Value, as_tensor

Place = complex | Value


def harmonic(
    grid: Field,
    frequency: Value = 1.0,
    *,
    aspect: Value = 1.0,
    angle: Value = 0.0,
    centre: Place = 0.0,
) -> Tensor:
    """ω² r²/2. The frequencies of an elliptical trap are ω √aspect and ω/√aspect."""
    x, y = _coordinates(grid, aspect, angle, centre)
    return grid.each("frequency", frequency) ** 2 * (x**2 + y**2) / 2


def box(
    grid: Field,
    radius: Value,
    *,
    height: Value,
    wall: Value,
    square: bool = False,
    aspect: Value = 1.0,
    angle: Value = 0.0,
    centre: Place = 0.0,
) -> Tensor:
    """A flat floor within a wall, height (1 + tanh((r − radius)/wall))/2.

    The floor is a disk or an ellipse, or with `square` a square or rectangle of side 2 radius.
    """
    x, y = _coordinates(grid, aspect, angle, centre)
    r = torch.maximum(x.abs(), y.abs()) if square else torch.hypot(x, y)
    beyond = (r - grid.each("radius", radius, above=0)) / grid.each("wall", wall, above=0)
    return grid.each("height", height) * (2 * beyond).sigmoid()


def ring(
    grid: Field, inner: Value, outer: Value, *, height: Value, wall: Value, centre: Place = 0.0
) -> Tensor:
    """A flat floor between two radii, with the walls of a `box`."""
    if (grid.each("inner", inner, above=0) >= grid.each("outer", outer)).any():
        raise InputError("A ring's inner radius must be below its outer one.")
    hole, rim = (box(grid, r, height=height, wall=wall, centre=centre) for r in (inner, outer))
    return rim + grid.each("height", height) - hole


def obstacle(
    grid: Field,
    waist: Value,
    *,
    height: Value,
    aspect: Value = 1.0,
    angle: Value = 0.0,
    centre: Place = 0.0,
) -> Tensor:
    """A laser beam, height exp(−2r²/waist²)."""
    x, y = _coordinates(grid, aspect, angle, centre)
    exponent = -2 * (x**2 + y**2) / grid.each("waist", waist, above=0) ** 2
    return grid.each("height", height) * exponent.clamp(min=-60).exp()  # denormals are slow


def _coordinates(grid: Field, aspect: Value, angle: Value, centre: Place) -> tuple[Tensor, Tensor]:
    place = as_tensor(centre).to(grid.psi)
    x = grid.x - grid.each("centre", place.real)
    y = grid.y[:, None] - grid.each("centre", place.imag)
    turn, squeeze = grid.each("angle", angle), grid.each("aspect", aspect, above=0).sqrt()
    return (x * turn.cos() + y * turn.sin()) * squeeze, (y * turn.cos() - x * turn.sin()) / squeeze
