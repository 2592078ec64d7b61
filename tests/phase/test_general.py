"""The wave fit without a round trap, a sharp cutoff or a linear lens."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import bec_ray
from bec_ray import gpe, pgpe
from bec_ray.core.units import oscillator_length_um
from bec_ray.core.vortices import find_vortices, phase_gradient
from bec_ray.imaging.camera import Camera
from bec_ray.pgpe.basis import hermite_functions, pixel_axes
from bec_ray.pgpe.config import lab_coupling
from bec_ray.phase.observation import Observation, UnexplainedError
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.wave.fit import WaveFit
from bec_ray.phase.wave.general import kinship
from bec_ray.phase.wave.mosaic import Mosaic
from bec_ray.phase.wave.picture import Picture, turn
from bec_ray.phase.wave.spectrum import survey_modes
from bec_ray.scenes.cold import ColdScene
from bec_ray.scenes.cold_states import moving_state
from bec_ray.scenes.scores import count_vortices, fidelity

PIXEL, SHAPE = 0.125, (150, 161)


def noisy(density, share):
    usual = np.average(density, weights=density)
    return np.random.default_rng(0).normal(density + usual, share * usual)


def check(result, psi, least, inside=1):
    assert (result.verdict, result.method) == ("estimated", "wave")
    assert fidelity(result.psi * inside, psi * inside) > least
    counts = count_vortices(result.vortices, find_vortices(psi))
    assert counts.matched > 20 and counts.colouring > 0.93
    charge, confidence = (result.vortices[name].to_numpy() for name in ("charge", "confidence"))
    assert ((charge != 0) == (confidence >= 0.8)).all()


def test_an_oval_cloud_at_an_angle_gives_its_field_flow_and_centre(thermal_modes):
    x, y = pixel_axes(SHAPE, PIXEL, (77.3, 72.6))
    places = ((x + 1j * y[:, None]) * np.exp(-0.6j)).ravel()
    across, down = (hermite_functions(19, at) for at in (places.real / 1.2, places.imag * 1.2))
    psi = ((thermal_modes[3] @ down) * across).sum(axis=0).reshape(SHAPE)
    image = noisy(abs(psi) ** 2, 0.01)
    image[40:42, 70:73] = np.nan
    result = bec_ray.reconstruct(image, pixel_x0=PIXEL, method="wave")
    check(result, psi, 0.95)
    assert result.centre == pytest.approx((77.3, 72.6), abs=1.5)
    assert result.details["total"] == pytest.approx(1, abs=0.03)
    true = phase_gradient(result.psi, np.array(np.gradient(result.psi, PIXEL)[::-1]))
    error, size = (np.linalg.norm(abs(psi) ** 2 * v) for v in (result.phase_gradient - true, true))
    assert error < 0.15 * size


def test_a_gas_without_a_sharp_cutoff_is_estimated_and_never_certified(thermal_modes):
    shell = np.add.outer(*[np.arange(32)] * 2)
    top = pgpe.top_occupation(thermal_modes, atoms=1)
    tail = (
        np.random.default_rng(0).normal(size=(32, 64)).view(complex) * (shell > 18) * (shell < 32)
    )
    modes = np.pad(thermal_modes[3], (0, 13)) + tail * np.sqrt(top / 2 * np.exp((18 - shell) / 1.5))
    psi = pgpe.render(modes, SHAPE, PIXEL)
    check(bec_ray.reconstruct(noisy(abs(psi) ** 2, 0.005), pixel_x0=PIXEL), psi, 0.85)


def test_a_gas_in_a_box_needs_no_trap_frequency():
    torch.manual_seed(0)
    grid = gpe.grid(32, 0.375)
    walls = gpe.box(grid, 4.0, height=200, wall=0.3)
    bath = {"coupling": 980.0, "mu": 17.0, "damping": 0.1, "temperature": 0.016}
    coarse = gpe.evolve(grid, walls, 5.0, **bath).psi.numpy()
    psi = np.fft.ifft2(np.fft.ifftshift(np.pad(np.fft.fftshift(np.fft.fft2(coarse)), 48)))
    result = bec_ray.reconstruct(noisy(abs(psi) ** 2, 0.01), pixel_um=0.2, tof_ms=0, binned=False)
    inside = np.hypot(*np.indices(psi.shape) - 62) < 38
    check(result, psi, 0.6, inside)
    assert result.details["modes"] == "square"


def test_the_optical_density_behind_a_lens_is_fitted(thermal_modes):
    psi = pgpe.render(thermal_modes[3], SHAPE, PIXEL)
    depth = 1.5 / np.average(abs(psi) ** 2, weights=abs(psi) ** 2)
    image = -np.log(gaussian_filter(np.exp(-depth * abs(psi) ** 2), 0.125 / PIXEL))
    result = bec_ray.reconstruct(7 * noisy(image, 0.005), pixel_x0=PIXEL, psf_x0=0.125)
    check(result, psi, 0.95)
    assert result.details["total"] == pytest.approx(7 * depth, rel=0.03)


def test_a_flight_gives_the_true_sign(thermal_modes):
    time, x0_um = 2 * np.pi, oscillator_length_um(100)
    psi, growth = pgpe.render(thermal_modes[3], (160, 160), PIXEL), np.hypot(1, time)
    lab = {"pixel_um": PIXEL * growth * x0_um, "tof_ms": 10, "trap_hz": 100, "binned": False}
    for truth in (psi, psi.conj()):
        start = gpe.Field(torch.tensor(truth), PIXEL)
        flown = gpe.fly(start, time, coupling=200.0, axial=20.0, growth=growth).psi.numpy()
        image, atoms = noisy(abs(flown) ** 2, 0.01), 200 / lab_coupling(atoms=1, axial_hz=2000)
        result = bec_ray.reconstruct(image, **lab, axial_hz=2000, atoms=atoms)
        assert result.method == "wave" and result.absolute
        assert result.psi_trap is None
        x = PIXEL * (np.arange(160) - 79.5)
        unchirped = result.psi * np.exp(-0.5j * time * (x**2 + x[:, None] ** 2))
        # An error in the trap's centre tilts the phase, so each overlap is at the best tilt.
        right, wrong = (
            abs(np.fft.fft2(unchirped * each.conj())).max() for each in (flown, flown.conj())
        )
        assert right > 2 * wrong
    unweighed = bec_ray.reconstruct(image, **lab)
    assert unweighed.psi_trap is None and not unweighed.absolute and "`atoms`" in unweighed.reason


def test_two_layers_of_gas_get_no_vortices(thermal_modes):
    layers = abs(pgpe.render(thermal_modes[[0, 3]], SHAPE, PIXEL)) ** 2
    result = bec_ray.reconstruct(noisy(layers[0] + 2 * layers[1][::-1], 0.01), pixel_x0=PIXEL)
    assert (result.verdict, len(result.vortices)) == ("undetermined", 0)


def test_no_charge_is_guessed_behind_a_lens_that_hides_the_ripples(thermal_modes):
    density = gaussian_filter(abs(pgpe.render(thermal_modes[3], SHAPE, PIXEL)) ** 2, 0.24 / PIXEL)
    answer = WaveFit(Observation(noisy(density, 0.005), Camera(PIXEL, 0.24))).general
    unsettled = replace(answer, fit=replace(answer.fit, agreement=0.8))
    with pytest.raises(UnexplainedError, match="finest ripples"):
        unsettled.describe(Reconstruction.undetermined(density, "", "wave", PIXEL))


def test_a_gas_on_a_grid_that_fills_the_frame_gets_plane_waves():
    torch.manual_seed(0)
    grid = gpe.grid(64, 0.375)
    bath = {"coupling": 980.0, "mu": 17.0, "damping": 0.1, "temperature": 0.016}
    coarse = gpe.evolve(gpe.Field(0 * grid.psi, grid.step), gpe.harmonic(grid), 8.0, **bath).psi
    psi = np.fft.ifft2(np.fft.ifftshift(np.pad(np.fft.fftshift(np.fft.fft2(coarse.numpy())), 96)))
    # An oval outline turns the oscillator's frame, whose empty margin flatters it.
    oval = np.exp(-(((np.indices(psi.shape) - 128).sum(axis=0) / 400) ** 2))
    seen = Observation(noisy(abs(psi) ** 2 * oval, 0.02), Camera(24 / 256))
    assert survey_modes(Picture.of(seen, seen.scaled[0]), harmonic=True)[1].kind == "square"


def test_a_mosaic_removes_walls_that_lie_at_different_places(thermal_modes):
    psi = pgpe.render(thermal_modes[3], (72, 72), 0.2)
    mosaic = Mosaic(abs(psi) ** 2)
    for wall in (26, 46):
        beyond = np.arange(72) - wall + np.zeros((72, 1))
        mosaic.add(np.where(beyond > 0, psi.conj(), psi), 20.0 * (abs(beyond) < 2))
    assert fidelity(mosaic.field(), psi) > 0.99
    assert kinship(psi, psi.conj())[20:50, 20:50].mean() < -0.5


def test_a_turn_is_exact_and_reversible():
    x, y = pixel_axes((90, 96), 0.2)
    places = x + 1j * y[:, None]
    blob = np.exp(-(abs(places - 2) ** 2))
    assert turn(blob, 0.7) == pytest.approx(
        np.exp(-(abs(places * np.exp(0.7j) - 2) ** 2)), abs=1e-9
    )
    assert turn(turn(blob, 0.7), -0.7) == pytest.approx(blob, abs=1e-9)


@pytest.mark.parametrize("noise", [0, 0.05, 0.3])
def test_a_cold_cloud_is_not_speckled(noise):
    scene = ColdScene(moving_state(np.random.default_rng(1), 8, damping=0.03), Camera(PIXEL), noise)
    seen = Observation(scene.image, scene.camera)
    assert not Picture.of(seen, seen.scaled[0]).speckled
