"""`bec-ray adapt` on three experiments at or beyond the edge of the shipped networks' range.

    python benchmarks/adapt.py OUT [EXPERIMENT] [FLAGS OF ADAPT]

Each prints the errors of the shipped and the adapted model, on simulations of our own. The fringes
reach `adapt` through unlabelled shots only.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from bec_ray.evaluation.config import SimulatedConfig
from bec_ray.scenes.lab import seeded

GAS = {"axial_hz": 500, "pixel_um": 0.8, "imaged_fraction": 0.4}
EXPERIMENTS = {
    "defocus": GAS
    | {"box_um": [30, 30], "atoms": 30_000, "tof_ms": 6}
    | {"numerical_aperture": 0.3, "defocus_um": 25},
    "fringes": GAS | {"ring_um": [10, 36], "atoms": 36_000, "tof_ms": 5, "psf_um": 0.6},
    "in-trap": GAS
    | {"trap_hz": [12, 16], "atoms": 25_000, "tof_ms": 0, "pixel_um": 0.5}
    | {"numerical_aperture": 0.4, "defocus_um": 6},
}


def write_shots(keys: dict, folder: Path) -> None:
    """With two patterns of fringes, each a fifth of the cloud's density."""
    lab, random = SimulatedConfig(**keys).simulated(), np.random.default_rng(7)
    folder.mkdir(exist_ok=True)
    with seeded(7):
        for number, gas in enumerate(lab.gases(2)):
            image = lab.shot(gas).image
            y, x = np.indices(image.shape)
            for phase in (0.8 * x + 0.3 * y, 0.2 * x - 0.55 * y):
                image = image + 0.2 * lab.density * np.cos(phase + random.uniform(0, 7))
            np.save(folder / f"{number}.npy", image)


if __name__ == "__main__":
    out, *flags = sys.argv[1:]
    for name in [flags.pop(0)] if flags and flags[0] in EXPERIMENTS else EXPERIMENTS:
        (folder := Path(out, name)).mkdir(parents=True, exist_ok=True)
        lines = (f"{key} = {value}\n" for key, value in EXPERIMENTS[name].items())
        (folder / "lab.toml").write_text("".join(lines), "utf-8")
        command = ["adapt", "--config", folder / "lab.toml", "--out", folder / "model", *flags]
        if name == "fringes":
            write_shots(EXPERIMENTS[name], folder / "shots")
            command += ["--shots", folder / "shots"]
        print(name, flush=True)
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "bec_ray", *command], check=True)
        print(f"{time.perf_counter() - start:.0f} s\n")
