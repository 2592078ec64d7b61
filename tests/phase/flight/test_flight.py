"""The flight fit: its model against the forward model, and its answers against the truth."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import bec_ray
from bec_ray import gpe
from bec_ray.core.flows import WallFlow
from bec_ray.imaging.forward import ForwardModel
from bec_ray.phase.flight.maps import WEIGHTS, Vortices
from bec_ray.phase.flight.method import FlightFit
from bec_ray.phase.flight.model import Model, Problem, Release
from bec_ray.phase.flight.search import search
from bec_ray.phase.flight.trust import Clues, FlightCalibration
from bec_ray.phase.flow.learning.prepare import load_config, prepare_task
from bec_ray.phase.flow.weights import KIND
from bec_ray.phase.observation import Observation
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.scenes.batch import Draw, values_at
from bec_ray.scenes.cold_box import LAB, ColdBoxScene
from bec_ray.scenes.flown import trapped_gases
from bec_ray.training.config import TrainingConfig
from bec_ray.training.step import Learner
from bec_ray.training.weights import load_weights

CONFIG = Path(__file__).parents[3] / "jobs" / "configs" / "phase" / "flight.toml"
AXIS, PIXELS = 0.55 * (np.arange(80) - 39.5), 0.8 * (np.arange(50) - 24.5)
PLANE = AXIS + 1j * AXIS[:, None]
DISK = np.tanh((13 - abs(PLANE)).clip(0) / 0.8).astype(np.float32)
RING = np.tanh(np.minimum(14 - abs(PLANE), abs(PLANE) - 5).clip(0) / 0.8).astype(np.float32)
THREE = Vortices(np.array([4 + 1j, -5.2 + 3j, 1 - 6.3j]), np.array([1, -1, 1]))


def problem_of(vortices, slow=False, cloud=DISK):
    prior = np.array([(0, 0.3), (0, 0.1), (np.log(2.5), 0.1), (np.log(0.7), 0.1)])
    image, release = np.zeros((50, 50), np.float32), Release(4.0, 1.0 if slow else 4.0, slow)
    model = Model(
        image, 1 + image, (PIXELS, PIXELS), cloud, (AXIS, AXIS), WallFlow(cloud), release, 2.5,
        prior, 0.002, 0.03, image + 0.5,
    )  # fmt: skip
    return Problem(model, model.start(vortices))


def shot_of(vortices, cloud=DISK):
    """An image through the forward model, with the keywords that describe it."""
    problem = problem_of(vortices, cloud=cloud)
    lab = {"pixel_um": 0.8, "psf_um": 0.65, "tof_ms": 4.0 / 0.7307, "axial_hz": 465}
    noise = np.random.default_rng(0).normal(0, 0.02, (50, 50))
    return forward(problem) + noise, lab


def forward(problem):
    release, psi = problem.model.release, problem.fields(problem.start)[1][0]
    axes = torch.tensor(PIXELS), torch.tensor(PIXELS)
    camera = ForwardModel(0.55, 4.0, 2.5, release.axial, release.slow, blur=0.7, axes=axes)
    return camera.mean(gpe.Field(torch.tensor(psi), 0.55)).double().numpy()


def test_the_walls_flow_in_a_disk_is_that_of_the_images():
    walls, place = WallFlow(np.tanh((15.5 - abs(PLANE)).clip(0) / 0.6)), 7 + 4j
    found = walls.phase(np.array([(place - PLANE[0, 0]) / 0.55]), np.array([1]))
    error = (found + np.angle(1 - PLANE * np.conj(place) / 15**2))[abs(PLANE) < 14]
    assert error.std() < 0.1 * found[abs(PLANE) < 14].std()


@pytest.mark.parametrize("slow", [False, True])
def test_the_fits_image_is_the_forward_models(slow):
    problem = problem_of(THREE, slow)
    error = problem.image(problem.start, (PIXELS, PIXELS)) - forward(problem)
    assert np.sqrt(np.mean(error**2)) < 0.006


def test_the_adjoint_gives_every_slope():
    problem, random = problem_of(THREE), np.random.default_rng(1)
    at = random.normal(0, 0.3, len(problem.scales)).astype(np.float32)
    slope, modes = problem(at)[1], 2 * problem.start.waves.shape[1]
    for part in np.split(np.arange(len(at)), [modes, 2 * modes, 3 * modes, -4, -3, -2, -1]):
        step = np.zeros_like(at)
        step[part] = 0.1 * slope[part] / np.linalg.norm(slope[part])
        rise = (problem(at + step)[0] - problem(at - step)[0]) / 2
        assert rise == pytest.approx(slope @ step, rel=0.03, abs=0.02)


def test_a_cold_box_gives_its_absolute_charges_and_its_field():
    scene = ColdBoxScene.draw(1)
    result = bec_ray.reconstruct(scene.image, **LAB)
    counts = scene.count(scene.at_release(result.vortices))
    assert result.method == "flight" and result.absolute and counts.matched >= 11
    fidelity = scene.fidelity(result.psi_trap, *result.trap_axes_um)
    assert fidelity > 0.9 and result.details["fidelity"] == pytest.approx(fidelity, abs=0.2)
    assert np.nanstd(result.predicted - scene.image) < 0.2 * scene.image.std()


@pytest.mark.parametrize(("turns", "mirror"), [(0, 1), (1, 1), (0, -1), (3, -1)])
def test_a_mirror_reverses_the_charges_and_a_turn_does_not(turns, mirror):
    image, lab = shot_of(THREE)
    table = bec_ray.reconstruct(np.rot90(image[::mirror], turns), **lab).vortices
    expected = (THREE.places.real + 1j * mirror * THREE.places.imag) * (-1j) ** turns
    found = (
        table["x_trap_um"].to_numpy() + 1j * table["y_trap_um"].to_numpy() + PIXELS[0] * (1 + 1j)
    )
    apart = abs(expected[:, None] - found)
    assert len(found) == 3 and apart.min(axis=1).max() < 1
    assert list(table["charge"].to_numpy()[apart.argmin(axis=1)]) == list(mirror * THREE.charges)


def test_one_centred_vortex_has_no_sign_and_so_no_field():
    image, lab = shot_of(Vortices(np.array([0j]), np.array([1])))
    result = bec_ray.reconstruct(image, **lab)
    assert result.vortices["charge"].to_pylist() == [0]
    assert not result.absolute and result.psi_trap is None


@pytest.mark.parametrize("quanta", [0, 2])
def test_a_rings_current_is_counted_and_is_no_vortex(quanta):
    two = Vortices(np.array([9 + 1j, 5 + 8j]), np.array([1, -1]))
    image, lab = shot_of(two + Vortices(np.zeros(quanta, complex), np.ones(quanta, int)), RING)
    config = ReconstructionConfig(**lab)
    maps, model, *_ = FlightFit(Observation(image, config.camera(), None, config.experiment)).start
    found = search(model, maps)
    assert found.currents == [quanta] and len(found.vortices) == 2


def test_a_current_alone_has_no_sign_and_so_no_field():
    image, lab = shot_of(Vortices(np.zeros(3, complex), -np.ones(3, int)), RING)
    result = bec_ray.reconstruct(image, **lab, method="flight")
    assert result.psi_trap is None and "currents" not in result.details


def test_two_clouds_have_no_common_phase():
    two = np.tanh((8 - abs(abs(PLANE.real) - 10.5 + 1j * PLANE.imag)).clip(0) / 0.8)
    image, lab = shot_of(THREE[np.zeros(3, bool)], two.astype(np.float32))
    assert bec_ray.reconstruct(image, **lab, method="flight").psi_trap is None


def test_ignored_pixels_add_nothing_to_the_misfit():
    image, lab = shot_of(THREE)
    whole = bec_ray.reconstruct(image, **lab).details["misfit"]
    holed = np.where(image > np.quantile(image, 0.9), np.nan, image)
    result = bec_ray.reconstruct(holed, **lab, method="flight")
    assert result.details["misfit"] == pytest.approx(whole, abs=0.2)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_lattice_gets_no_wrong_sign(sign):
    steps = np.arange(-3, 4)
    places = 4.2 * (steps + np.exp(1j * np.pi / 3) * steps[:, None]).ravel()
    places = places[abs(places) < 9]
    cloud = np.sqrt((1 - abs(PLANE / 13) ** 2).clip(0)).astype(np.float32)
    image, lab = shot_of(Vortices(places, np.full(len(places), sign)), cloud)
    charges = bec_ray.reconstruct(image, **lab).vortices["charge"].to_pylist()
    assert len(charges) > 6 and -sign not in charges


def test_the_probes_fringes_are_no_phonons():
    image, lab = shot_of(THREE)
    fringes = 0.12 * np.cos(0.9 * PIXELS + 0.4 * PIXELS[:, None])
    result = bec_ray.reconstruct(image + fringes, **lab)
    assert result.absolute and len(result.vortices) == 3
    assert np.nanstd(result.predicted - image) < 0.5 * fringes.std()


@pytest.mark.parametrize("more", [0, 0.55])
def test_a_blur_that_is_not_stated_is_found(more):
    image, lab = shot_of(THREE)
    noise = np.random.default_rng(3).normal(0, 0.02, image.shape)
    del lab["psf_um"]
    result = bec_ray.reconstruct(gaussian_filter(image, more / 0.8) + noise, **lab, method="flight")
    assert result.details["blur_um"] == pytest.approx(np.hypot(0.7, more), rel=0.2)


def test_the_weights_of_the_noise_whiten_it_where_the_gas_is_thin_too():
    model, random = problem_of(THREE).model, np.random.default_rng(4)
    model = replace(model, density=np.where(PIXELS > 0, 1, 0.1) + model.image)
    atoms = random.normal(size=(20, 50, 50)) * np.sqrt(model.counting * model.density)
    noise = gaussian_filter(atoms, (0, 0.7 / 0.8, 0.7 / 0.8), mode="wrap")
    noise += random.normal(0, model.white**0.5, noise.shape)
    squares = np.mean([each * model.weighed(each) for each in noise], axis=(0, 1))
    assert [squares[3:22].mean(), squares[28:47].mean()] == pytest.approx([1, 1], abs=0.1)


def test_what_is_no_flown_cold_gas_gets_no_charge():
    (image, lab), random = shot_of(THREE), np.random.default_rng(2)
    waves = gaussian_filter(random.normal(size=(2, 50, 50)), (0, 1.2, 1.2))
    speckle = (waves**2).sum(axis=0) * gaussian_filter(image, 4)
    for each, keywords in (
        (random.normal(size=image.shape), lab),
        (speckle, lab),
        (image, lab | {"tof_ms": 40, "atoms": 3e5}),
    ):
        result = bec_ray.reconstruct(each, **keywords)
        assert not result.absolute and result.psi_trap is None


def test_a_refused_fit_leaves_no_count(monkeypatch):
    strict = replace(FlightCalibration.shipped(), most_misfit=0)
    monkeypatch.setattr(FlightCalibration, "of", lambda model: strict)
    image, lab = shot_of(THREE)
    result = bec_ray.reconstruct(image, **lab)
    assert result.method == "flow" and "expected_vortices" not in result.details


def test_a_field_is_doubted_the_more_for_each_doubtful_vortex():
    calibration = FlightCalibration.shipped()
    vortex = [1, -0.3, -2.5, 4.6, 4.6, -0.7, -0.5, 0.9, 0.2, 0.1, 1, 0, -0.6]

    def sound(count):
        field = np.array([1, 0, *np.log([0.02, 0.2, 0.07, 0.55]), 0.1 * count])
        clues = Clues(np.tile(vortex, (count, 1)), np.full(count, 0.5), field, 0.55)
        return calibration.of_field(clues)[0]

    assert sound(10) > 0.7 > 0.01 > sound(1000)


def test_a_shots_truth_follows_its_turns_and_mirrors():
    torch.manual_seed(0)
    gases = trapped_gases(Draw(1, torch.device("cpu")))
    turns = values_at(gases.psi.abs() / (gases.amplitude + 1e-3), gases.places + 53.5 * (1 + 1j))
    assert turns[gases.charges != 0].median() < 0.5
    shots = gases.shots(Draw(8, torch.device("cpu")), slow=False)
    within = (torch.view_as_real(shots.places) - 31.5).abs().amax(-1) < 31
    assert values_at(shots.amplitude, shots.places)[within & (shots.charges != 0)].min() > 0.1


def test_a_tiny_network_learns():
    training = TrainingConfig(steps=1000, batch_size=2, learning_rate=3e-3, precision="float32")
    task, rows, _ = prepare_task(
        replace(load_config(CONFIG), runs=2, channels=(8, 8, 8, 8), training=training)
    )
    learner, losses = Learner(task, 1000, torch.device("cpu")), []
    for _ in range(6):
        learner.step = 0  # the same shots each time
        losses.append(learner.train_step(task.unpack(rows))["loss"])
    assert losses[-1] < losses[0]


def test_the_config_has_the_network_that_was_calibrated():
    assert load_weights(WEIGHTS, KIND)[1]["channels"] == list(load_config(CONFIG).channels)
    assert (
        FlightCalibration.shipped().weights_sha256
        == hashlib.sha256(WEIGHTS.read_bytes()).hexdigest()
    )
