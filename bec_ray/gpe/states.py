"""States to start from: those of least energy, and vortices and thermal sound to put into them."""

import math
from functools import partial

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, fft

from bec_ray.core.errors import InputError, check_integer
from bec_ray.gpe.field import Field, Value, as_tensor, is_zero, phasor, squared
from bec_ray.gpe.observables import chemical_potential, energy, kinetic

_MARGIN = 1.6  # from a lattice to the cloud's edge, in 1/√Ω
_TINY = 1e-20


def thomas_fermi(
    grid: Field,
    potential: Value,
    *,
    mu: Value | None = None,
    atoms: Value | None = None,
    coupling: Value = 1.0,
    omega: Value = 0.0,
) -> Field:
    """The density (μ − V + Ω²r²/2)/g, where it is positive, with no phase. Give μ or `atoms`."""
    level, g = _level(grid, mu, atoms), grid.each("coupling", coupling, above=0)
    spin = grid.each("omega", omega) ** 2 * (grid.x**2 + grid.y[:, None] ** 2) / 2
    trap = grid.potential(potential) - spin
    if atoms is not None:
        # Filling the lowest j points alone gives too high a μ, unless j is the right number.
        floors = trap.flatten(-2).sort().values.double()[..., None, :]
        points = torch.arange(1, floors.shape[-1] + 1, device=floors.device)
        filled = (g * level / grid.step**2 + floors.cumsum(-1)) / points
        level = grid.real(filled.amin(-1, keepdim=True))
    return Field(((level - trap).clamp(min=0) / g).sqrt(), grid.step)


