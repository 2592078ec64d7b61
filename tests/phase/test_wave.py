import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage import data

import bec_ray
from bec_ray import pgpe
from bec_ray.core.vortices import find_vortices
from bec_ray.scenes.scores import count_vortices, fidelity
from bec_ray.scenes.thermal import PIXEL_X0, thermal_scenes


def wave(image, **settings):
    return bec_ray.reconstruct(image, **{"pixel_x0": PIXEL_X0, "method": "wave"} | settings)


@pytest.fixture(scope="module")
def psi(thermal_modes):
    return pgpe.render(thermal_modes[0])


def test_another_programs_field_is_recovered(shared_data):
    image = bec_ray.read_image(shared_data / "xmds2" / "snapshot_density.npy")
    result = bec_ray.reconstruct(image, pixel_x0=0.09375)
    assert result.verdict == "certified"
    assert fidelity(result.psi, np.load(shared_data / "xmds2" / "snapshot_field.npy")) > 0.99999


@pytest.mark.parametrize(("energy", "e_cut"), [(13, 20), (17, 30), (32, 47)])
def test_the_benchmark_from_cold_to_hot(energy, e_cut):
    start = pgpe.perturbed_state(energy=energy, c_nl=pgpe.PAPER_C_NL, e_cut=e_cut).astype("c8")
    modes = pgpe.sample_trajectories(start, [4], c_nl=pgpe.PAPER_C_NL)[0]
    snapshot = pgpe.Snapshot(0, 0, 0, 4.0, energy, pgpe.PAPER_C_NL, 15e3, e_cut, modes)
    (case,) = thermal_scenes([snapshot], background=True)
    result = wave(case.image)
    assert (result.verdict, result.details["e_cut"]) == ("certified", e_cut)
    assert fidelity(result.psi, case.psi) > 0.9999
    assert np.allclose(abs(result.psi) ** 2 + result.details["background"], case.image, atol=1e-5)
    counts = case.count(result.vortices)
    assert counts.true == counts.found == counts.right_charges
    dense = abs(case.psi) > 0.03
    errors = [abs(result.phase_gradient - s * case.phase_gradient)[:, dense].max() for s in (1, -1)]
    assert min(errors) < 0.2


@given(
    rows=st.integers(80, 200),
    columns=st.integers(80, 200),
    pixel_x0=st.floats(0.17, 0.22),
    offset=st.tuples(st.floats(-4, 4), st.floats(-4, 4)),
    unit=st.sampled_from([1e-20, 1, 4e4, 1e17]),
    background=st.floats(-1, 1),
    shot=st.integers(0, 7),
)
def test_any_frame_centre_unit_and_background(
    thermal_modes, rows, columns, pixel_x0, offset, unit, background, shot
):
    centre = columns / 2 + offset[0], rows / 2 + offset[1]
    truth = pgpe.render(thermal_modes[shot], (rows, columns), pixel_x0, centre)
    result = wave(unit * (abs(truth) ** 2 + background), pixel_x0=pixel_x0)
    assert result.verdict == "certified"
    assert fidelity(result.psi, truth) > 0.9999
    assert result.centre == pytest.approx(centre, abs=0.01)
    assert result.details["total"] == pytest.approx(unit, rel=0.01)


def test_charges_and_gradient_belong_to_the_returned_field(psi):
    result = wave(abs(psi) ** 2)
    own = find_vortices(result.psi).to_pylist()
    for vortex in result.vortices.to_pylist():
        nearest = min(own, key=lambda v: np.hypot(v["x"] - vortex["x"], v["y"] - vortex["y"]))
        assert vortex == pytest.approx(nearest, abs=1e-6)
    steps = np.angle(result.psi[:, 1:] / result.psi[:, :-1]) / PIXEL_X0
    midway = (result.phase_gradient[0, :, 1:] + result.phase_gradient[0, :, :-1]) / 2
    assert np.median(abs(steps - midway)[90:166, 90:166]) < 0.02


def test_coarse_pixels_still_place_cores_to_a_fraction_of_one(thermal_modes):
    coarse = pgpe.render(thermal_modes[1], (65, 65), 0.25)
    found = wave(abs(coarse) ** 2, pixel_x0=0.25).vortices
    truth = find_vortices(pgpe.render(thermal_modes[1], (641, 641), 0.025))
    for axis, index in (("x", 0), ("y", 1)):
        found = found.set_column(index, axis, [10 * found[axis].to_numpy()])
    counts = count_vortices(found, truth)  # within one fine pixel: a tenth of a coarse one
    assert counts.found > 15 and counts.precision > 0.95


def test_a_known_blur_is_undone_and_an_unknown_one_is_not_hidden(psi):
    blurred = gaussian_filter(abs(psi) ** 2, 0.15 / PIXEL_X0, truncate=8)
    assert fidelity(wave(blurred, psf_x0=0.15).psi, psi) > 0.9999
    assert wave(blurred).verdict == "undetermined"


