"""An experiment's gas in laboratory units: µm, ms, Hz and nK."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from bec_ray.core.errors import InputError, LimitError, check_number
from bec_ray.core.experiment import Experiment
from bec_ray.core.units import BOLTZMANN, HBAR
from bec_ray.gpe.dynamics import evolve
from bec_ray.gpe.field import Field, Value, as_tensor, grid, squared
from bec_ray.gpe.flight import exposure, fly
from bec_ray.gpe.observables import chemical_potential, energy
from bec_ray.gpe.potentials import box, harmonic, ring
from bec_ray.gpe.states import add_phonons, ground_state, imprint

MOST_POINTS = 2048  # along a side
_HZ_PER_NK = 1e-9 * BOLTZMANN / (2 * math.pi * HBAR)
_WALL = 6.0  # the height of a box, in μ


@dataclass(frozen=True, eq=False)
class Condensate:
    """A gas in its trap. The `field` is in µm, with |ψ|² in atoms per µm².

    `potential`, `mu` and `omega` are as the functions of `gpe` take them, with ħ = m = µm = 1.
    """

    experiment: Experiment
    field: Field
    potential: Tensor
    mu: float
    omega: float = 0.0

    @classmethod
    def of(
        cls,
        experiment: Experiment,
        *,
        rotation_hz: float = 0.0,
        step_um: float | None = None,
        dtype: torch.dtype = torch.complex64,
        device: torch.device | str = "cpu",
    ) -> Self:
        """The ground state, in a trap that turns at `rotation_hz`.

        By default the grid has two points to a healing length. The walls of a box or a ring are
        6 μ high, and rise within a healing length.
        """
        trap, atoms, g = experiment.trap, experiment.gas.atoms, experiment.coupling
        shapes = {"harmonic": trap.trap_hz, "box": trap.box_um, "ring": trap.ring_um}
        given = [kind for kind, size in shapes.items() if size and trap.kind in (None, kind)]
        if len(given) != 1 or atoms is None:
            raise InputError("A condensate needs atoms, and one of trap_hz, box_um and ring_um.")
        first, second = as_tensor(shapes[given[0]]).expand(2).tolist()
        omega = _rate(experiment, check_number("rotation_hz", rotation_hz))
        if given == ["harmonic"]:
            if abs(rotation_hz) >= min(first, second):
                raise InputError("rotation_hz must be below trap_hz, or the gas flies apart.")
            rates = _rate(experiment, first), _rate(experiment, second)
            soft, stiff = sorted(math.sqrt(rate**2 - omega**2) for rate in rates)
            mu = math.sqrt(soft * stiff * g * atoms / math.pi) + max(rates)
            radius = math.sqrt(2 * mu) / soft + 1 / math.sqrt(min(rates))
        else:
            area = math.pi / 4 * (first * second if given == ["box"] else second**2 - first**2)
            radius = max(first, second) / 2
            width = min(first, second) if given == ["box"] else (second - first) / 2
            mu = g * atoms / area + (math.pi / width) ** 2 + (omega * radius) ** 2
        # A rotating cloud's flow is fastest at its edge, and the grid must hold that wave too.
        healing = mu**-0.5
        step = min(healing / 2, 2 / (abs(omega) * radius + 1e-9)) if step_um is None else step_um
        side = math.ceil(2 * (1.2 * radius + 4 * healing) / check_number("step_um", step, above=0))
        if side > MOST_POINTS:
            raise LimitError(
                f"This gas needs {side} points along each side, and the limit is {MOST_POINTS}. "
                "Check atoms and the trap, or raise step_um."
            )
        empty = grid(next_fast_len(side, real=True), step, dtype=dtype, device=device)
        height, wall, mean = _WALL * mu, healing / 2, math.sqrt(first * second)
        if given == ["harmonic"]:
            potential = harmonic(empty, _rate(experiment, mean), aspect=first / second)
        elif given == ["box"]:
            potential = box(empty, mean / 2, height=height, wall=wall, aspect=second / first)
        else:
            potential = ring(empty, first / 2, second / 2, height=height, wall=wall)
        field = ground_state(empty, potential, atoms=atoms, coupling=g, omega=omega)
        mu = float(chemical_potential(field, potential, coupling=g, omega=omega))
        return cls(experiment, field, potential, mu, omega)

    @property
    def mu_hz(self) -> float:
        """The ground state's μ/h."""
        return self.mu / _rate(self.experiment, 1.0)

    @property
    def healing_um(self) -> float:
        """ξ = 1/√(g̃n), at the peak density."""
        return float(self.experiment.coupling * self.field.density.max()) ** -0.5

    def with_vortices(self, places_um: Value, charges: Value) -> Self:
        """With vortices at x + iy, each with a core of the healing length."""
        field = imprint(self.field, places_um, charges, healing=self.healing_um)
        kept = (self.field.atoms / field.atoms).sqrt()[..., None, None]
        return replace(self, field=Field(kept * field.psi, field.step))

    def with_phonons(self, temperature_nk: float) -> Self:
        heat, g = self._heat(temperature_nk), self.experiment.coupling
        return replace(self, field=add_phonons(self.field, temperature=heat, coupling=g))

    def evolved(
        self,
        hold_ms: float,
        *,
        potential_hz: Value | Callable[[float], Value] = 0.0,
        damping: float = 0.0,
        temperature_nk: float = 0.0,
    ) -> Self:
        """After a hold, in the trap's frame. `potential_hz` adds V/h, or a function of the ms."""
        unit, per_hz = self.experiment.gas.um2_per_ms, _rate(self.experiment, 1.0)

        def total(time: float) -> Tensor:
            added = potential_hz(time / unit) if callable(potential_hz) else potential_hz
            return self.potential + per_hz * self.field.potential(added)

        field = evolve(
            self.field,
            total if callable(potential_hz) else total(0),
            check_number("hold_ms", hold_ms, at_least=0) * unit,
            coupling=self.experiment.coupling,
            mu=self.mu,
            omega=self.omega,
            damping=damping,
            temperature=self._heat(temperature_nk),
        )
        return replace(self, field=field)

    def released(self) -> Field:
        """The field after the experiment's flight, on a grid that has grown with the cloud.

        The smooth phase of that growth is left out, as in `fly`.
        """
        field, g, flight = self.field, self.experiment.coupling, self.experiment.flight
        time = flight.tof_ms * self.experiment.gas.um2_per_ms
        axial = _rate(self.experiment, self.experiment.trap.axial_hz or 0)
        # Atoms gain the speed of one kick from the fading interaction, up to its whole energy.
        turn = g * exposure(field.real(time), field.real(axial), flight.slow) * field.density
        kicked = Field(field.psi * (-1j * turn).exp(), field.step)
        speed2 = 2 * torch.minimum(energy(kicked, 0, coupling=0), energy(field, 0, coupling=g))
        moment = squared(field.psi * (field.x + 1j * field.y[:, None])).sum((-2, -1))
        size2 = moment * field.step**2 / field.atoms
        growth = math.sqrt(1 + time**2 * float((speed2 / size2).max()))
        room = len(field.x) // 4
        return fly(
            field, time, coupling=g, axial=axial, slow=flight.slow, padding=room, growth=growth
        )

    def _heat(self, temperature_nk: float) -> float:
        heat = check_number("temperature_nk", temperature_nk, at_least=0)
        return _rate(self.experiment, heat * _HZ_PER_NK)


def _rate(experiment: Experiment, hz: float) -> float:
    """An angular frequency, or an energy h × `hz`, with ħ = m = µm = 1."""
    return 2e-3 * math.pi * hz / experiment.gas.um2_per_ms
