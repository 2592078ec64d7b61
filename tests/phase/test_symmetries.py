"""Flipping, transposing, shifting, padding or rescaling an image changes only what it should."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bec_ray import InputError, pgpe, reconstruct
from bec_ray.core.vortices import vortex_table
from bec_ray.scenes.scores import count_vortices, fidelity

PIXEL, SHAPE = 0.125, (120, 136)
PADS = st.tuples(st.integers(0, 300), st.integers(0, 300))


@pytest.fixture(scope="module")
def original(thermal_modes):
    return reconstruct(abs(pgpe.render(thermal_modes[0], SHAPE, PIXEL)) ** 2, pixel_x0=PIXEL)


@given(
    turn=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    pads=st.tuples(PADS, PADS),
    fill=st.sampled_from([0.0, 0.01, np.nan]),
    scale=st.sampled_from([1e-12, 1.0, 3e9]),
)
def test_the_result_follows_the_image(original, turn, pads, fill, scale):
    image, psi = original.image + 0.01, original.psi
    x, y, charge = (original.vortices[name].to_numpy() for name in ("x", "y", "charge"))
    if turn[0]:
        image, psi, x = image[:, ::-1], psi[:, ::-1], SHAPE[1] - 1 - x
    if turn[1]:
        image, psi, y = image[::-1], psi[::-1], SHAPE[0] - 1 - y
    if turn[2]:
        image, psi, x, y = image.T, psi.T, y, x
    result = reconstruct(scale * np.pad(image, pads, constant_values=fill), pixel_x0=PIXEL)
    assert result.verdict == "certified"
    assert fidelity(result.psi, np.pad(psi, pads)) > 0.9999
    assert (abs(result.psi) ** 2).sum() == pytest.approx(scale * original.image.sum(), rel=1e-3)
    counts = count_vortices(result.vortices, vortex_table(x + pads[1][0], y + pads[0][0], charge))
    assert counts.colouring == 1 and min(counts.recall, counts.precision) > 0.95


def test_of_two_clouds_the_larger_is_taken_and_roi_picks_the_other(original):
    frame = np.zeros((400, 700))
    frame[20:140, 30:166], frame[250:370, 500:636] = original.image, 0.6 * original.image
    found = reconstruct(frame, pixel_x0=PIXEL)
    assert "largest of 2" in found.reason and found.centre == pytest.approx((97.5, 79.5))
    other = reconstruct(frame, pixel_x0=PIXEL, roi=(490, 240, 160, 140))
    assert other.verdict == "certified" and other.centre == pytest.approx((567.5, 309.5))
    with pytest.raises(InputError, match="700 wide and 400 high"):
        reconstruct(frame, pixel_x0=PIXEL, roi=(600, 0, 200, 200))


def test_a_clipped_top_is_ignored(original):
    image = np.minimum(original.image, np.percentile(original.image, 99.8))
    result = reconstruct(image, pixel_x0=PIXEL)
    assert result.details["ignored_pixels"] == 33 and fidelity(result.psi, original.psi) > 0.999
