"""CPU time and peak memory to read each format, at a usual size and at ten times the pixels.

    python benchmarks/reading.py

Images are cubes of three 16-bit frames, or one frame where the format has no stacks.
"""

import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.io
import tifffile
from astropy.io import fits

from bec_ray import read_image, sine_gordon
from bec_ray.latent.inputs import load_phases


def write_hdf5(path: Path, values: np.ndarray) -> None:
    with h5py.File(path, "w") as file:
        file["frames"] = values


def write_text(path: Path, values: np.ndarray) -> None:
    table = pa.table(list(values.T), names=[f"x{i}" for i in range(values.shape[1])])
    pyarrow.csv.write_csv(table, path)


WRITERS = {
    "fits": partial(fits.writeto, overwrite=True),
    "tif": partial(tifffile.imwrite, photometric="minisblack"),
    "npy": np.save,
    "mat": lambda path, cube: scipy.io.savemat(path, {"frames": cube}),
    "h5": write_hdf5,
    "png": lambda path, cube: path.write_bytes(imagecodecs.png_encode(cube[0], level=1)),
    "csv": lambda path, cube: write_text(path, cube[0]),
}


def cost(read: Callable[[], object]) -> str:
    """Arrow's own buffers are not in the peak."""
    tracemalloc.start()
    read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.process_time()
    read()
    return f"{time.process_time() - start:7.3f} s {peak / 1e6:5.0f} MB"


def main(folder: Path) -> None:
    random = np.random.default_rng(0)
    cubes = [
        np.array([n + random.integers(0, 50, (side, side)) for n in (3000, 4000, 100)], np.uint16)
        for side in (1024, 3238)
    ]
    print(f"{'images':8}{'1024²':>18}{'3238²':>19}")
    for suffix, write in WRITERS.items():
        path, costs = folder / f"shot.{suffix}", []
        for cube in cubes:
            write(path, cube)
            costs.append(cost(partial(read_image, path)))
        print(f"{suffix:8}", *costs, flush=True)
    print(f"{'phases':8}{'10⁵ shots':>18}{'10⁶ shots':>19}")
    phases = sine_gordon.sample(3, shots=10**6).astype(np.float32)
    for suffix, write in (("npy", np.save), ("csv", write_text)):
        path, costs = folder / f"phases.{suffix}", []
        for shots in (10**5, 10**6):
            write(path, phases[:shots])
            costs.append(cost(partial(load_phases, [path], pixel_um=2)))
        print(f"{suffix:8}", *costs, flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
