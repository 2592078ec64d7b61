"""The networks' input channels, each of order 1.

A window is a dict of tensors: "density" (batch, size + 2 MARGIN, the same) with no background,
"potential" of the same shape, and, each (batch,), the cloud's "background" and "radius" and the
density's root mean square "error".
"""

from functools import lru_cache, reduce

import numpy as np
import torch
from torch import Tensor

from bec_ray.phase.networks.interpolation import BAND, fit_taps
from bec_ray.phase.networks.labels import MARGIN, inner

_FLOOR = 1e-4  # of ρ₀; keeps logarithms and ratios finite at a core
_DEPTHS = (1.5, 3.0, 4.5)  # pixels along the imaginary axis
_SUBPIXELS = 8  # along each axis, in the search for a cell's least density
PHYSICAL_INPUTS = 11 + 6 * len(_DEPTHS)


def paper_inputs(
    density: Tensor, potential: Tensor, floor: Tensor | float = _FLOOR
) -> list[Tensor]:
    """The density, its logarithm and the potential."""
    density = inner(density).clamp(min=0)
    return [density - 1, (density + floor).log() / 2 + 0.5, inner(potential) / 10 - 1]


def physical_inputs(window: dict[str, Tensor]) -> Tensor:
    """The paper's three inputs, and what a small network would be slow to work out from them.

    With A = √ρ, the ratio ∂ᵢ∂ⱼA / A approaches ∂ᵢφ ∂ⱼφ wherever the density dips. And along a
    line, ∂ₓφ = Σ ±η / ((x − ξ)² + η²) over the zeros ξ ± iη of the density's analytic
    continuation, so the modulus and phase of ρ(x + iη, y) and ρ(x, y + iη) show the features
    whose signs are to be compared. Last, the least density between each 2 × 2 pixels tells a core
    from a deep dip.
    """
    density = window["density"]
    filters, shifts = _filters(density.shape[-1], density.device)
    along_x = density[:, None, MARGIN:-MARGIN] @ filters.mT
    along_y = filters @ density[:, None, :, MARGIN:-MARGIN]
    mixed = filters[0] @ density @ filters[0].mT
    error = window["error"][:, None, None]
    floor = _FLOOR + error / 2
    floored = inner(density).clamp(min=0) + floor
    slope_x, slope_y = along_x[:, 0] / (2 * floored), along_y[:, 0] / (2 * floored)
    ratios = [
        4 * slope_x,
        4 * slope_y,
        12 * (along_x[:, 1] / (2 * floored) - slope_x**2),
        12 * (along_y[:, 1] / (2 * floored) - slope_y**2),
        16 * (mixed / (2 * floored) - slope_x * slope_y),
    ]
    size = (window["radius"][:, None, None] - 4.8).expand_as(floored)
    doubt = ((floor / _FLOOR).log() / 3).expand_as(floored)
    least = (_least(density, shifts).clamp(min=0) + floor / 10).log() / 2 + 1
    plain = [*paper_inputs(density, window["potential"], floor), size, doubt, least]
    plain += [ratio.sign() * ratio.abs().log1p() for ratio in ratios]
    real, imaginary = (torch.cat([along_x[:, i::2], along_y[:, i::2]], dim=1) for i in (2, 3))
    modulus = (real**2 + imaginary**2 + floor[:, None] ** 2).sqrt()
    growth = (modulus / floored[:, None]).log() / 2 - 0.5
    return torch.cat([torch.stack(plain, dim=1), growth, real / modulus, imaginary / modulus], 1)


def _least(density: Tensor, shifts: Tensor) -> Tensor:
    """The least density on a finer grid within each cell."""
    rows = (shifts @ density[:, None]).flatten(1, 2)
    least = reduce(torch.minimum, (rows @ shift.mT for shift in shifts))
    return least.unflatten(1, (len(shifts), -1)).amin(1)


@lru_cache(maxsize=8)
def _filters(length: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Banded matrices (filters, length − 2 MARGIN, length), fitted to responses in the band.

    The first set gives ρ′ and ρ″, then the real and imaginary part of ρ at each depth. The second
    shifts ρ by parts of a pixel. As matrices they keep full float32 on a GPU, where a convolution
    would round to fewer bits.
    """
    k = BAND
    responses = [1j * k, -(k**2)]
    for depth in _DEPTHS:
        responses += [np.cosh(k * depth), 1j * np.sinh(k * depth)]
    responses += [np.exp(1j * k * (i + 0.5) / _SUBPIXELS) for i in range(_SUBPIXELS)]
    taps = fit_taps(responses, np.arange(-MARGIN, MARGIN + 1), 1e-8)
    bands = np.array([np.eye(length - 2 * MARGIN, length, i) for i in range(2 * MARGIN + 1)])
    matrices = torch.tensor(np.tensordot(taps, bands, 1), dtype=torch.float32, device=device)
    return matrices[:-_SUBPIXELS], matrices[-_SUBPIXELS:]
