"""The shipped weights, through the public interface."""

from functools import partial

import numpy as np
import pytest
from scipy import ndimage

import bec_ray
from bec_ray import pgpe
from bec_ray.core.errors import InputError
from bec_ray.core.vortices import vortex_table
from bec_ray.evaluation.benchmark import score_scene
from bec_ray.imaging.camera import Camera
from bec_ray.pgpe.basis import pixel_axes
from bec_ray.phase.networks.config import NetworksConfig
from bec_ray.phase.networks.model import load_model
from bec_ray.phase.networks.window import prepare
from bec_ray.phase.observation import Observation
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.scenes.scores import VortexCounts, fidelity
from bec_ray.scenes.thermal import PIXEL_X0, SHAPE, radii

networks = partial(bec_ray.reconstruct, pixel_x0=PIXEL_X0, method="networks")


def test_the_shipped_networks_halve_the_papers_errors(cases):
    settings = ReconstructionConfig(pixel_x0=PIXEL_X0, method="networks")
    scores = [score_scene(case, settings) for case in cases]
    assert {score["verdict"] for score in scores} == {"estimated"}
    names = ("true", "found", "matched", "right_charges")
    counts = VortexCounts(*(sum(score[name] for score in scores) for name in names))
    assert counts.recall >= 0.95 and counts.precision >= 0.9 and counts.colouring >= 0.95
    assert np.median([s["gradient_error"] / s["gradient_square"] for s in scores]) < 0.25
    assert np.median([score["fidelity"] for score in scores]) > 0.7


def test_the_shipped_weights_are_those_of_the_compact_preset():
    header, preset = load_model().header, NetworksConfig.load(None)
    assert NetworksConfig.from_dict(header["config"] | {"training": header["training"]}) == preset


def test_the_field_gradient_and_charges_have_one_sign(cases):
    result = networks(cases[0].image)
    current = abs(result.psi) ** 2 * result.phase_gradient
    from_psi = (result.psi.conj() * np.array(np.gradient(result.psi, PIXEL_X0)[::-1])).imag
    assert np.corrcoef(current.ravel(), from_psi.ravel())[0, 1] > 0.9
    curl = np.gradient(current[1], axis=1) - np.gradient(current[0], axis=0)
    x, y, charge = (result.vortices[name].to_numpy() for name in ("x", "y", "charge"))
    assert np.mean(np.sign(ndimage.map_coordinates(curl, [y, x])) == charge) > 0.9
    np.testing.assert_allclose(
        abs(result.psi[cases[0].mask]), abs(cases[0].psi[cases[0].mask]), atol=1e-5
    )


@pytest.mark.parametrize(
    ("shape", "pixel_x0", "centre"),
    [((150, 190), 0.15, (101.3, 70.8)), ((420, 380), 0.06, (180.0, 221.5))],
)
def test_other_pixels_frames_and_units_give_the_same_answer(cases, shape, pixel_x0, centre):
    case = cases[1]
    psi = pgpe.render(case.snapshot.modes.astype(complex), shape, pixel_x0, centre)
    result = networks(3e5 * abs(psi) ** 2 + 700, pixel_x0=pixel_x0)
    assert result.psi.shape == shape and result.details["background"] == pytest.approx(700)
    x, y = (
        (result.vortices[axis].to_numpy() - at) * pixel_x0 / PIXEL_X0 + 127.5
        for axis, at in zip("xy", centre, strict=True)
    )
    counts = case.count(vortex_table(x, y, result.vortices["charge"]))
    assert min(counts.recall, counts.precision, counts.colouring) > 0.9
    assert fidelity(result.psi, psi) > 0.6


def test_the_papers_route_is_selectable_and_repeatable(cases):
    first, again = (networks(cases[0].image, colouring="watershed", seed=1) for _ in range(2))
    assert first.details["colouring"] == "watershed" and first.vortices == again.vortices
    paper, ours = (cases[0].count(r.vortices) for r in (first, networks(cases[0].image)))
    assert paper.recall > 0.9 and paper.colouring < ours.colouring


def noisy(case, level, psf_x0=0.0):
    image = ndimage.gaussian_filter(case.image, psf_x0 / PIXEL_X0, truncate=8)
    return image + level * case.rho_0 * np.random.default_rng(0).normal(size=image.shape)


@pytest.mark.parametrize(("level", "psf_x0"), [(0.003, 0), (0, 0.2)])
def test_slight_noise_and_a_stated_blur_are_undone(cases, level, psf_x0):
    result = networks(noisy(cases[2], level, psf_x0), psf_x0=psf_x0)
    counts = cases[2].count(result.vortices)
    assert result.verdict == "estimated"
    assert min(counts.recall, counts.precision, counts.colouring) > 0.8


def test_heavy_noise_leaves_places_without_charges(cases):
    result = networks(noisy(cases[2], 0.08))
    assert result.verdict == "undetermined" and np.isnan(result.psi).all()
    assert not result.vortices["charge"].to_numpy().any()
    assert cases[2].count(result.vortices).recall > 0.4


