from dataclasses import replace

import imagecodecs
import numpy as np
import pyarrow as pa
import pytest

from bec_ray import Reconstruction


def shot(image, **columns):
    result = Reconstruction.undetermined(image, "A reason.", "flow", np.nan)
    return replace(result, pixel_um=0.5, vortices=pa.table(columns) if columns else result.vortices)


@pytest.fixture
def cores():
    """A cloud of radius 20 µm at (150, 50) µm, in a large noisy frame with a hot pixel."""
    y, x = np.mgrid[:300, :400]
    image = (np.hypot(x - 300, y - 100) < 40) + np.random.default_rng(0).normal(0, 0.2, x.shape)
    image[250, 20] = 1e4
    places = {"x": [280.0, 300.0, 320.0], "y": [90.0, 120.0, 100.0]}
    return shot(image, **places, charge=[1, -1, 0], probability=[1, 0.75, 0.5])


def rings(axes):
    return [line @ [1, 1j] for drawn in axes.collections[1::2] for line in drawn.get_segments()]


def test_without_a_field_there_is_one_panel_cropped_to_the_cloud(cores):
    (axes,) = cores.plot().axes
    for (low, high), centre in ((axes.get_xlim(), 150), (axes.get_ylim(), 50)):
        assert centre - 35 < low < centre - 20 and centre + 20 < high < centre + 35


def test_rings_stand_at_the_tables_places_and_show_sign_and_probability(cores):
    axes = cores.plot().axes[0]
    places = 140 + 45j, 150 + 60j, 160 + 50j
    for ring, place, chance in zip(rings(axes), places, (1, 0.75, 0.5), strict=True):
        assert np.ptp(abs(ring - place)) < 1e-9 < abs(ring - place).min()
        assert np.ptp(np.unwrap(np.angle(ring - place))) == pytest.approx(2 * np.pi * chance)
    assert [text.get_text() for text in axes.texts] == ["0.50", "0.75"]
    assert [line.get_marker() for line in axes.lines] == ["+", "_"]


def test_a_result_without_probabilities_has_closed_rings(cores):
    axes = replace(cores, vortices=cores.vortices.drop_columns("probability")).plot().axes[0]
    assert [abs(ring[0] - ring[-1]) for ring in rings(axes)] == pytest.approx([0] * 3)
    assert not axes.texts


def test_the_quick_picture_keeps_no_label_of_the_shot_before(cores):
    sure = replace(cores, vortices=cores.vortices.slice(0, 1))
    first, _, again = (imagecodecs.png_decode(result.png()) for result in (sure, cores, sure))
    assert (first == again).all()


@pytest.mark.parametrize("image", [np.full((60, 60), np.nan), np.ones((1, 1)), np.eye(3, 900)])
def test_any_image_is_drawn(image):
    assert shot(image).png().startswith(b"\x89PNG")
