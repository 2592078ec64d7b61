"""Files as cameras and control systems write them, against the counts that went in."""

import io
import struct
import zlib

import h5py
import hdf5plugin
import numpy as np
import pytest
import scipy.io
import tifffile
from astropy.io import fits
from PIL import Image, ImageOps

from bec_ray import InputError, Lab, read_image, read_shot
from bec_ray.files.sources import find_sources, read_source

Y, X = np.mgrid[-20:20, -24:24]
CLOUD = np.exp(-(X**2 + Y**2) / 120)
COUNTS = np.random.default_rng(0).poisson(200 + 3000 * CLOUD).astype("u2")
GREY = (COUNTS // 16).astype("u1")


def saved(write, *arguments, **options):
    write(stream := io.BytesIO(), *arguments, **options)
    return stream


def png(values, bits):
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = [b"IHDR" + struct.pack(">2I5B", 48, 40, 16, 0, 0, 0, 0), b"sBIT" + bytes([bits])]
    chunks += [b"IDAT" + zlib.compress(rows), b"IEND"]
    parts = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return io.BytesIO(b"\x89PNG\r\n\x1a\n" + b"".join(parts))


def shots_in(path, **keys):
    lab = Lab(stack=True, **keys)
    return [read_source(source, lab) for source in find_sources([path], lab).sources]


@pytest.mark.parametrize(("counts", "bits"), [(COUNTS, 12), (COUNTS // 16, 8), (COUNTS // 16, 12)])
def test_a_stretched_png_gives_its_counts(counts, bits):
    wide = counts << 16 - bits
    for stored in (wide, wide | wide >> bits, np.rint(counts * (65535 / (2**bits - 1))), counts):
        np.testing.assert_array_equal(read_image(png(stored, bits)), counts)


def test_a_tiffs_palette_and_white_zero_are_applied_unless_imagej_wrote_them():
    order = np.random.default_rng(1).permutation(256)
    palette = np.tile(np.argsort(order) * 257, (3, 1)).astype("u2")
    colours = palette * np.array([[1], [0], [1]], "u2")
    for values, options in [
        (255 - GREY, {"photometric": "miniswhite"}),
        (order[GREY].astype("u1"), {"photometric": "palette", "colormap": palette}),
        (GREY, {"imagej": True, "colormap": colours}),
    ]:
        np.testing.assert_array_equal(read_image(saved(tifffile.imwrite, values, **options)), GREY)
    with pytest.raises(InputError, match="colour picture"):
        read_image(saved(tifffile.imwrite, GREY, photometric="palette", colormap=colours))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_as_its_tag_says(orientation):
    picture = Image.fromarray(GREY)
    picture.getexif()[274] = orientation
    shown = np.asarray(ImageOps.exif_transpose(picture))
    options = {"extratags": [(274, "H", 1, orientation)], "photometric": "minisblack"}
    np.testing.assert_array_equal(read_image(saved(tifffile.imwrite, GREY, **options)), shown)
    stack = saved(tifffile.imwrite, np.stack([GREY * 0, GREY]), **options)
    np.testing.assert_array_equal(read_image(stack, index=1), shown)
    shot = read_shot(saved(picture.save, "JPEG", quality=100, exif=picture.getexif()))
    assert abs(shot.image - shown).max() <= 2 and "lossy" in shot.notes[0]


def test_a_folder_of_other_formats_is_read_without_its_previews(tmp_path):
    fits.writeto(tmp_path / "a.fits.gz", GREY)
    Image.fromarray(GREY).save(tmp_path / "a.jpg")
    Image.fromarray(GREY).save(tmp_path / "b.bmp")
    (tmp_path / "c.pgm").write_bytes(b"P5\n# 12 bits\n48 40\n4095\n" + GREY.astype(">u2").tobytes())
    np.savetxt(tmp_path / "d.pgm", GREY, "%d", header="P2 48 40 250", comments="")
    for name, plugin in (("e", hdf5plugin.Blosc), ("f", hdf5plugin.Zstd), ("g", hdf5plugin.LZ4)):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.create_dataset("od", data=GREY, **plugin())
    found = find_sources([tmp_path], Lab())
    assert [source.name for source in found.sources] == list("abcdefg")
    assert found.notes == ["Passed over 1 as previews of other files: a.jpg."]
    for source in found.sources:
        np.testing.assert_array_equal(read_source(source, Lab()).image, GREY)


@pytest.mark.parametrize("order", "<>")
def test_an_igor_wave_has_its_first_dimension_along_x(order):
    data, note = COUNTS.astype(f"{order}f4").tobytes(), b"hold_ms:2.5\rtrap=box;"
    header = struct.pack(f"{order}hhiii48x", 5, 0, 320 + len(data), 0, len(note))
    wave = struct.pack(f"{order}12xih8xh32s8x4i", COUNTS.size, 2, 1, b"od", 48, 40, 0, 0)
    shot = read_shot(io.BytesIO(header + wave.ljust(320, b"\0") + data + note))
    assert (shot.image == COUNTS).all() and shot.variables == {"hold_ms": 2.5, "trap": "box"}


def test_a_princeton_files_time_stamps_are_not_taken_for_pixels():
    size, header = COUNTS.nbytes, bytearray(4100)
    fields = ("h", 108, 3), ("f", 1992, 3), ("Q", 678, 4116 + 2 * size), ("I", 2996, 0x1234567)
    for code, at, value in fields:
        struct.pack_into(f"<{code}", header, at, value)
    footer = (
        f'<SpeFormat xmlns="spe"><DataFormat><DataBlock type="Frame" count="2" stride="{size + 8}">'
        f'<DataBlock width="48" height="40" stride="{size}"/></DataBlock></DataFormat></SpeFormat>'
    )
    frames = b"".join((COUNTS + n).astype("<u2").tobytes() + b"stamp..." for n in range(2))
    assert (read_image(io.BytesIO(header + frames + footer.encode()), index=1) == COUNTS + 1).all()


def test_real_andor_and_princeton_files_give_their_known_counts(shared_data):
    folder = shared_data / "camera_formats"
    image = read_image(folder / "image.sif")
    assert image.shape == (512, 512) and image.sum() == pytest.approx(235_293_252.3, abs=1)
    assert image[0, :3] == pytest.approx([887, 881.25, 875.65], abs=0.01)
    values = read_shot(folder / "image.sif").variables
    assert (values["ExposureTime"], values["DetectorTemperature"]) == (1, -100)
    assert np.isfinite(read_image(folder / "other.sif")).all()
    frames = shots_in(folder / "stack.spe")
    assert len(frames) == 5 and (frames[0].image == np.load(folder / "stack_frame0.npy")).all()
    for name in ("image.sif", "stack.spe"):
        for length in (50, 400, 3000, 100_000):
            with pytest.raises(InputError, match=r"truncated|unknown kind"):
                read_image(io.BytesIO((folder / name).read_bytes()[:length]), index=0)


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_a_camera_in_the_top_bits_has_its_clipped_pixels_masked(bits):
    top = 2**bits - 1
    frames = np.minimum(np.rint([0.5 * top * CLOUD + 9, 1.1 * top * CLOUD + 9, 0 * CLOUD]), top)
    shot = read_shot(saved(np.save, frames.astype("u2") << 16 - bits), frames="atoms,probe,dark")
    assert shot.masked == {"saturated": (frames[1] == top).sum()}


@pytest.mark.parametrize("fault", ["marked", "atoms", "probe", "dark", "zeros"])
def test_a_labscript_shot_that_lost_a_frame_fails_and_its_other_camera_does_not(tmp_path, fault):
    frames = {"atoms": 4000 - COUNTS, "probe": 4000 + 0 * COUNTS, "dark": 0 * COUNTS + 9}
    with h5py.File(path := tmp_path / "shot.h5", "w") as file:
        for role, frame in frames.items():
            file[f"images/top/absorption/{role}"] = frame
            lost = np.empty(0) if role == fault else frame * (fault != "zeros" or role != "atoms")
            file[f"images/side/absorption/{role}"] = lost
        file["images/top"].attrs["failed_shot"] = False
        file["images/side"].attrs["failed_shot"] = fault == "marked"
    assert np.isfinite(read_image(path, array="top")).all()
    with pytest.raises(InputError, match="the camera lost"):
        read_image(path, array="side")


@pytest.mark.parametrize("count", [4, 40, 60])
@pytest.mark.parametrize("axis", [0, 2])
def test_a_matlab_stack_counts_its_shots_along_either_end(tmp_path, count, axis):
    stack = [COUNTS * (1 + n / count) for n in range(count)]
    scipy.io.savemat(tmp_path / "a.mat", {"od": np.stack(stack, axis), "t": np.arange(count)})
    shots = shots_in(tmp_path)
    np.testing.assert_array_equal([shot.image for shot in shots], stack)
    assert shots[3].variables == {"t": 3}


def test_a_stack_whose_values_do_not_tell_its_axes_needs_a_flag(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"od": np.ones((20, 1, 30)) * CLOUD[20, :, None]})
    with pytest.raises(InputError, match="`stack_axis` last"):
        shots_in(tmp_path)
    assert [len(shots_in(tmp_path, stack_axis=end)) for end in ("first", "last")] == [20, 30]


def test_a_matlab_cell_array_or_struct_array_is_a_stack(tmp_path):
    cells = np.empty(3, object)
    cells[:] = COUNTS, np.zeros((0, 0)), COUNTS + 1
    scipy.io.savemat(tmp_path / "a.mat", {"od": cells, "hold": [1, 4, 9]})
    records = np.array(list(zip(cells, [1, 4, 9], strict=True)), [("od", "O"), ("hold", "O")])
    scipy.io.savemat(tmp_path / "b.mat", {"shots": records})
    shots = shots_in(tmp_path)
    assert [shot.variables for shot in shots] == [{"hold": hold} for hold in (1, 4, 9)] * 2
    assert all((shots[n].image == COUNTS + 1).all() for n in (2, 5))
    with pytest.raises(InputError, match="Pass `stack`"):
        read_image(tmp_path / "a.mat")
