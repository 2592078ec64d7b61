"""Each stage of the forward model against a closed form."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import j1, lambertw
from scipy.stats import multivariate_normal

from bec_ray import InputError
from bec_ray.core.experiment import Experiment, Flight, Gas, Noise, Optics, Trap
from bec_ray.gpe import Field
from bec_ray.imaging import artefacts
from bec_ray.imaging.forward import ForwardModel

STEP = 0.25
X = (torch.arange(64).double() - 31.5) * STEP
K = 2 * math.pi * 5 / (64 * STEP)
FLAT = torch.ones(64, 64).double()
WAVE = FLAT * (K * X).cos()
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_a_gaussian_spreads_in_flight_as_without_interactions():
    field = Field((-(X**2 + X[:, None] ** 2) / 2).exp() + 0j, STEP)
    expected = (-(X**2 + X[:, None] ** 2) / 2).exp() / 2
    assert torch.allclose(ForwardModel(STEP, flight=1.0).mean(field), expected, atol=1e-6)


def test_blur_and_pixels_damp_a_wave_wherever_the_pixels_lie():
    x, y = torch.arange(-5.1, 5, 0.7).double(), torch.arange(-3, 3, 0.7).double()
    image = ForwardModel(STEP, blur=0.4, axes=(x, y), pixel=0.7).mean(WAVE)
    factor = math.exp(-0.5 * (0.4 * K) ** 2) * math.sin(0.35 * K) / (0.35 * K)
    assert image.shape == (len(y), len(x))
    assert torch.allclose(image, factor * (K * x).cos().expand_as(image))


def test_a_saturated_and_detuned_probe_follows_lamberts_function():
    model = ForwardModel(STEP, cross_section=0.3, alpha=1.5, saturation=20.0, detuning=0.5)
    density, linear = torch.linspace(0, 120, 64).double() * FLAT, 1.5 * 1.25
    ratio = 20 / linear
    light = lambertw(ratio * np.exp(ratio - 0.3 * density.numpy() / linear)).real / ratio
    assert np.allclose(model.optical_density(density), -np.log(light), atol=1e-6)
    assert torch.allclose(model.mean(density), density, atol=1e-4)


def test_a_gaussian_lens_blurs_the_light_and_not_the_density():
    image = ForwardModel(STEP, cross_section=1.0, blur=0.5).mean(-(0.5 + 0.45 * WAVE).log())
    assert torch.allclose(image, -(0.5 + 0.45 * math.exp(-0.125 * K**2) * WAVE).log())


def test_a_pupil_images_a_point_as_airys_amplitude():
    point, x = torch.zeros(255, 255).double(), np.arange(1, 12) * STEP
    point[0, 0] = 1e-6 / STEP**2
    image = ForwardModel(STEP, cross_section=1.0, aperture=3.0).mean(point)[0, 1:12] / 1e-6
    assert np.allclose(image, 3 * j1(3 * x) / (2 * np.pi * x), atol=0.005)


@pytest.mark.parametrize("section", [None, 1e-5])
def test_defocus_and_detuning_give_the_contrast_transfer_function(section):
    model = ForwardModel(STEP, cross_section=section, aperture=1.1 * K, defocus=0.4, detuning=0.7)
    turn = 0.2 * K**2
    expected = (math.cos(turn) + 0.7 * math.sin(turn)) * WAVE
    assert torch.allclose(model.mean(WAVE), expected, atol=1e-4)
    assert replace(model, aperture=0.9 * K).mean(WAVE).abs().max() < 1e-4


@pytest.mark.parametrize("section", [None, 0.05])
@pytest.mark.parametrize(
    ("lens", "area"), [({"blur": 0.5}, math.pi), ({"aperture": 3.0}, 4 * math.pi / 9)]
)
def test_the_atoms_noise_is_poissons_in_the_area_that_the_lens_resolves(section, lens, area):
    model = ForwardModel(STEP, counted=1.0, imaged_fraction=0.2, cross_section=section, **lens)
    images = model.sample(100 * FLAT.expand(60, 64, 64))
    assert images.mean() == pytest.approx(100, rel=0.01)
    assert images.var() == pytest.approx(100 / 0.2 / area, rel=0.08)


def test_photon_and_read_noise():
    model = ForwardModel(STEP, cross_section=0.5, photons=2000.0, read_noise=10.0)
    variance = sum(1 / count + 100 / count**2 for count in (2000, 2000 / math.e)) / 0.25
    assert model.sample(2 * FLAT.expand(20, 64, 64)).var() == pytest.approx(variance, rel=0.03)
    dim = ForwardModel(STEP, cross_section=1.0, photons=50.0).sample(math.log(50) * FLAT)
    assert dim.isnan().double().mean() == pytest.approx(1 / math.e, abs=0.03)


def test_stray_light_caps_the_optical_density():
    image = ForwardModel(STEP, cross_section=1.0, stray_light=0.05).mean(30 * FLAT)
    assert torch.allclose(image, -math.log(0.05) * FLAT)


def test_fringes_dust_and_dead_pixels_have_their_stated_sizes():
    empty = torch.zeros(200, 64, 64)
    fringes = ForwardModel(STEP, cross_section=1.0, fringes=0.03).sample(empty)
    assert fringes.std() == pytest.approx(0.03, rel=0.1)
    assert artefacts.dust(200, (64, 64), CPU).abs().amax((1, 2)).median() == pytest.approx(1, 0.2)
    dead = ForwardModel(STEP, dead_pixels=0.01).sample(empty + 1) == 0
    assert dead.float().mean() == pytest.approx(0.01, rel=0.1)


def test_the_likelihood_is_the_gaussian_with_the_noises_covariance():
    model, density = (
        ForwardModel(STEP, counted=1.0, blur=0.3, white_noise=8.0),
        400 * FLAT[:16, :16],
    )
    blur = model.mean(torch.eye(256).double().reshape(256, 16, 16)).reshape(256, 256)
    covariance = 400 / STEP**2 * blur @ blur.T + 64 * torch.eye(256)
    images = model.sample(density.expand(20, 16, 16))
    exact = multivariate_normal(np.full(256, 400), covariance).logpdf(images.reshape(20, -1))
    assert np.allclose(model.log_prob(images, density), exact, atol=5)


def test_the_likelihood_of_a_real_camera_peaks_at_the_truth():
    cloud = 30 * (1 - (X**2 + X[:, None] ** 2) / 40).clamp(min=0)
    optics = Optics(pixel_um=0.5, numerical_aperture=0.3, saturation=1.0)
    experiment = Experiment(optics=optics, noise=Noise(counted=True, photons=800, read_noise=5))
    model = ForwardModel.of(experiment, Field(cloud.sqrt() + 0j, STEP))
    assert model.optical_density(cloud).max() == pytest.approx(1.5)
    images = model.sample(cloud.expand(30, 64, 64))
    images[:, 3, 4] = math.nan
    scales = torch.tensor([0.95, 1.0, 1.05], requires_grad=True)
    totals = torch.stack([model.log_prob(images, scale * cloud).sum() for scale in scales])
    totals.sum().backward()
    assert totals.argmax() == 1 and scales.grad[0] > 0 > scales.grad[2]


def test_an_experiment_gives_the_flight_in_the_fields_units():
    experiment = Experiment(Trap(axial_hz=500), Gas(), Flight(6), Optics(pixel_um=0.5))
    model = ForwardModel.of(experiment, Field(FLAT + 0j, STEP))
    assert model.flight == pytest.approx(6 * 0.7307, rel=1e-3)
    assert model.axial * model.flight == pytest.approx(2 * math.pi * 3)
    assert model.coupling == pytest.approx(0.0552, rel=2e-3)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Optics(numerical_aperture=1.4), "numerical_aperture must be at most 1"),
        (lambda: Optics(defocus_um=3), "needs numerical_aperture"),
        (lambda: Trap(ring_um=(30, 10)), "inner diameter"),
        (lambda: Trap(trap_hz=(100, -1)), "trap_hz must be above 0"),
        (lambda: Experiment().coupling, "needs axial_hz"),
        (lambda: ForwardModel(STEP).log_prob(FLAT, FLAT), "photons or white_noise"),
    ],
)
def test_what_cannot_be_imaged_is_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
