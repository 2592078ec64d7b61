"""RK4 steps for a whole batch of trajectories on a torch device."""

import numpy as np
import torch

from bec_ray.core.errors import InputError
from bec_ray.pgpe.basis import mode_energies, mode_mask
from bec_ray.pgpe.hamiltonian import quartic_basis


class TorchSteps:
    """The counterpart of `Hamiltonian.advance`, as four large real matrix products per term."""

    def __init__(self, c_nl: float, e_cut: int, dtype: np.dtype, device: str) -> None:
        if device.startswith("cuda") and not torch.cuda.is_available():
            raise InputError(f"device is {device!r}, but torch finds no CUDA device. Use 'cpu'.")
        real = torch.float32 if dtype == np.complex64 else torch.float64
        self._basis = torch.tensor(quartic_basis(e_cut - 1), dtype=real, device=device)
        # Amplitudes are laid out as (n_x, batch, real or imaginary, n_y).
        self._mask = self._tensor(mode_mask(e_cut)[:, None, None])
        self._energies = self._tensor(mode_energies(e_cut)[:, None, None])
        self._turn = self._tensor(np.array([[1], [-1]]))  # with a flip, multiplies by −i
        self._c_nl = c_nl

    def advance(self, modes: np.ndarray, shifts: np.ndarray, step: float, steps: int) -> np.ndarray:
        c = self._tensor(np.stack([modes.real, modes.imag], 2).swapaxes(0, 1))
        linear = step * self._mask * (self._energies - self._tensor(shifts[:, None, None]))
        coupling = step * self._c_nl * self._mask

        def slope(c: torch.Tensor) -> torch.Tensor:
            psi = torch.tensordot(self._basis.T, c @ self._basis, 1)
            cubic = torch.tensordot(self._basis, psi * psi.square().sum(2, keepdim=True), 1)
            return (linear * c + coupling * (cubic @ self._basis.T)).flip(2) * self._turn

        for _ in range(steps):
            k1 = slope(c)
            k2 = slope(c + k1 / 2)
            k3 = slope(c + k2 / 2)
            c = c + (k1 + 2 * (k2 + k3) + slope(c + k3)) / 6
        return torch.complex(c[:, :, 0], c[:, :, 1]).swapaxes(0, 1).cpu().numpy()

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return self._basis.new_tensor(np.ascontiguousarray(values))