def test_bad_pixels_are_ignored_by_nan_or_by_weight(psi):
    bad = np.random.default_rng(0).random(psi.shape) < 0.02
    bad[:, 120] = True
    for result in (
        wave(np.where(bad, np.nan, abs(psi) ** 2)),
        wave(np.where(bad, 50, abs(psi) ** 2), weights=~bad),
    ):
        assert result.verdict == "certified" and fidelity(result.psi, psi) > 0.9999


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_largest_floats_stand_for_no_data(psi):
    image = abs(psi) ** 2
    image[120:123, 120], image[3, 3] = np.finfo(float).min, np.finfo(float).max
    result = wave(image)
    assert result.verdict == "certified" and np.isnan(result.image).sum() == 4
    for values in 1e308 * abs(psi / abs(psi).max()) ** 2, 1e200 * psi:
        result = wave(values)
        assert result.verdict == "undetermined" and result.png().startswith(b"\x89PNG")


def test_whole_counts_and_a_rounded_pixel_size_do_no_harm(psi):
    counts = np.rint(abs(psi) ** 2 * 4e5 + 300).astype(np.uint16)
    result = bec_ray.reconstruct(counts, pixel_um=0.1, trap_hz=100, tof_ms=0)
    assert result.verdict == "certified" and fidelity(result.psi, psi) > 0.9999
    assert result.pixel_x0 == pytest.approx(PIXEL_X0, rel=1e-4)
    assert "fixes the pixel" in result.reason


def test_noise_is_never_certified_away(psi):
    noise = np.random.default_rng(0).normal(size=psi.shape) * 0.02
    assert wave(abs(psi) ** 2 + 0.01 * noise).verdict == "estimated"
    assert wave(abs(psi) ** 2 + noise).verdict == "undetermined"


def like_vortices():
    y, x = (np.indices((256, 256)) - 127.5) * PIXEL_X0
    cores = np.prod([x + 1j * y - core for core in (0.9, -0.5j - 0.4, 0.8j)], axis=0)
    return abs(cores) ** 2 * np.exp(-(x**2) - y**2)


@pytest.mark.parametrize(
    "image",
    [
        np.zeros((256, 256)),
        np.full((64, 64), np.nan),
        np.ones((3, 3)),
        np.random.default_rng(0).normal(size=(256, 256)),
        np.random.default_rng(0).random((40, 900)),
        data.camera()[::2, ::2],
        like_vortices(),  # every choice of its charges has exactly this density
    ],
    ids=["blank", "nan", "tiny", "noise", "strip", "photograph", "product"],
)
def test_what_cannot_be_explained_is_undetermined(image):
    result = wave(image)
    assert result.verdict == "undetermined" and result.reason.endswith(".")
    assert np.isnan(result.psi).all() and len(result.vortices) == 0


def test_a_rotating_condensate_is_not_certified(shared_data):
    field = np.loadtxt(shared_data / "rotating_condensate" / "4vortex_init.dat", dtype=complex)
    assert wave(abs(field.reshape(257, 257)) ** 2, pixel_x0=0.05).verdict == "undetermined"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "Give the pixel size once"),
        ({"pixel_x0": -1}, "pixel_x0 must be above 0"),
        ({"pixel_um": 0.5, "trap_hz": 100}, "needs tof_ms"),
        ({"pixel_um": 0.5, "tof_ms": 0, "method": "networks"}, "needs trap_hz"),
        ({"pixel_x0": 0.1, "method": "magic"}, "method must be one of"),
        ({"pixel_x0": 0.1, "weights": np.ones((2, 2))}, "the image's shape"),
    ],
)
def test_bad_settings_name_the_remedy(settings, message):
    with pytest.raises(bec_ray.InputError, match=message):
        bec_ray.reconstruct(np.ones((32, 32)), **settings)


@pytest.mark.parametrize("blank", [False, True])
def test_a_result_repeats_survives_saving_and_draws(psi, tmp_path, blank):
    image = abs(psi) ** 2 * (not blank)
    wave(image).save(tmp_path / "result.npz")
    loaded, again = bec_ray.Reconstruction.load(tmp_path / "result.npz"), wave(image)
    assert np.array_equal(loaded.psi, again.psi, equal_nan=True)
    for name in ("vortices", "verdict", "reason", "centre", "details", "settings"):
        assert getattr(loaded, name) == getattr(again, name)
    assert loaded._repr_png_().startswith(b"\x89PNG")
    figure = loaded.plot("$shot_1$")
    assert figure.axes[0].get_xlabel() == "x (oscillator lengths)"
    assert any("relative within a shot" in text.get_text() for text in figure.texts) != blank


def test_the_quick_picture_is_the_figure_and_keeps_nothing_of_the_shot_before(psi):
    result, other = wave(abs(psi) ** 2), wave(3 * abs(psi[::-1]) ** 2 + 1)
    other.png("another shot")
    quick, drawn = (
        imagecodecs.png_decode(png).astype(int)
        for png in (result.png("shot"), result.plot("shot")._repr_png_())
    )
    assert (abs(quick - drawn) > 60).mean() < 1e-4
