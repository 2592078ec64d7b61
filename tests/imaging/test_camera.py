import numpy as np
import pytest

from bec_ray.imaging.camera import Camera
from bec_ray.imaging.exposure import Exposure, photograph
from bec_ray.imaging.pixels import usable_pixels

GRID = np.arange(-60, 61) * 0.1
BELL = np.exp(-(GRID**2 + GRID[:, None] ** 2) / 2)


def shoot(exposure, density=BELL, camera=None, axes=(GRID, GRID)):
    random = np.random.default_rng(0)
    return photograph(density, GRID, axes, camera or Camera(0.1), exposure, 1.0, random)


@pytest.mark.parametrize(("pixel", "psf"), [(0.1, 0), (0.5, 0), (0.46, 0.3)])
def test_a_wave_is_damped_by_the_blur_and_by_the_pixels_area(pixel, psf):
    k, x = np.array([[2.0], [9.0], [25.0]]), np.arange(5) * pixel
    seen = Camera(pixel, psf, binned=True).observe(lambda at: np.cos(k * at), x)
    damping = np.exp(-((k * psf) ** 2) / 2) * np.sinc(k * pixel / 2 / np.pi)
    np.testing.assert_allclose(seen, damping * np.cos(k * x), atol=1e-8)
    np.testing.assert_allclose(Camera(pixel, psf, binned=True).transfer(k), damping)


def test_pixels_as_far_apart_as_the_grids_points_respond_as_any_others():
    camera, x = Camera(0.1, 0.2, binned=True), GRID[10:50] + 0.03
    uneven = camera.response(GRID, np.append(x, 0))[:-1]
    np.testing.assert_allclose(camera.response(GRID, x), uneven, atol=1e-12)


@pytest.mark.parametrize("camera", [Camera(0.37), Camera(0.23, 0.3), Camera(0.4, 0.15, True)])
def test_the_wave_fits_transform_is_the_forward_models(camera):
    x, y = np.arange(-9, 4, camera.pixel_x0), np.arange(-3, 8, camera.pixel_x0)
    density = BELL**2 * (1 + np.cos(9 * GRID + 5 * GRID[:, None]))
    expected = camera.response(GRID, y) @ density @ camera.response(GRID, x).T
    np.testing.assert_allclose(shoot(Exposure(), density, camera, (x, y)), expected, atol=1e-8)


def test_a_cloud_is_blurred_off_centre_on_its_background():
    x, y = np.arange(-2, 4, 0.25), np.arange(-3, 3, 0.25)
    exposure = Exposure(background=0.5, background_width_x0=7)
    square = x**2 + y[:, None] ** 2
    expected = np.exp(-square / 2.5) / 1.25 + 0.5 * np.exp(-square / 98.5) * 49 / 49.25
    image = shoot(exposure, camera=Camera(0.25, 0.5), axes=(x, y))
    np.testing.assert_allclose(image, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("exposure", "variance"),
    [
        (Exposure(read_noise=0.1), 0.01),
        (Exposure(atoms=50 * BELL.size), 1 / 50),
        (Exposure(photons=2000, optical_density=0.5), (1 + np.exp(0.5)) / 2000 / 0.25),
    ],
)
def test_each_noise_has_its_variance(exposure, variance):
    image = shoot(exposure, np.ones_like(BELL))
    assert image.mean() == pytest.approx(1, abs=0.005)
    assert image.var() == pytest.approx(variance, rel=0.05)


def test_hot_and_dead_pixels_are_ignored_and_a_clean_cloud_keeps_all():
    image = BELL + 2
    assert usable_pixels(image, None) is None
    image[60, 60], image[5, 9] = 30, 0
    assert np.argwhere(usable_pixels(image, None) == 0).tolist() == [[5, 9], [60, 60]]
