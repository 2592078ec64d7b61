"""Motion, cooling and flight against closed forms."""

import math

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from bec_ray import InputError, gpe

STEP = 0.25
X = (torch.arange(64).double() - 31.5) * STEP
Z = X + 1j * X[4:-4, None]
R2 = Z.abs() ** 2
GAUSSIAN = gpe.Field((-R2 / 2).exp(), STEP)
UNIFORM = gpe.Field(torch.ones(16, 16).double(), 0.5)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def centre(field):
    return (field.density * Z).sum((-2, -1)) / field.density.sum((-2, -1))


def test_a_displaced_cloud_swings_at_the_traps_frequency_in_any_frame():
    start = gpe.Field((-((Z - 1).abs() ** 2) / 2).exp(), STEP)
    omega, time = torch.tensor([0.0, 0.5]), torch.tensor([1.0, 0.7])
    later = gpe.evolve(start, R2 / 2, time, coupling=5, omega=omega)
    assert np.allclose(centre(later), time.cos() * (-1j * omega * time).exp(), atol=1e-3)
    assert np.allclose(later.atoms, math.pi)


def test_a_moving_trap_drags_the_cloud():
    later = gpe.evolve(GAUSSIAN, lambda t: (Z - t).abs() ** 2 / 2, 1.5)
    assert centre(later) == pytest.approx(1.5 - math.sin(1.5), abs=1e-3)


def test_damping_and_cooling_fill_a_uniform_gas_logistically():
    damped = gpe.evolve(UNIFORM, 0.0, 5.0, mu=2, damping=torch.tensor([0.0, 0.1]))
    assert np.allclose(damped.density[:, 0, 0], [1, 2 / (1 + math.exp(-2))])
    assert np.allclose(gpe.cool(UNIFORM, 0.0, 0.5, mu=2).density, 2 / (1 + math.exp(-2)))


def test_noise_gives_each_mode_the_temperature():
    empty = gpe.Field(torch.zeros(64, 16, 16), 0.5)
    warm = gpe.evolve(empty, 1.0, 6.0, coupling=0, damping=0.3, temperature=2.0, dt=0.02)
    k_x, k_y = warm.wave_numbers
    atoms = torch.fft.fft2(warm.psi, norm="ortho").abs() ** 2 * 0.5**2
    assert (atoms * (1 + (k_x**2 + k_y**2) / 2)).mean() == pytest.approx(2.0, rel=0.03)


def test_imprinted_vortices_have_their_phase_and_core_and_can_be_held():
    flat = gpe.Field(torch.ones_like(Z), STEP)
    field = gpe.imprint(flat, [[1 + 1j, 0], [0, 2j]], [[1, 0], [0, -2]], healing=0.5)
    one, two = (z / (z.abs() ** 2 + 0.25).sqrt() for z in (Z - 1 - 1j, Z - 2j))
    assert torch.allclose(field.psi, torch.stack([one, two.conj() ** 2]))
    held = gpe.cool(field, R2 / 2, 0.5, mu=8, hold_phase=True)
    assert torch.allclose(held.psi.sgn(), field.psi.sgn())


def test_phonons_have_the_thermal_structure_factor():
    gas = gpe.Field(torch.full((200, 32, 32), 100.0), 0.5)
    warm = gpe.add_phonons(gas, temperature=2.0, coupling=1e-4)
    k = gas.wave_numbers[0][1:6]
    energy = k * (1 + k**2 / 4).sqrt()
    factor = (torch.fft.fft2(warm.density, norm="ortho").abs() ** 2).mean(0)[0, 1:6] * 0.25 / 1e4
    assert np.allclose(factor, k**2 / energy / (energy / 2).expm1(), rtol=0.2)
    assert torch.allclose(gpe.add_phonons(gas, temperature=0).psi, gas.psi)


@pytest.mark.parametrize("room", [{}, {"padding": 8}, {"growth": 1.2}])
def test_a_gaussian_spreads_freely(room):
    flown = gpe.fly(GAUSSIAN, 0.8, coupling=0, axial=1, **room)
    r2, growth = flown.x**2 + flown.y[:, None] ** 2, room.get("growth", 1)
    left_out = (1j * (1 - growth**-2) / 0.8 * r2 / 2).exp()
    exact = (-r2 / 2 / (1 + 0.8j)).exp() / (1 + 0.8j)
    assert torch.allclose(flown.psi * left_out, exact, atol=1e-5)


