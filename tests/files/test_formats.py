import io
import pickle
import struct
import tracemalloc
import zlib

import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from bec_ray import InputError, read_image, read_shot
from bec_ray.core.errors import LimitError

IMAGE = np.random.default_rng(0).integers(0, 60000, (24, 31)).astype(np.uint16)
SHAPES = array_shapes(min_dims=2, max_dims=2, min_side=5, max_side=12)


@given(arrays(st.sampled_from(["u1", "u2", "i2", "i4", "f4", "f8"]), SHAPES))
def test_every_format_round_trips(writers, tmp_path_factory, values):
    folder = tmp_path_factory.mktemp("formats")
    expected = np.where(np.isfinite(values), values.astype(float), np.nan)
    for name, write in writers.items():
        if values.dtype.kind == "u" or not name.endswith(".png"):
            write(folder / name, values)
            np.testing.assert_array_equal(read_image(folder / name), expected, name)
            stream = io.BytesIO((folder / name).read_bytes())
            for _ in range(2):  # it is left open, and read from its start
                np.testing.assert_array_equal(read_image(stream), expected, name)


def test_a_file_cut_anywhere_gives_one_line_or_the_whole_answer(writers, tmp_path):
    cube = np.stack([IMAGE // 100 + 900, IMAGE // 100 + 2000, IMAGE // 10000])
    for name, write in writers.items():
        path = tmp_path / name
        write(path, IMAGE if name.endswith(".png") else cube)
        data, whole = path.read_bytes(), read_image(path)
        for length in np.linspace(0, len(data) - 1, 40).astype(int):
            path.write_bytes(data[:length])
            try:
                np.testing.assert_array_equal(read_image(path), whole, f"{name} at {length}")
            except InputError as error:
                assert str(error).startswith(str(path)) and "\n" not in str(error)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([Trap(), 1], object))
    np.savez(tmp_path / "b.npz", od=np.array([Trap()], object))
    (tmp_path / "c.npy").write_bytes(pickle.dumps(Trap()))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="pickle"):
            read_image(path)


def test_limits_are_checked_before_memory_is_taken(tmp_path):
    side = 9000
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (side, side))
    tifffile.imwrite(
        tmp_path / "a.tif", shape=(3, side, side), dtype="u1", photometric="minisblack"
    )
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("od", (10**6, 10**6), "f8", chunks=(64, 64))
        file.create_dataset("stack", (10**6, 64, 64), "f8", chunks=(1, 64, 64))
    png = imagecodecs.png_encode(IMAGE)
    (tmp_path / "a.png").write_bytes(png[:16] + struct.pack(">II", side, side) + png[24:])
    tracemalloc.start()
    for name, array in [("a.npy", None), ("a.tif", None), ("a.png", None), ("a.h5", "od")]:
        with pytest.raises(LimitError, match="8192 × 8192"):
            read_image(tmp_path / name, array=array)
    with pytest.raises(LimitError, match="4,096,000,000 values"):
        read_image(tmp_path / "a.h5", array="stack")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7


def test_a_lower_limit_holds_for_formats_that_hide_their_size(tmp_path):
    cell = np.empty(1, object)
    cell[0] = np.zeros((300, 300))
    scipy.io.savemat(tmp_path / "a.mat", {"c": cell}, do_compression=True)
    np.savetxt(tmp_path / "a.txt", IMAGE)
    for path in tmp_path.iterdir():
        with pytest.raises(LimitError):
            read_image(path, limit=500)


def test_several_arrays_are_listed_and_a_flag_settles_it(tmp_path):
    np.savez(tmp_path / "a.npz", od=IMAGE, fit=IMAGE + 1, x=np.arange(31), hold_ms=2.5)
    with pytest.raises(InputError, match=r"od \(24 × 31\), fit \(24 × 31\).*`array`"):
        read_image(tmp_path / "a.npz")
    with pytest.raises(InputError, match=r"no array 'OD'. It holds od"):
        read_image(tmp_path / "a.npz", array="OD")
    shot = read_shot(tmp_path / "a.npz", array="fit")
    assert (shot.image == IMAGE + 1).all() and shot.variables == {"hold_ms": 2.5}


