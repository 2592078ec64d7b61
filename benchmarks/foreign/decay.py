"""A run of shots of decaying turbulence: a stirred disk, a damped hold, a flight and a camera.

Each gas is photographed at every hold time, so a split's mean numbers are correlated. A true vortex
is a winding of the phase at release, where the gas without vortices has a quarter of its density.
"""

from pathlib import Path

import numpy as np

from foreign.flight import ORDINARY, PIXEL_UM
from foreign.scoring import windings

HOLDS_MS = (2, 5, 10, 15, 20, 30, 45, 60, 80, 100)
TOF_MS, AXIAL_HZ, DAMPING = 6, 500, 0.1
# The seed, the gases, their radius and healing length in µm, and their vortices at the start
SPLITS = {"validation": (2011, 10, 16.0, 0.64, 26), "test": (2044, 30, 17.5, 0.6, 24)}


def simulate(folder: Path, split: str) -> dict[str, float | str]:
    """Write any gas that `folder`/shots and /truth lack, and give the lab's keys."""
    for part in ("shots", "truth"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    truths = [folder / "truth" / f"{number}.npz" for number in range(SPLITS[split][1])]
    for number, path in enumerate(truths):
        if not path.exists():
            np.savez(path, **_gas(folder / "shots", split, number))
    return {
        "pixel_um": PIXEL_UM,
        "psf_um": ORDINARY.blur_um,
        "tof_ms": TOF_MS,
        "axial_hz": AXIAL_HZ,
        "atoms": round(np.mean([np.load(path)["atoms"] for path in truths])),
        "trap": "box",
    }


def _gas(shots: Path, split: str, number: int) -> dict[str, np.ndarray]:
    from foreign import release  # reading a stored run needs no PyGPE
    from foreign.fields import DT, MS, evolve

    seed, _, radius, healing, count = SPLITS[split]
    random = np.random.default_rng([seed, number])
    mu, axis = healing**-2 * random.lognormal(0, 0.05), release.centred(112)
    trap = mu * release.potential("disk", axis + 1j * axis[:, None], radius, random)
    ground = abs(evolve(np.sqrt(np.maximum(mu - trap, 0)), trap, [1] * 30, -1j * DT))
    density = mu / release.coupling(AXIAL_HZ)
    psi = release.stirred(ground, mu, random.poisson(count), density, random)
    inside, pixels = (ground**2 > release.WALL_SHARE * mu)[1:, 1:], np.arange(-32, 32, PIXEL_UM)
    fields = []
    for hold_ms, span in zip(HOLDS_MS, np.diff(HOLDS_MS, prepend=0), strict=True):
        psi = evolve(psi, trap, [1] * round(span * MS / DT), DT, DAMPING)
        # Damping has removed the thermal sound, which a real gas keeps.
        fields.append(psi * release.stirred(ground, mu, 0, density, random) / ground)
        flown = abs(release.flown(fields[-1], mu, TOF_MS, AXIAL_HZ, 0)) ** 2 / mu
        image = ORDINARY(flown, release.centred(len(flown)), (pixels, pixels), random)
        np.save(shots / f"shot_{number:03}_hold_{hold_ms}ms.npy", image)
    return {
        "psi": np.complex64(fields),
        "vortices": np.array([np.count_nonzero(windings(each) * inside) for each in fields]),
        "atoms": (ground**2).sum() * release.STEP_UM**2 * density / mu,
    }
