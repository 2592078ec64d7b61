import numpy as np
import pytest

import bec_ray
from bec_ray import pgpe
from bec_ray.core.vortices import find_vortices
from bec_ray.imaging.camera import Camera
from bec_ray.imaging.exposure import Exposure, photograph
from bec_ray.pgpe.basis import pixel_axes
from bec_ray.phase.wave.cutoff import ExpandedCloud
from bec_ray.phase.wave.expansion import expand
from bec_ray.phase.wave.lifted import LiftedSearch
from bec_ray.phase.wave.noise import measure_noise, smooth_background
from bec_ray.phase.wave.noisy import locate
from bec_ray.scenes.scores import count_vortices, fidelity
from bec_ray.scenes.thermal import central_density

PIXEL, SHAPE, CENTRE = 0.125, (170, 190), (90.3, 88.6)


@pytest.fixture(scope="module")
def shoot(thermal_modes):
    """An image of an off-centre cloud, and its true field."""
    grid, rho_0 = pixel_axes((160, 160), 0.1)[0], central_density(thermal_modes)
    density = abs(pgpe.render(thermal_modes[3], (160, 160), 0.1)) ** 2

    def take(exposure, camera=None):
        axes, random = pixel_axes(SHAPE, PIXEL, CENTRE), np.random.default_rng(1)
        image = photograph(density, grid, axes, camera or Camera(PIXEL), exposure, rho_0, random)
        return image, pgpe.render(thermal_modes[3], SHAPE, PIXEL, CENTRE)

    return take


@pytest.mark.parametrize(
    ("exposure", "camera"),
    [
        (Exposure(background=1, read_noise=0.08), Camera(PIXEL)),
        (Exposure(read_noise=0.02), Camera(PIXEL, 0.17, binned=True)),
        (Exposure(background=1, background_width_x0=8, read_noise=0.02), Camera(PIXEL)),
        (Exposure(atoms=3e6, photons=2e4), Camera(PIXEL)),
    ],
    ids=["noise", "blur", "smooth background", "counting"],
)
def test_a_thermal_field_is_recovered_through_the_camera(shoot, exposure, camera):
    image, psi = shoot(exposure, camera)
    result = bec_ray.reconstruct(image, **camera.to_dict())
    assert (result.verdict, result.method) == ("estimated", "wave")
    assert fidelity(result.psi, psi) > 0.95
    assert result.centre == pytest.approx(CENTRE, abs=0.5)
    counts = count_vortices(result.vortices, find_vortices(psi))
    assert counts.matched > 20 and counts.colouring > 0.95
    charge, confidence = (result.vortices[name].to_numpy() for name in ("charge", "confidence"))
    assert ((charge != 0) == (confidence >= 0.8)).all()


def test_masked_pixels_do_no_harm_in_noise(shoot):
    image, psi = shoot(Exposure(background=1, read_noise=0.03))
    image[np.random.default_rng(0).random(SHAPE) < 0.02] = np.nan
    image[:, 70], image[100, 100] = np.nan, 5
    assert fidelity(bec_ray.reconstruct(image, pixel_x0=PIXEL).psi, psi) > 0.98


def test_slightly_misstated_optics_still_give_the_field(shoot):
    image, psi = shoot(Exposure(read_noise=0.02), Camera(PIXEL, 0.1))
    assert fidelity(bec_ray.reconstruct(image, pixel_x0=PIXEL, psf_x0=0.09).psi, psi) > 0.95


def test_a_clean_image_shows_whether_its_pixels_are_areas(shoot):
    image, psi = shoot(Exposure(), Camera(PIXEL, binned=True))
    result = bec_ray.reconstruct(image, pixel_x0=PIXEL)
    assert result.verdict == "certified" and result.details["binned"]
    assert fidelity(result.psi, psi) > 0.9999


def test_too_few_atoms_give_no_answer(shoot):
    result = bec_ray.reconstruct(shoot(Exposure(atoms=3000))[0], pixel_x0=PIXEL)
    assert result.verdict == "undetermined" and len(result.vortices) == 0


@pytest.mark.parametrize("noise", [0, 0.1])
def test_auto_hands_a_rotating_condensate_to_the_flow_fit(shared_data, noise):
    field = np.loadtxt(shared_data / "rotating_condensate" / "4vortex_init.dat", dtype=complex)
    density = abs(field.reshape(257, 257)) ** 2
    image = density + np.random.default_rng(0).normal(0, noise * density.max(), density.shape)
    result = bec_ray.reconstruct(image, pixel_x0=0.05, rotation=-1)
    assert result.method == "flow" and result.vortices["charge"].to_pylist() == [-1] * 4
    assert abs(result.details["omega"]) == pytest.approx(0.71, abs=0.03)
    assert bec_ray.reconstruct(image, pixel_x0=0.05, method="wave").verdict == "undetermined"
    flown = bec_ray.reconstruct(image, pixel_um=2.0, tof_ms=15)
    assert flown.vortices["charge"].to_pylist() == [0] * 4 and "x_um" in flown.vortices.schema.names


def test_a_real_shot_without_vortices_gives_none(shared_data):
    shot = bec_ray.read_shot(next((shared_data / "absorption_fits").glob("*.fits")))
    for optics in ({"pixel_x0": 0.09375}, {"pixel_um": 1.0, "tof_ms": 10}):
        result = bec_ray.reconstruct(shot, **optics)
        assert result.method != "wave" and len(result.vortices) == 0


def misplaced(shoot, modes, exposure, camera, shift=0.0, more=0):
    """The cloud of an image, told of a wrong centre or cutoff."""
    image, _ = shoot(exposure, camera)
    expansion = expand(image, None, camera, CENTRE, 2 * len(modes) - 2)
    noise = measure_noise(expansion, None)
    cloud = ExpandedCloud(expansion, noise.mean, 0, pgpe.top_occupation(modes[None], atoms=1))
    return cloud.moved(shift, -shift, more), noise.profile(expansion, None)


def test_a_short_search_finds_the_centre_and_a_missing_shell(shoot, thermal_modes):
    exposure = Exposure(read_noise=0.05)
    cloud, profile = misplaced(shoot, thermal_modes[3], exposure, Camera(PIXEL), 0.1, -1)
    found = locate(cloud, profile, np.random.default_rng(0))
    assert found.count == len(thermal_modes[3])
    assert found.expansion.centre == pytest.approx(CENTRE, abs=0.05 / PIXEL)


def test_the_lifted_search_mends_a_rough_field_through_a_blur(shoot, thermal_modes):
    truth, random = thermal_modes[3].astype(complex), np.random.default_rng(0)
    cloud, _ = misplaced(shoot, truth, Exposure(read_noise=0.01), Camera(PIXEL, 0.27))
    rough = truth + np.exp(2j * np.pi * random.random(truth.shape)) * abs(truth)
    assert fidelity(rough, truth) < 0.75
    assert fidelity(LiftedSearch(cloud, rough).cycle(cloud), truth) > 0.9


def test_a_noisy_clouds_halo_is_not_taken_for_a_background(thermal_modes):
    density, rho_0 = abs(pgpe.render(thermal_modes)) ** 2, central_density(thermal_modes)
    images = density + np.random.default_rng(0).normal(rho_0, 0.1 * rho_0, density.shape)
    assert all(smooth_background(image, 24 / 256) is None for image in images)
