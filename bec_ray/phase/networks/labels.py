"""What the networks learn to predict. None of it changes when ψ is conjugated."""

import numpy as np
import torch
from torch import Tensor

# Pixels around a window that its inputs and labels draw on.
MARGIN = 10
# (a, b, dy, dx): the sign of step a at a pixel, times that of step b at the pixel moved by dy, dx.
_ALONG = ((0, 1), (1, 0), (0, 3), (3, 0), (2, 2), (2, -2), (0, 6), (6, 0))
_ACROSS = ((0, 0), (-1, 1), (-2, -1), (-2, 2), (1, -1), (1, 2))
PRODUCTS = (*((a, a, *move) for a in (0, 1) for move in _ALONG), *((0, 1, *m) for m in _ACROSS))
_SMALLEST_STEP = 1e-3  # radians; keeps the logarithm finite


def inner[Array: (np.ndarray, Tensor)](array: Array, dy: int = 0, dx: int = 0) -> Array:
    """The window without its margin, moved by whole pixels."""
    rows, columns = array.shape[-2:]
    return array[..., MARGIN + dy : rows - MARGIN + dy, MARGIN + dx : columns - MARGIN + dx]


def phase_steps(psi: Tensor) -> Tensor:
    """The steps (..., 2, rows, columns) of fields (..., rows, columns). The last wrap round."""
    phase = psi.angle()
    steps = torch.stack([phase.roll(-1, -1) - phase, phase.roll(-1, -2) - phase], dim=-3)
    return steps - 2 * torch.pi * (steps / (2 * torch.pi)).round()


def circulation[Array: (np.ndarray, Tensor)](steps: Array) -> Array:
    """Eq. 2 over 2π, around each 2 × 2 pixels: (..., rows − 1, columns − 1), by first corner."""
    along_x, along_y = steps[..., 0, :, :], steps[..., 1, :, :]
    loop = along_x[..., :-1, :-1] + along_y[..., :-1, 1:]
    return (loop - along_x[..., 1:, :-1] - along_y[..., :-1, :-1]) / (2 * np.pi)


def make_labels(psi: Tensor) -> dict[str, Tensor]:
    """Maps of shape (batch, channels, size, size), from fields with a margin around that size.

    magnitude, log_magnitude: |step| and its logarithm, along x and along y.
    border: 1 where a step's sign differs from that in the next column or the next row.
    vortex: 1 at the first corner of each 2 × 2 pixels around which the phase winds.
    product: 1 where the two signs of each of `PRODUCTS` agree.
    """
    steps = phase_steps(psi)
    positive, size = steps > 0, steps.abs()
    border = (inner(positive) != inner(positive, 0, 1)) | (inner(positive) != inner(positive, 1, 0))
    agree = [inner(positive[:, a]) == inner(positive[:, b], dy, dx) for a, b, dy, dx in PRODUCTS]
    winding = circulation(steps)[:, None, MARGIN : 1 - MARGIN, MARGIN : 1 - MARGIN]
    return {
        "magnitude": inner(size),
        "log_magnitude": inner(size).clamp(min=_SMALLEST_STEP).log(),
        "border": border.float(),
        "vortex": (winding.abs() > 0.5).float(),
        "product": torch.stack(agree, dim=1).float(),
    }
