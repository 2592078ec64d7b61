"""A scene's truth is that of its image."""

import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates

from bec_ray.core.vortices import find_vortices
from bec_ray.scenes.batch import Draw, values_at
from bec_ray.scenes.cold_box import LAB, PIXEL_UM, ColdBoxScene
from bec_ray.scenes.drawn import drawn_clouds
from bec_ray.scenes.evolved import evolved_gases
from bec_ray.scenes.scores import VortexCounts
from bec_ray.scenes.shots import MARGIN, photographed
from bec_ray.scenes.traps import random_traps

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def gases():
    torch.manual_seed(0)
    return evolved_gases(Draw(4, CPU))


def test_no_trap_holds_gas_far_outside_its_walls():
    torch.manual_seed(0)
    draw = Draw(2000, CPU)
    potential, _ = random_traps(draw, 12 * draw.turn(), torch.tensor(0.02))
    assert potential.min() > 1


def at_vortices(scene, shift=0j):
    """The image over its envelope, at the vortices well inside each cloud and its frame."""
    side = scene.envelope.shape[-1]
    zoom, local = scene.image.shape[-1] // side, values_at(scene.envelope, scene.places)
    inside = (torch.view_as_real(scene.places) - side / 2).abs().amax(-1) < side / 2 - 4
    shares = []
    for image, places, dense, kept in zip(
        scene.image, scene.places, local, scene.present & inside & (local > 0.4), strict=True
    ):
        z = (places[kept].numpy() + shift + 0.5 + 0.5j) * zoom - 0.5 - 0.5j
        shares.append(map_coordinates(image.numpy(), [z.imag, z.real]) / dense[kept].numpy())
    return shares


@pytest.mark.parametrize("zoom", [1, 2])
def test_a_fields_vortices_are_the_zeros_of_its_image(gases, zoom):
    torch.manual_seed(1)
    scene = gases.scenes(Draw(12, CPU), 192 // zoom, zoom)
    shares = abs(np.concatenate(at_vortices(scene)))
    assert len(shares) > 30 and np.median(shares) < 0.01
    for shift in (0.3, -0.3, 0.3j, -0.3j):
        assert np.median(np.concatenate(at_vortices(scene, shift))) > 3 * np.median(shares)


def test_drawn_cores_are_as_deep_as_stated_once_they_are_blurred():
    torch.manual_seed(2)
    scene = drawn_clouds(Draw(40, CPU), 96)
    stated = scene.depth / (1 - (scene.blur / scene.width) ** 2)
    errors = [
        np.median(1 - shares) - float(depth)
        for shares, depth in zip(at_vortices(scene), stated, strict=True)
        if len(shares) > 3
    ]
    assert len(errors) > 10 and np.median(np.abs(errors)) < 0.08
    assert 4 <= (~scene.present.any(1)).sum() <= 22


def test_a_shot_shows_its_cloud_where_the_truth_has_it():
    torch.manual_seed(3)
    scene = drawn_clouds(Draw(24, CPU), 64, 2)
    shot = photographed(scene)
    assert shot.image.shape == shot.envelope.shape == (24, 64 - 2 * MARGIN, 64 - 2 * MARGIN)
    assert torch.allclose(scene.places - shot.places, torch.tensor(MARGIN * (1 + 1j)))
    likeness = [
        np.corrcoef(image[image.isfinite()], envelope[image.isfinite()])[0, 1]
        for image, envelope in zip(shot.image, shot.envelope, strict=True)
        if envelope.any()
    ]
    assert np.median(likeness) > 0.75


def test_the_cold_box_scores_its_own_truth_whole_and_not_its_conjugate():
    scene = ColdBoxScene.draw(0)
    truth = scene.scored(scene.vortices)
    assert sorted(truth["charge"].to_pylist()) == [-1] * 6 + [1] * 6
    assert scene.count(find_vortices(scene.psi)) == VortexCounts(12, 12, 12, 12)
    assert scene.image.sum() * PIXEL_UM**2 == pytest.approx(LAB["atoms"], rel=0.02)
    x = y = np.arange(10, 62, 0.4)
    psi = scene.psi_at(x, y)
    assert scene.fidelity(3j * psi, x, y) == pytest.approx(1, abs=0.01)
    assert scene.fidelity(psi.conj(), x, y) < 0.3
    assert scene.fidelity(psi[:, :64], x[:64], y) == pytest.approx(0.5, abs=0.05)
