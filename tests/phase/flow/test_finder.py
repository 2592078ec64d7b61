"""The core finder through `reconstruct`, on clouds that share no code with its training."""

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from scipy.ndimage import gaussian_filter

import bec_ray
from bec_ray.files.readers import read_mask
from bec_ray.phase.flow.finder import _decode

Z = np.arange(150) - 74.5 + 1j * (np.arange(140)[:, None] - 69.5)
CORES = 42 * np.exp(2j * np.pi * np.arange(7) / 7 + 0.2j) * (1 - 0.15 * (np.arange(7) % 2))
LAB = {"pixel_um": 0.5, "tof_ms": 2}


def wall(inside):
    return (1 + np.tanh(inside / 2)) / 2


SHAPES = {
    "disk": wall(60 - abs(Z)),
    "square": wall(54 - abs(Z.real)) * wall(54 - abs(Z.imag)),
    "ring": wall(60 - abs(Z)) * wall(abs(Z) - 20),
    "obstacle": wall(60 - abs(Z)) * wall(abs(Z - 8) - 12),
    "elliptical": np.clip(1 - (Z.real / 72) ** 2 - (Z.imag / 58) ** 2, 0, None),
    "cut": wall(100 - abs(Z - 35)),
}


def cloud(shape="disk", cores=CORES, width=2.0, depth=0.9):
    holes = 1 - depth * np.exp(-0.5 * abs(Z[..., None] - cores) ** 2 / width**2)
    return SHAPES[shape] * holes.prod(axis=-1)


def counted(density, atoms, seed=0):
    """The atoms' noise, which the lens blurs with the cloud, and a probe's fringes."""
    image = gaussian_filter(np.random.default_rng(seed).poisson(atoms * density) / atoms, 1.2)
    return image + 0.04 * np.sin(0.7 * Z.real + 0.3 * Z.imag)


def places(result):
    return result.vortices["x"].to_numpy() + 1j * result.vortices["y"].to_numpy() + Z[0, 0]


def assert_finds(result, cores=CORES, within=1.5):
    assert result.verdict == "estimated" and len(result.vortices) == len(cores)
    assert abs(places(result) - cores[:, None]).min(axis=1).max() < within


@pytest.mark.parametrize("shape", SHAPES)
def test_any_cloud_gives_its_cores_clean_or_counted(shape):
    clean = bec_ray.reconstruct(cloud(shape), **LAB)
    assert_finds(clean, within=0.4)
    assert min(clean.vortices["probability"].to_pylist()) > 0.8
    assert_finds(bec_ray.reconstruct(counted(cloud(shape), 25), **LAB))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_atoms_noise_is_no_vortex(shape):
    result = bec_ray.reconstruct(counted(SHAPES[shape], 10), **LAB)
    assert (result.verdict, len(result.vortices)) == ("estimated", 0)


@pytest.mark.parametrize(("width", "depth"), [(1, 0.8), (2, 0.25), (6, 0.6)])
def test_cores_are_narrow_or_wide_and_deep_or_shallow(width, depth):
    noise = np.random.default_rng(1).normal(0, 0.02, Z.shape)
    result = bec_ray.reconstruct(cloud(width=width, depth=depth) + noise, **LAB)
    assert_finds(result)
    assert result.details["core_depth"] == pytest.approx(depth, abs=0.2)
    assert result.details["healing_pixels"] == pytest.approx(width, rel=0.3)


def test_neither_the_unit_nor_8_bits_nor_clipping_moves_a_core():
    image = counted(cloud("elliptical"), 60)
    for stored in (1e-14 * image, image - 9, 3e12 * (image + 1), np.rint(300 * image).clip(0, 255)):
        assert_finds(bec_ray.reconstruct(stored, **LAB))


def test_a_small_cloud_in_a_large_frame_and_a_cloud_of_many_pixels():
    frame = np.random.default_rng(2).normal(0, 0.03, (900, 1100))
    frame[500:640, 200:350] += cloud()
    assert_finds(bec_ray.reconstruct(frame, **LAB), CORES + 200 + 500j)
    large = gaussian_filter(np.kron(cloud(), np.ones((5, 5))), 2)
    expected = 5 * (CORES - Z[0, 0]) + 2 + 2j + Z[0, 0]
    assert_finds(bec_ray.reconstruct(large, **LAB), expected)


def test_no_cloud_and_too_much_noise_cannot_tell():
    noise = np.random.default_rng(3).normal(size=Z.shape)
    swamped, fringes = (
        SHAPES["disk"] + 6 * gaussian_filter(noise, 3),
        np.sin(Z.real / 7 + Z.imag / 20),
    )
    for image in (0.05 * noise, 900 + 30 * noise, swamped, fringes + 0.3 * noise, noise[:2, :50]):
        result = bec_ray.reconstruct(image, **LAB)
        assert (result.verdict, len(result.vortices)) == ("undetermined", 0)


def test_one_core_in_a_large_quiet_cloud_that_fills_its_frame():
    z = np.arange(330) - 164.5 + 1j * (np.arange(330)[:, None] - 164.5)
    image = wall(158 - abs(z)) * (1 + 0.1 * np.exp(-(abs(z + 60 + 50j) ** 2) / 800))
    image *= 1 - np.exp(-(abs(z - 90 - 70j) ** 2) / 8)
    result = bec_ray.reconstruct(np.random.default_rng(5).normal(image, 0.02), **LAB)
    assert_finds(result, np.array([90 + 70j - z[0, 0] + Z[0, 0]]))