@pytest.mark.parametrize("slow", [False, True])
def test_the_coupling_fades_with_the_thickness(slow):
    def rates(_, state):
        return state[1], 9 / state[0] ** (2 if slow else 3), 1 / state[0]

    exposure = solve_ivp(rates, (0, 2), [1, 0, 0], rtol=1e-9, atol=1e-9).y[:, -1]
    time = torch.tensor([0.0, 2.0], dtype=torch.float64, requires_grad=True)
    turn = gpe.fly(UNIFORM, time, coupling=1.5, axial=3, slow=slow).psi[:, 0, 0].angle()
    assert np.allclose(turn.detach(), [0, -1.5 * exposure[2]])
    turn.sum().backward()
    assert np.allclose(time.grad, [-1.5, -1.5 / exposure[0]])


@pytest.mark.parametrize("growth", [1, 1.5])
def test_flight_without_fading_is_motion_without_a_trap(growth):
    flown = gpe.fly(GAUSSIAN, 0.6, coupling=5, axial=0, growth=growth)
    width = (flown.density * R2).sum() * growth**2 / flown.density.sum()
    assert width == pytest.approx(1 + (1 + 5 / 2) * 0.6**2, rel=1e-3)  # the virial law in 2D


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gpe.Field(np.ones(4), 1), "rows, columns"),
        (lambda: gpe.Field(np.ones((4, 4)), 0), "step must be above 0"),
        (lambda: gpe.evolve(UNIFORM, 0, 1, damping=-1), "damping must be at least 0"),
        (lambda: gpe.evolve(gpe.Field(np.ones((3, 4, 4)), 1), 0, [1, 2]), "one for each field"),
        (lambda: gpe.imprint(UNIFORM, [0, 1j], [1]), "needs one charge"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize("shape", [(32, 48), (45, 50), (2, 128)])
@pytest.mark.parametrize(("dtype", "error"), [(torch.complex64, 2e-5), (torch.complex128, 1e-12)])
def test_the_compiled_steps_are_torchs(shape, dtype, error):
    field, trap = gpe.Field(torch.randn(2, *shape, dtype=dtype), 0.5), 50 * torch.rand(shape)
    for order in (2, 4):
        options = {"coupling": [1, -0.3], "mu": 2, "dt": 0.02, "order": order}
        fast, plain = (
            gpe.evolve(field, v, [0.15, -0.1], **options) for v in (trap, lambda _: trap)
        )
        assert (fast.psi - plain.psi).norm() < error * plain.psi.norm()


@pytest.mark.parametrize("order", [2, 4])
def test_a_moving_soliton_converges_at_the_stated_order(order):
    x = (torch.arange(256).double() - 127.5) * 0.2

    def soliton(t):
        return ((1j * x).exp() / (x - t).cosh()).expand(2, -1)

    start = gpe.Field(soliton(0), 0.2)
    coarse, fine = (
        (gpe.evolve(start, 0, 1, coupling=-1, dt=dt, order=order).psi - soliton(1)).norm()
        for dt in (0.1, 0.05)
    )
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.3)


@pytest.mark.parametrize("potential", [0.0, lambda _: 0.0])
def test_rounding_loses_no_atoms(potential):
    field = gpe.Field(torch.randn(16, 16, dtype=torch.complex64), 1.0)
    assert np.isclose(gpe.evolve(field, potential, 100, dt=0.05).atoms, field.atoms, rtol=1e-5)


def test_motion_is_differentiable():
    mu = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    gpe.evolve(UNIFORM, 0.0, 2.0, mu=mu).psi[0, 0].angle().backward()
    assert mu.grad == pytest.approx(2.0)


def test_a_finer_grid_has_the_same_field():
    fine = GAUSSIAN.refined(3)
    assert np.allclose(fine.psi, (-(fine.x**2 + fine.y[:, None] ** 2) / 2).exp(), atol=1e-9)
