"""Every format refuses an image that is too large before it takes the memory."""

import gzip
import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
from astropy.io import fits
from PIL import Image

from bec_ray import read_image
from bec_ray.core.errors import LimitError
from bec_ray.files import readers

SIDE = 8200
# Loading any of these as doubles would take 538 MB.
PROGRAM = """
import pathlib, resource, sys
import pyarrow as pa
from bec_ray.core.errors import LimitError
from bec_ray.files.formats import cameras, fits, hdf5, matlab, pictures, text
from bec_ray.files.readers import read_image

pa.set_memory_pool(pa.system_memory_pool())
status = dict(line.split(":") for line in open("/proc/self/status"))
cap = 1024 * int(status["VmData"].split()[0]) + 300 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        read_image(path, index=0 if path.stem == "stack" else None)
    except LimitError:
        print(path.name)
"""


def write_oversized(folder):
    """Headers are whole. Where a reader needs no more, the pixels are left out or are holes."""
    row = ",".join("0" * SIDE)
    (folder / "a.csv").write_text(f"{row}\n" * SIDE)
    (folder / "a.json").write_text("[" + ",".join([f"[{row}]"] * SIDE) + "]")
    zeros = pa.array(np.zeros(700_000))
    pq.write_table(pa.table({f"x{n}": zeros for n in range(100)}), folder / "a.parquet")
    np.lib.format.open_memmap(folder / "stack.npy", "w+", np.float64, (5, SIDE, SIDE))
    header = fits.PrimaryHDU(np.zeros((1, 1))).header
    header["NAXIS1"] = header["NAXIS2"] = SIDE
    (folder / "a.fits.gz").write_bytes(gzip.compress(header.tostring().encode()))
    (folder / "a.pgm").write_text(f"P5 {SIDE} {SIDE} 65535\n")
    for kind, code in (("bmp", "<ii"), ("jpeg", ">HH")):
        Image.new("L", (77, 77)).save(small := io.BytesIO(), kind)
        data = small.getvalue().replace(struct.pack(code, 77, 77), struct.pack(code, SIDE, SIDE))
        (folder / f"a.{kind}").write_bytes(data)
    (folder / "a.ibw").write_bytes(struct.pack("<h130x4i", 5, SIDE, SIDE, 0, 0))
    spe = struct.pack("<42xH612xH788xi1546xI", SIDE, SIDE, 1, 0x1234567)
    (folder / "a.spe").write_bytes(spe.ljust(4100, b"\0"))
    scipy.io.savemat(small := io.BytesIO(), {"shot": {"t": 1, "od": np.zeros((77, 77))}})
    data = small.getvalue().replace(struct.pack("=ii", 77, 77), struct.pack("=ii", SIDE, SIDE))
    packed = zlib.compress(struct.pack("=II", 14, 8 * SIDE**2) + data[136:])
    (folder / "a.mat").write_bytes(data[:128] + struct.pack("=II", 15, len(packed)) + packed)


@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory as Linux does")
def test_oversized_files_are_refused_under_a_cap_on_memory(tmp_path):
    write_oversized(tmp_path)
    done = subprocess.run([sys.executable, "-c", PROGRAM, tmp_path], capture_output=True, text=True)
    assert done.stdout.split() == sorted(path.name for path in tmp_path.iterdir()), done.stderr
    for path in tmp_path.iterdir():
        path.unlink()


def test_labels_do_not_count_toward_the_limit(monkeypatch):
    monkeypatch.setattr(readers, "MAX_PIXELS", 400)
    values = np.random.default_rng(0).random((21, 20))
    lines = [",".join(map(str, [n, *row])) for n, row in enumerate(values)]
    header = ["# A title that is longer than a row is wide", ",".join(map(str, ["", *range(20)]))]
    assert (read_image(io.BytesIO("\n".join(header + lines[:20]).encode())) == values[:20]).all()
    with pytest.raises(LimitError, match="21 × 20"):
        read_image(io.BytesIO("\n".join(header + lines).encode()))


@pytest.mark.parametrize("compressed", [False, True])
def test_a_large_matlab_struct_within_the_limit_is_read(monkeypatch, compressed):
    monkeypatch.setattr(readers, "MAX_PIXELS", 400)
    shot = {"name": "first", "more": {"t": 2, "none": []}, "od": np.eye(20)}
    scipy.io.savemat(file := io.BytesIO(), {"shot": shot}, do_compression=compressed)
    assert (read_image(file) == np.eye(20)).all()
