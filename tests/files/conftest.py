import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
from astropy.io import fits


def _hdf5(path, values):
    with h5py.File(path, "w") as file:
        file["camera/shot"], file["exposure"] = values, 0.1


def _matlab_73(path, values):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["od"] = values.T
        kind = {"float64": "double", "float32": "single"}.get(values.dtype.name, values.dtype.name)
        file["od"].attrs["MATLAB_class"] = np.bytes_(kind)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def _numpy(save):
    def write(path, values):
        with path.open("wb") as file:
            save(file, values)

    return write


@pytest.fixture(scope="session")
def writers():
    """How each binary format's usual library saves an array, by the file's name."""
    return {
        "a.npy": _numpy(np.save),
        "big-endian.NPY": _numpy(lambda f, v: np.save(f, v.astype(v.dtype.newbyteorder(">")))),
        "a.npz": _numpy(lambda file, v: np.savez_compressed(file, od=v, hold_ms=3.0)),
        "a.fits": lambda path, v: fits.writeto(path, v, overwrite=True),
        "extension.FIT": lambda path, v: fits.HDUList(
            [fits.PrimaryHDU(), fits.ImageHDU(v)]
        ).writeto(path, overwrite=True),
        "a.tif": lambda path, v: tifffile.imwrite(path, v, photometric="minisblack"),
        "lzw é.TIFF": lambda path, v: tifffile.imwrite(
            path, v, photometric="minisblack", compression="lzw", byteorder=">", metadata=None
        ),
        "a.mat": lambda path, v: scipy.io.savemat(path, {"od": v, "t": 2}, do_compression=True),
        "struct.mat": lambda path, v: scipy.io.savemat(path, {"shot": {"od": v, "name": "x"}}),
        "v73.mat": _matlab_73,
        "a.h5": _hdf5,
        "a.png": lambda path, v: path.write_bytes(imagecodecs.png_encode(v)),
    }
