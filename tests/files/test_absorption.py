from itertools import permutations

import h5py
import numpy as np
import pytest
import tifffile
from scipy.special import lambertw

from bec_ray import InputError, Lab, read_image, read_shot
from bec_ray.files.sources import find_sources, read_source

Y, X = np.mgrid[:96, :128]
OD = 1.5 * np.exp(-((X - 70) ** 2 + (Y - 45) ** 2) / 150)
BEAM = 20000 * np.exp(-((X - 60) ** 2 + (Y - 50) ** 2) / 12000)
DARK = 500 + np.random.default_rng(0).integers(0, 9, OD.shape)
ROLES = ("atoms", "probe", "dark")


def cube(od=OD, light=BEAM, probe=BEAM):
    return np.rint([light * np.exp(-od) + DARK, probe + DARK, DARK]).astype(np.uint16)


def saved(folder, frames, name="shot.npy"):
    np.save(folder / name, frames)
    return folder / name


def test_a_cube_gives_optical_density_in_every_format(writers, tmp_path):
    for name, write in writers.items():
        if not name.endswith(".png"):
            write(tmp_path / name, np.moveaxis(cube(), 0, 2) if ".mat" in name else cube())
            shot = read_shot(tmp_path / name)
            assert abs(shot.image - OD).max() < 1e-3 and "uncalibrated" in shot.unit


def test_three_files_give_the_same(tmp_path):
    paths = [tmp_path / f"{number}.tif" for number in range(3)]
    for path, frame in zip(paths, cube(), strict=True):
        tifffile.imwrite(path, frame)
    expected = read_image(saved(tmp_path, cube()))
    assert (read_image(paths) == expected).all()
    assert (read_image(paths[::-1], frames="dark,probe,atoms") == expected).all()
    assert (read_image(dict(zip(ROLES, paths, strict=True))) == expected).all()


@pytest.mark.parametrize("drift", [0.9, 1, 1.1])
@pytest.mark.parametrize("od", [OD, OD / 8, OD + 0.4])
def test_only_the_right_order_passes_unasked(tmp_path, od, drift):
    frames = cube(od, BEAM * drift)
    expected = read_image(saved(tmp_path, frames))
    for order in list(permutations(range(3)))[1:]:
        path = saved(tmp_path, frames[list(order)])
        with pytest.raises(InputError, match=r"are not atoms, probe, dark.*`frames`"):
            read_image(path)
        assert (read_image(path, frames=",".join(ROLES[i] for i in order)) == expected).all()


def test_three_densities_are_not_taken_for_raw_frames(tmp_path):
    with pytest.raises(InputError, match="`stack`"):
        read_image(saved(tmp_path, [OD + 1, OD + 1.5, OD + 0.5]))


@pytest.mark.parametrize(
    "names", [("atoms", "probe", "background"), ("atoms", "background", "dark")]
)
def test_labscripts_background_is_whichever_frame_is_left(tmp_path, names):
    with h5py.File(tmp_path / "shot.h5", "w") as file:
        file.create_group("globals").attrs.update({"hold_ms": 20, "ramp": [1, 2], "trap": "odt"})
        file["devices/card/table"] = np.zeros((40, 8))
        for name, frame in zip(names, cube(), strict=True):
            file[f"images/top/absorption/{name}"] = frame
    shot = read_shot(tmp_path / "shot.h5")
    assert abs(shot.image - OD).max() < 1e-3
    assert shot.variables == {"hold_ms": 20, "trap": "odt"}
    with h5py.File(tmp_path / "shot.h5", "a") as file:
        file.copy("images/top", "images/side")
    with pytest.raises(InputError, match=r"images/side/absorption/atoms.*`array`"):
        read_image(tmp_path / "shot.h5")
    assert (read_image(tmp_path / "shot.h5", array="side") == shot.image).all()


def test_frames_with_other_names_are_named_by_the_user(tmp_path):
    np.savez(tmp_path / "a.npz", **dict(zip("BCA", cube(), strict=True)))
    with pytest.raises(InputError, match="atoms=NAME"):
        read_image(tmp_path / "a.npz")
    assert abs(read_image(tmp_path / "a.npz", frames="dark=A,atoms=B,probe=C") - OD).max() < 1e-3