def test_a_core_is_found_though_its_centre_is_unknown():
    image = np.where(abs(Z[..., None] - CORES).min(axis=-1) < 1.2, np.nan, counted(cloud(), 60))
    assert_finds(bec_ray.reconstruct(image, **LAB))


def test_dead_pixels_are_no_core_and_a_core_clipped_at_zero_is_one():
    image = np.random.default_rng(6).normal(cloud(width=1.5, depth=1.6), 0.02)
    image[SHAPES["disk"] > 0.9] = image[SHAPES["disk"] > 0.9].clip(0)
    image[60:63, 70:74] = image[80:82, 85:87] = 0
    assert_finds(bec_ray.reconstruct(image, **LAB))


def test_noise_whose_bumps_are_clipped_is_no_vortex():
    for seed in range(4):
        image = np.rint(240 * counted(SHAPES["disk"], 5, seed)).clip(0, 255)
        assert len(bec_ray.reconstruct(image, **LAB).vortices) == 0


def test_min_probability_only_cuts_the_list():
    image = counted(cloud(depth=0.75), 2)
    every = bec_ray.reconstruct(image, min_probability=0.05, **LAB).vortices
    chances = every["probability"].to_numpy()
    assert chances.min() < 0.5 < chances.max()
    for least, given in ((0.5, None), (0.9, 0.9)):
        listed = bec_ray.reconstruct(image, min_probability=given, **LAB).vortices
        np.testing.assert_equal(listed.to_pydict(), every.filter(chances >= least).to_pydict())


def test_a_mask_hides_its_pixels_as_an_array_a_file_or_a_labs_key(tmp_path, bec_ray_command):
    mask, image = Z.real > -8, counted(cloud(), 40)
    image[~mask] = np.random.default_rng(4).uniform(-9, 9, (~mask).sum())
    np.save(tmp_path / "mask.npy", mask)
    np.save(tmp_path / "shot.npy", image)
    (tmp_path / "lab.toml").write_text('mask = "mask.npy"\npixel_um = 0.5\ntof_ms = 2')
    kept = CORES[CORES.real > -8]
    assert_finds(bec_ray.reconstruct(image, mask=mask, core_um=1.2, **LAB), kept)
    assert_finds(bec_ray.reconstruct(image, lab=tmp_path / "lab.toml"), kept)
    flags = [
        "--pixel-um",
        "0.5",
        "--tof-ms",
        "2",
        "--core-um",
        "1.2",
        "--min-probability",
        "0.6",
        "--no-pictures",
    ]
    files = tmp_path / "shot.npy", "--mask", tmp_path / "mask.npy", "--out", tmp_path / "out"
    assert bec_ray_command("reconstruct", *files, *flags).returncode == 0
    assert_finds(bec_ray.Reconstruction.load(next((tmp_path / "out").rglob("shot*.npz"))), kept)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (LAB | {"mask": np.ones((3, 3))}, "mask must have the image's shape"),
        (LAB | {"min_probability": 50}, "min_probability"),
        (LAB | {"core_um": -1}, "core_um"),
        ({"pixel_x0": 0.1, "core_um": 1}, "core_um needs .*pixel_um"),
    ],
)
def test_bad_help_is_refused(options, message):
    with pytest.raises(bec_ray.InputError, match=message):
        bec_ray.reconstruct(cloud(), **options)


def test_real_rings_hold_no_core_and_frames_without_atoms_cannot_tell(shared_data):
    for number, atoms in (("0160", True), ("0175", True), ("0145", False), ("0146", False)):
        names = (f"{frame}_2020_11_24_{number}.tiff" for frame in ("Image", "Probe", "Background"))
        shot = bec_ray.read_shot([shared_data / "ring_shots" / name for name in names])
        result = bec_ray.reconstruct(shot, pixel_um=1, tof_ms=0)
        assert len(result.vortices) == 0 and (atoms or result.verdict == "undetermined")


def test_a_hole_that_weighs_two_gives_two_along_its_axis():
    def bell(place):
        return np.exp(-0.5 * abs(Z - Z[0, 0] - place) ** 2 / 0.8**2) / (2 * np.pi * 0.8**2)

    sure, doubtful = bell(30.2 + 40.6j) + bell(70.2 + 70.1j) + bell(71.2 + 71.1j), bell(90 + 20j)
    density, nearby = sure + 0.3 * doubtful, (sure > 0.05) + 0.3 * (doubtful > 0.05)
    found, chances = _decode(density, nearby, 2.0)
    for place, chance in ((30.2 + 40.6j, 1), (90 + 20j, 0.3), (70.2 + 70.1j, 1), (71.2 + 71.1j, 1)):
        nearest = abs(found - place).argmin()
        assert abs(found[nearest] - place) < 0.15
        assert chances[nearest] == pytest.approx(chance, abs=0.05)
    assert len(found) == 4


def test_a_mask_reads_alike_from_each_programs_true_and_false(tmp_path):
    mask = Z.real + Z.imag > 9
    np.save(tmp_path / "mask.npy", mask)
    savemat(tmp_path / "mask.mat", {"mask": mask})
    for suffix in ("png", "tif"):
        Image.fromarray(mask).save(tmp_path / f"mask.{suffix}")
    for path in tmp_path.iterdir():
        assert np.array_equal(np.nan_to_num(read_mask(path)) != 0, mask), path