def test_colour_needs_a_channel_and_grey_does_not(tmp_path):
    colour = np.stack([IMAGE, IMAGE // 2, IMAGE // 3], axis=-1)
    (tmp_path / "colour.png").write_bytes(imagecodecs.png_encode(colour))
    tifffile.imwrite(tmp_path / "colour.tif", colour, photometric="rgb")
    tifffile.imwrite(
        tmp_path / "planes.tif", colour.transpose(2, 0, 1), photometric="rgb", planarconfig=2
    )
    assert (read_image(tmp_path / "planes.tif", channel="green") == IMAGE // 2).all()
    (tmp_path / "grey.png").write_bytes(imagecodecs.png_encode(np.stack([IMAGE] * 4, axis=-1)))
    assert (read_image(tmp_path / "grey.png") == IMAGE).all()
    for name in ("colour.png", "colour.tif"):
        with pytest.raises(InputError, match=r"colour picture.*`channel`"):
            read_image(tmp_path / name)
        assert (read_image(tmp_path / name, channel="green") == IMAGE // 2).all()


def test_a_stack_is_read_shot_by_shot_only_when_asked(tmp_path):
    for frame in range(5):
        tifffile.imwrite(tmp_path / "a.tif", IMAGE + frame, append=True)
    with pytest.raises(InputError, match=r"5 × 24 × 31.*`stack`"):
        read_image(tmp_path / "a.tif")
    assert (read_image(tmp_path / "a.tif", index=3) == IMAGE + 3).all()
    with pytest.raises(InputError, match="Check the path"):
        read_image(tmp_path / "b.tif", index=3)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_matlab_object_beside_the_image_is_passed_over(compressed):
    def element(kind, data):
        return struct.pack("=II", kind, len(data)) + data + bytes(-len(data) % 8)

    scipy.io.savemat(image := io.BytesIO(), {"od": IMAGE}, do_compression=compressed)
    scipy.io.savemat(handle := io.BytesIO(), {"x": np.ones((6, 1), np.uint32)})
    names = b"".join(element(1, name) for name in (b"taken", b"MCOS", b"datetime"))
    stored = element(14, element(6, struct.pack("=II", 17, 0)) + names + handle.getvalue()[128:])
    if compressed:
        stored = struct.pack("=II", 15, len(packed := zlib.compress(stored))) + packed
    file = io.BytesIO(image.getvalue()[:128] + stored + image.getvalue()[128:])
    assert (read_image(file) == IMAGE).all()


def test_hdf5_never_reads_another_file(tmp_path):
    IMAGE.tofile(tmp_path / "secret.bin")
    with h5py.File(tmp_path / "secret.h5", "w") as file:
        file["od"] = IMAGE
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["link"] = h5py.ExternalLink(str(tmp_path / "secret.h5"), "od")
        outside = [(str(tmp_path / "secret.bin"), 0, IMAGE.nbytes)]
        file.create_dataset("raw", IMAGE.shape, IMAGE.dtype, external=outside)
    with pytest.raises(InputError, match="no 2D array"):
        read_image(tmp_path / "a.h5")


def test_a_fits_header_gives_the_scan_variables(tmp_path):
    header = fits.Header({"HOLD_MS": 12.5, "HIERARCH final depth": 3, "NOTE": "=1+1"})
    fits.writeto(tmp_path / "a.fits", IMAGE, header)
    variables = read_shot(tmp_path / "a.fits").variables
    assert variables == {"HOLD_MS": 12.5, "final depth": 3, "NOTE": "=1+1"}


def test_real_files_give_their_known_answers(shared_data):
    assert read_image(shared_data / "camera_text" / "newB.asc").shape == (256, 256)
    picture = next((shared_data / "interference").glob("*.mat"))
    assert (read_image(picture) == scipy.io.loadmat(picture)["rho_tof"]).all()
    shot = read_shot(next((shared_data / "absorption_fits").glob("*.fits")))
    theirs = np.load(shared_data / "absorption_fits" / "Test_Image_OD.npy")
    compared = np.isfinite(shot.image) & (theirs > -0.69) & (theirs < 5)
    assert shot.masked == {"no light": 40643, "opaque": 20885}
    assert compared.sum() > 150_000 and abs(shot.image - theirs)[compared].max() < 1e-14