def test_bad_pixels_are_masked_and_counted_and_counts_never_wrap(tmp_path):
    frames = cube()
    frames[1, 0, :5], frames[0, 1, :3], frames[1, 2, :2] = 0, 0, 65535
    shot = read_shot(saved(tmp_path, frames))
    assert shot.masked == {"no light": 5, "opaque": 3, "saturated": 2}
    assert np.isnan(shot.image).sum() == 10 and np.nanmax(abs(shot.image - OD)) < 1e-3
    twelve_bits = np.minimum(cube() // 5, 4095)
    assert read_shot(saved(tmp_path, twelve_bits)).masked == {
        "saturated": (twelve_bits == 4095).any(axis=0).sum()
    }


def test_a_calibrated_lab_recovers_the_column_density(tmp_path):
    """The frames come from solving Beer and Lambert's law with saturation, dI/dz = −nσI/(a + s)."""
    (tmp_path / "lab.toml").write_text(
        "alpha = 1.3\nsaturation_counts = 9000\ndetuning_mhz = 3.0335\nimaged_fraction = 0.25\n"
    )
    density, a = 60 * OD, 1.3 * (1 + 1)  # the detuning is Γ/2
    s = BEAM / 9000 / a
    light = 9000 * a * lambertw(s * np.exp(s - 0.25 * density * 0.29067 / a)).real
    shot = read_shot(saved(tmp_path, cube(0, light)), tmp_path / "lab.toml")
    assert shot.unit == "atoms/µm²" and abs(shot.image - density).max() < 0.03
    with pytest.raises(InputError, match=r"both `alpha` .* and saturation_counts"):
        Lab(alpha=1.3)


def test_drift_and_fringes_are_corrected_only_on_request(tmp_path):
    path = saved(tmp_path, cube(light=1.06 * BEAM))
    assert np.median(read_image(path) - OD) == pytest.approx(-np.log(1.06), abs=1e-3)
    assert abs(read_image(path, correct_drift=True) - OD).max() < 3e-3

    def fringed(phase):
        return BEAM * (1 + 0.15 * np.cos(0.5 * X + 0.2 * Y + phase))

    path = saved(tmp_path, cube(OD, fringed(0.3), fringed(2)))
    references = saved(tmp_path, [fringed(phase) + DARK for phase in range(5)], "references.npy")
    assert abs(read_image(path) - OD).max() > 0.2
    assert abs(read_image(path, references=references) - OD).max() < 5e-3
    saved(tmp_path, [fringed(2) + DARK] * 2, "references.npy")  # replaced while the program runs
    assert abs(read_image(path, references=references) - OD).max() > 0.2


def test_a_flag_overrides_the_labs_way_of_giving_the_pixel(tmp_path):
    (tmp_path / "lab.toml").write_text("camera_pixel_um = 13\nmagnification = 20\nroi = [0,0,9,9]")
    assert Lab.of(tmp_path / "lab.toml").object_pixel_um == 0.65
    assert Lab.of(tmp_path / "lab.toml", magnification=10).object_pixel_um == 1.3
    assert Lab.of(tmp_path / "lab.toml", pixel_um=2).object_pixel_um == 2
    assert Lab.of(Lab(pixel_um=2), camera_pixel_um=13, magnification=20).object_pixel_um == 0.65
    assert Lab.from_dict({"roi": "0, 0, 9, 9"}).roi == Lab.of(tmp_path / "lab.toml").roi
    with pytest.raises(InputError, match="Did you mean 'magnification'"):
        Lab.of(magnifcation=2)


@pytest.mark.parametrize(
    "names",
    [
        "Image_7 Probe_7 Background_7",
        "7_signal 7_reference 7_bkgd",
        "shot7 shot7_probe shot7_dark",
        "image7 image7_ref image7_bg",
        "AtomImage7 LightImage7 DarkImage7",
        "7-PWA 7-PWOA 7-DF",
        "probe_with_atoms_7 probe_without_atoms_7 dark_field_7",
        "img_7_withAtoms img_7_noAtoms img_7_noProbe",
    ],
)
def test_files_and_arrays_pair_under_a_labs_usual_words(tmp_path, names):
    for name, frame in zip(names.split(), cube(), strict=True):
        saved(tmp_path, frame, f"{name}.npy")
    (source,) = find_sources([tmp_path], Lab()).sources
    assert abs(read_source(source, Lab()).image - OD).max() < 1e-3
    np.savez(tmp_path / "one.npz", **dict(zip(names.split(), cube(), strict=True)))
    assert abs(read_image(tmp_path / "one.npz") - OD).max() < 1e-3


def test_an_image_is_a_density_unless_its_fellows_are_raw_frames(tmp_path):
    for name in ("Image_1", "Image_2"):
        saved(tmp_path, OD, f"{name}.npy")
    assert [source.problem for source in find_sources([tmp_path], Lab()).sources] == [None, None]
    saved(tmp_path, OD, "Probe_1.npy")
    whole, lone = find_sources([tmp_path], Lab()).sources
    assert len(whole.files) == 2 and "not one each" in lone.problem


def test_a_real_labs_triples_pair_as_they_are_named(shared_data):
    folder = shared_data / "ring_shots"
    depths = [read_source(source, Lab()).image for source in find_sources([folder], Lab()).sources]
    rings = [np.nanpercentile(depth, 99) for depth in depths]
    assert len(depths) == 4 and min(rings[2:]) > max(rings[:2])