def ground_state(
    grid: Field,
    potential: Value,
    *,
    mu: Value | None = None,
    atoms: Value | None = None,
    coupling: Value = 1.0,
    omega: Value = 0.0,
) -> Field:
    """The state of least energy in the frame that rotates at Ω = `omega`. Give μ or `atoms`.

    A rotating gas has many local minima. This one starts from a triangular lattice, whose number
    of vortices is changed for as long as that lowers the energy.
    """
    g, level = grid.each("coupling", coupling, at_least=0), _level(grid, mu, atoms)
    # An ideal gas has no Thomas–Fermi limit, so it starts as a weakly repelling one.
    repulsion = (g if atoms is None else torch.maximum(g, 10 / level))[..., 0, 0]
    start = thomas_fermi(grid, potential, mu=mu, atoms=atoms, coupling=repulsion, omega=omega)
    if not (start.atoms.isfinite() & (start.atoms > 0)).all():
        raise InputError("No gas has this mu. It must be above the potential's floor, with g > 0.")

    settle = partial(relax, potential=potential, mu=mu, atoms=atoms, coupling=coupling, omega=omega)
    if is_zero(omega):
        return settle(start)
    rim = start.density.clone()
    rim[..., 1:-1, 1:-1] = 0
    if (rim * grid.each("omega", omega)).any():
        raise InputError("The rotating cloud reaches the grid's edge. Widen it, or lower omega.")
    sites, counts = _lattice(start, omega)
    best, least = start.psi, torch.full_like(start.atoms, math.inf)
    tried: set[tuple[int, ...]] = set()
    strides = np.maximum(np.sqrt(counts) // 2, 1).astype(int)
    while fresh := {tuple((counts + i * strides).clip(0)) for i in (-1, 0, 1)} - tried:
        tried |= fresh
        for trial in map(np.array, sorted(fresh)):
            field = settle(_seeded(start, sites, trial, omega), iterations=200)
            cost = energy(field, potential, coupling=coupling, omega=omega)
            cost = cost if mu is None else (cost - grid.real(mu)) * field.atoms
            lower = cost + 1e-6 * cost.abs() < least
            best, least = field.psi.where(lower[..., None, None], best), cost.where(lower, least)
            counts = np.where(lower.flatten().cpu().numpy(), trial, counts)
    return settle(Field(best, grid.step))


def relax(
    field: Field,
    potential: Value,
    *,
    mu: Value | None = None,
    atoms: Value | None = None,
    coupling: Value = 1.0,
    omega: Value = 0.0,
    iterations: int = 2000,
) -> Field:
    """The nearest minimum of E − ΩL_z − μN, or of E − ΩL_z with N = `atoms`. Give one of the two.

    Preconditioned conjugate gradients run until the residual (H − μ)ψ is near the precision's
    limit, or for `iterations`.
    """
    level, g = _level(field, mu, atoms), field.each("coupling", coupling)
    trap, move, fixed = field.potential(potential), kinetic(field, omega), mu is None
    if not (field.atoms > 0).all():
        raise InputError("relax needs a field with atoms. Start from thomas_fermi.")
    norm = level / field.step**2
    psi = field.psi * (norm / _dot(field.psi, field.psi)).sqrt() if fixed else field.psi
    if fixed:
        scaled = Field(psi, field.step)
        level = chemical_potential(scaled, trap, coupling=coupling, omega=omega)[..., None, None]
    # Energies are counted from μ, which keeps them small where the gas is.
    trap, (k_x, k_y) = trap - level, field.wave_numbers
    scale = (-trap.amin((-2, -1), keepdim=True)).clamp(min=float(k_x[1]) ** 2)
    damp_k = (1 / (scale + (k_x**2 + k_y**2) / 2)).to(psi)
    damp_x = (scale + trap.clamp(min=0)).rsqrt().to(psi)
    tolerance = 1e-11 if psi.dtype == torch.complex64 else 1e-18
    h_psi = move(psi) + trap * psi
    direction = before = torch.zeros_like(psi)
    size_before = field.real(math.inf)
    for _ in range(check_integer("iterations", iterations)):
        density = squared(psi)
        gradient = h_psi + g * density * psi
        shift = _dot(psi, gradient) / norm if fixed else 0.0
        if fixed:
            gradient = gradient - shift * psi
        descent = damp_x * fft.ifft2(damp_k * fft.fft2(damp_x * gradient))
        size = _dot(gradient, descent)
        active = size > tolerance * _dot(psi, psi)
        if not active.any():
            break
        keep = ((size - _dot(before, descent)) / size_before).clamp(min=0)
        direction, before = keep * direction - descent, gradient
        size_before = torch.where(active, size, math.inf)
        if fixed:
            direction = direction - _dot(psi, direction) / norm * psi
        h_direction = move(direction) + trap * direction
        p, q = (psi.conj() * direction).real, squared(direction)
        bend = _dot(direction, direction) / norm if fixed else field.real(0.0)
        sums = [_dot(direction, gradient), _dot(direction, h_direction) - shift * bend * norm, bend]
        pairs = (density, density), (density, p), (density, q), (p, p), (p, q), (q, q)
        length = active * _line_minimum(*sums, *(g * _dot(a, b) for a, b in pairs))
        psi, h_psi = psi + length * direction, h_psi + length * h_direction
        if fixed:
            shrink = (norm / _dot(psi, psi)).sqrt()
            psi, h_psi = shrink * psi, shrink * h_psi
    return Field(psi, field.step)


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


def _level(field: Field, mu: Value | None, atoms: Value | None) -> Tensor:
    if mu is not None and atoms is None:
        return field.each("mu", mu)
    if mu is None and atoms is not None:
        return field.each("atoms", atoms, above=0)
    raise InputError("Give the size of the gas once: as mu or as atoms.")


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """Re Σ a* b over the grid, as (..., 1, 1)."""
    if a.is_complex():
        a, b = (torch.view_as_real(values).flatten(-2) for values in (a, b))
    return (a * b).sum((-2, -1), keepdim=True)


def _line_minimum(*sums: Tensor) -> Tensor:
    """The nearest s at which the energy of (ψ + s d)/√(1 + c s²) is least, for each field.

    That energy is a quartic over (1 + c s²)², so its slope vanishes at the roots of a quartic.
    The sums are of d* (H − μ)ψ, of d* (H − μ − gn) d, then c, and of g times the products of
    n = |ψ|², p = Re ψ* d and q = |d|².
    """
    stacked = torch.stack(torch.broadcast_tensors(*sums), -1)
    lengths = []
    for slope, linear, c, nn, np_, nq, pp, pq, qq in stacked.reshape(-1, len(sums)).tolist():
        square, cube = linear - c * nn + 2 * pp + nq, 2 * (c * (slope - np_) + pq)
        rising = 4 * c * linear + 2 * qq - 2 * c * square, 3 * cube - 6 * c * slope
        roots = np.roots([-c * cube, *rising, 2 * (square + c * nn), 2 * slope])
        lengths.append(
            min(roots.real[(roots.imag == 0) & (roots.real * slope < 0)], key=abs, default=0)
        )
    return stacked.new_tensor(lengths).reshape(stacked.shape[:-1])


def _lattice(cloud: Field, omega: Value) -> tuple[np.ndarray, np.ndarray]:
    """Sites (fields, sites) at Feynman's density Ω/π, the innermost first, and a likely count.

    A ring's hole counts as inside, since its vortices are the ring's circulation.
    """
    x, y, step = cloud.x.cpu().numpy(), cloud.y.cpu().numpy(), cloud.step
    rates = cloud.real(omega).abs().expand(cloud.psi.shape[:-2]).flatten().tolist()
    rows = np.arange(-(reach := int(max(len(x), len(y)) * step * max(rates) ** 0.5) + 2), reach + 1)
    # An offset and a tilt keep the descent off the saddles that a symmetry would hold it on.
    unit = (rows + rows[:, None] * np.exp(1j * np.pi / 3) + 0.1 + 0.05j).ravel() * np.exp(0.1j)
    sites, counts = [], []
    for gas, rate in zip(cloud.density.reshape(-1, len(y), len(x)) > 0, rates, strict=True):
        filled = ndimage.binary_fill_holes(gas.cpu().numpy())
        depth = ndimage.distance_transform_edt(filled) * step
        z = unit * math.sqrt(2 * math.pi / math.sqrt(3) / (rate or 1))
        z += np.average(x + 1j * y[:, None], weights=depth)
        at = (z.imag - y[0]) / step, (z.real - x[0]) / step
        sites.append(z[np.argsort(-ndimage.map_coordinates(depth, at, order=1))])
        points = max((depth * rate**0.5 > _MARGIN).sum(), filled.sum() - int(gas.sum()))
        counts.append(round(points * step**2 * rate / math.pi))
    return np.array(sites), np.array(counts)


def _seeded(cloud: Field, sites: np.ndarray, counts: np.ndarray, omega: Value) -> Field:
    """The cloud with vortices on the first `counts` of its sites, moved to their own middle."""
    places = sites[:, : max(counts.max(), 1)]
    used = np.arange(places.shape[1]) < counts[:, None]
    drift = ((places - sites[:, :1]) * used).sum(1, keepdims=True) / np.maximum(counts, 1)[:, None]
    shape = (*cloud.psi.shape[:-2], -1)
    charges = cloud.real(used.reshape(shape)) * cloud.real(omega).sign()[..., None]
    return imprint(cloud, (places - drift).reshape(shape), charges, healing=cloud.step)