def test_the_mean_over_a_pixels_area_is_undone(cases):
    case, axis = cases[0], pixel_axes(SHAPE, PIXEL_X0)[0]
    response = Camera(PIXEL_X0, binned=True).response(axis, axis)
    counts = case.count(networks(response @ abs(case.psi) ** 2 @ response.T, binned=True).vortices)
    assert min(counts.recall, counts.precision, counts.colouring) > 0.93
    assert networks(case.image, binned=True).vortices == networks(case.image).vortices


def test_counting_noise_is_seen_although_the_corners_have_none(cases):
    density = abs(cases[2].psi) ** 2 * PIXEL_X0**2 * 1e8
    counted = np.random.default_rng(0).poisson(density)
    error = networks(counted).details["density_error"]
    assert 0.2 < error / (counted - density)[cases[2].mask].std() < 0.8  # the filter removes some


def test_scattered_missing_pixels_cost_nothing(cases):
    image = np.where(np.random.default_rng(0).random((256, 256)) < 0.05, np.nan, cases[3].image)
    image[:, 120] = np.nan
    result = networks(image)
    counts = cases[3].count(result.vortices)
    assert np.isfinite(result.psi).all()
    assert min(counts.recall, counts.precision, counts.colouring) > 0.93


@pytest.mark.parametrize("method", ["networks", "wave"])
def test_a_wild_pixel_of_little_weight_does_no_harm(cases, method):
    case, random = cases[3], np.random.default_rng(0)
    weights = np.where(random.random(SHAPE) < 0.03, 1e-6, 1)
    image = random.normal(case.image, 3e-4 * case.rho_0 / np.sqrt(weights))
    counts = case.count(networks(image, method=method, weights=weights).vortices)
    assert min(counts.recall, counts.precision, counts.colouring) > 0.85


def test_weights_bring_the_restored_density_closer_to_the_truth(cases):
    case, random = cases[3], np.random.default_rng(0)
    weights = np.where(random.random(SHAPE) < 0.3, 0.1, 1)
    image = random.normal(case.image, 0.01 * case.rho_0 / np.sqrt(weights))
    weighted, plain = (
        (
            prepare(Observation(image, case.camera, given), load_model()).density
            - 100 * abs(case.psi) ** 2
        )
        for given in (weights, None)
    )
    assert weighted[case.mask].std() < 0.8 * plain[case.mask].std()


def test_a_hole_is_left_unknown_whatever_its_pixels_hold(cases):
    weights = np.ones((256, 256))
    weights[110:135, 100:120] = 0
    result, spoilt = (
        networks(np.where(weights > 0, cases[3].image, value), weights=weights) for value in (0, 9)
    )
    assert result.verdict == "estimated" and result.vortices == spoilt.vortices
    assert np.isnan(result.psi[115:130, 105:115]).all() and np.isfinite(result.psi[:100]).all()
    x, y = (result.vortices[axis].to_numpy() for axis in "xy")
    assert not ((abs(x - 110) < 7) & (abs(y - 122) < 9)).any()
    counts = cases[3].count(result.vortices)
    assert counts.recall > 0.85 and min(counts.precision, counts.colouring) > 0.9


def unfamiliar_images(case):
    rng = np.random.default_rng(0)
    cold = abs(pgpe.render(pgpe.ground_state(c_nl=pgpe.PAPER_C_NL, e_cut=40).modes)) ** 2
    return {
        "blank": (np.ones((256, 256)), {}),
        "one pixel": (np.ones((2, 2)) + np.eye(2), {}),
        "noise": (rng.random((256, 256)), {}),
        "cold": (cold, {}),
        "cut": (case.image[100:], {}),
        "negative": (-case.image, {}),
        "noisy": (noisy(case, 0.3), {}),
        "blurred": (ndimage.gaussian_filter(case.image, 2), {}),
        "slightly blurred": (ndimage.gaussian_filter(case.image, 0.5), {}),
        "wide blur": (noisy(case, 0.01, 0.3), {"psf_x0": 0.3}),
        "blur that is not there": (case.image, {"psf_x0": 0.1}),
        "uneven background": (case.image + 0.03 * case.rho_0 * np.exp(-(radii() ** 2) / 30), {}),
        "pixel too large": (case.image, {"pixel_x0": 0.15}),
        "pixel too small": (case.image, {"pixel_x0": 0.05}),
        "coarse": (case.image[::3, ::3], {"pixel_x0": 3 * PIXEL_X0}),
        "split": (np.where(abs(np.arange(256) - 128) < 8, np.nan, case.image), {}),
    }


def test_a_cloud_unlike_those_of_training_is_undetermined(cases):
    for name, (image, settings) in unfamiliar_images(cases[0]).items():
        result = networks(image, **settings)
        assert (name, result.verdict, len(result.vortices)) == (name, "undetermined", 0)
        assert np.isnan(result.psi).all() and result.reason.endswith(".")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "nowhere.safetensors"}, "does not exist"),
        ({"model": __file__}, "not a weights file"),
        ({"colouring": "borders"}, "products, watershed"),
        ({"colouring": "products", "method": "wave"}, "for `method` networks"),
    ],
)
def test_mistakes_name_their_remedy(cases, settings, message):
    with pytest.raises(InputError, match=message):
        networks(cases[0].image, **settings)
