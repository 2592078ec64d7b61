"""The thermal gas as a lab has it: other traps, no sharp cutoff, a real lens, and flight.

    python benchmarks/thermal_labs.py --split test --fields data/thermal

The gases and cameras are those of `foreign/thermal.py`, and the grid's gases and the flight are
from `bec_ray.gpe`. The wave fit shares no code with either. Choose settings on the split
"validation", and calibrate on "training". An undetermined image finds no vortex, at fidelity 0.
"""

import argparse
import time
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from foreign import scoring, thermal
from foreign.thermal import COUPLING, PIXEL, SIDE, Camera, Trap
from scipy.optimize import linear_sum_assignment
from tables import print_calibration

import bec_ray

SEEDS = {"training": 1, "validation": 2, "test": 4}
X0_UM, TRAP_HZ, TOF_MS, AXIAL_HZ = 1.0784, 100.0, 10.0, 2000.0
ATOMS = 8876  # of rubidium, which give the gas its coupling at this ω_z
GROWTH = float(np.hypot(1, TIME := 2e-3 * np.pi * TRAP_HZ * TOF_MS))
_BOX_RADIUS, _BATH = 5.5, 0.016


@dataclass(frozen=True)
class Row:
    """The keyword `misstated` is given `times` its true value.

    A share `behind` of the atoms is in a second layer, with another field, as in a thick cloud.
    """

    gas: str
    camera: Camera
    energy: int = 23
    misstated: str = ""
    times: float = 1
    behind: float = 0

    @property
    def pixel(self) -> float:
        """In oscillator lengths; after a flight, in those of the frame that grows with the gas."""
        return 0.64 / X0_UM / GROWTH if self.gas == "flown" else PIXEL

    @property
    def keywords(self) -> dict[str, Any]:
        lab = self._lab
        if (key := self.misstated) in lab:
            lab[key] = type(lab[key])(lab[key] * self.times)
        return lab

    @property
    def _lab(self) -> dict[str, Any]:
        blur, lab = self.camera.blur, {"trap_hz": TRAP_HZ, "binned": False}
        if self.gas == "flown":
            lab |= {"pixel_um": 0.64, "psf_um": blur * GROWTH * X0_UM, "tof_ms": TOF_MS}
            return lab | {"axial_hz": AXIAL_HZ, "atoms": ATOMS}
        if self.gas == "box":
            return {"pixel_um": PIXEL * X0_UM, "tof_ms": 0, "trap": "box", "binned": False}
        if self.camera.pupil:  # a weaker trap, or no lens would be good enough
            aperture = 0.21 * 0.7802 / (2 * X0_UM * blur)
            return {"pixel_x0": PIXEL, "trap_hz": TRAP_HZ / 4, "numerical_aperture": aperture}
        return {"pixel_x0": PIXEL, "psf_x0": blur}


_FLOWN = Camera(0.02, 0.3 / GROWTH)
ROWS = {
    "elliptical": Row("elliptical", Camera(0.02)),
    "quartic": Row("quartic", Camera(0.02)),
    "soft": Row("soft", Camera(0.02)),
    "evolved": Row("evolved", Camera(0.02)),
    "bath": Row("bath", Camera(0.02)),
    "box": Row("box", Camera(0.02)),
    "light": Row("round", Camera(0.01, 0.1, 1.5)),
    "pupil": Row("round", Camera(0.01, 0.1, 1.5, pupil=True)),
    "blurred": Row("round", Camera(0.01, 0.2)),
    "counted": Row("round", Camera(atoms=150_000)),
    "flown": Row("flown", _FLOWN),
    "flown-15": Row("flown", _FLOWN, 15),
    "flown-32": Row("flown", _FLOWN, 32),
    "flown-counted": Row("flown", Camera(0.02, 0.3 / GROWTH, atoms=150_000)),
    "wide-pupil": Row("soft", Camera(0.01, 0.08, 1.5, pupil=True)),
    "layered": Row("round", Camera(0.02), behind=0.08),
    "wrong-trap": Row("soft", Camera(0.02), 23, "pixel_x0", 1.25),
    "wrong-blur": Row("elliptical", Camera(0.01, 0.1, 1.5), 23, "psf_x0", 0.5),
    "wrong-atoms": Row("flown", _FLOWN, 23, "atoms", 1.5),
    "wrong-flight": Row("flown", _FLOWN, 23, "tof_ms", 0.9),
    "clean-elliptical": Row("elliptical", Camera()),
    "clean-soft": Row("soft", Camera()),
} | {f"{noise}%": Row("round", Camera(noise / 100)) for noise in (3, 6, 10)}


def draw_gas(row: Row, random: np.random.Generator) -> dict[str, np.ndarray]:
    """The field when it is imaged and in the trap, and the distance whose limit is 1.3 √E."""
    axis = (np.arange(SIDE) - (SIDE - 1) / 2) * row.pixel
    places = axis + 1j * axis[:, None]
    if row.gas in ("bath", "box"):
        psi, rim = _in_bath(row.gas == "box"), 1.3 * 23**0.5 / (_BOX_RADIUS - 0.3)
        radius = abs(places - 1.5 * PIXEL * (1 + 1j)) * (rim if row.gas == "box" else 1)
        return {"psi": psi, "trapped": psi, "radius": radius}
    aspect = round(2 ** random.uniform(0, 1.15), 2) if row.gas == "elliptical" else 1
    trap = Trap(row.energy, min(aspect, 2), 0.05 * (row.gas == "quartic"))
    modes = thermal.equilibrium(trap, random)
    if row.gas == "soft":
        modes = thermal.softened(modes, 3, random)
    if row.gas not in ("evolved", "flown"):
        places = places - complex(*random.uniform(-0.5, 0.5, 2))
    places = places * np.exp(2j * np.pi * random.random())
    psi = trapped = thermal.on_plane(modes, trap, places)
    if row.gas in ("evolved", "flown"):
        psi = _moved(psi, row)
    radius = np.hypot(places.real * trap.frequencies[0], places.imag * trap.frequencies[1])
    return {"psi": psi, "trapped": trapped, "radius": radius}


def _in_bath(box: bool) -> np.ndarray:
    """The stochastic GPE on 64² points, whose only cutoff is that grid's."""
    from bec_ray import gpe

    grid = gpe.grid(64, 0.375)
    walls = gpe.box(grid, _BOX_RADIUS + 0.3, height=200, wall=0.3) if box else gpe.harmonic(grid)
    empty = gpe.Field(0 * grid.psi, grid.step)
    bath = {"coupling": COUPLING, "mu": 17.0, "damping": 0.1, "temperature": _BATH}
    return thermal.refined(gpe.evolve(empty, walls, 8.0, **bath).psi.numpy())


def _moved(psi: np.ndarray, row: Row) -> np.ndarray:
    """After the flight, or a period in the trap without any cutoff, on a grid half as fine."""
    import torch

    from bec_ray import gpe

    if row.gas == "flown":
        start = gpe.Field(torch.tensor(psi, dtype=torch.complex64), row.pixel)
        flight = {"coupling": COUPLING, "axial": AXIAL_HZ / TRAP_HZ, "growth": GROWTH}
        return GROWTH * gpe.fly(start, TIME, **flight, steps=64).psi.numpy()
    start = gpe.Field(torch.tensor(psi[::2, ::2], dtype=torch.complex64), 2 * PIXEL)
    walls = gpe.harmonic(start, centre=PIXEL * (1 + 1j) / 2)
    return thermal.refined(gpe.evolve(start, walls, 2 * np.pi, coupling=COUPLING).psi.numpy())


def shot(row: Row, split: str, number: int, folder: Path) -> dict[str, np.ndarray]:
    """A gas, which is kept in the `folder`, and its image."""
    name = f"{row.gas}-{row.energy}-{split}-{number}"
    seed = [SEEDS[split], zlib.crc32(name.encode())]
    if not (path := folder / f"{name}.npz").exists():
        import torch

        torch.manual_seed(sum(seed))
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(path, **draw_gas(row, np.random.default_rng(seed)))
    gas = dict(np.load(path))
    density, random = abs(gas["psi"].astype(complex)) ** 2, np.random.default_rng([*seed, 1])
    density += row.behind * (np.rot90(density) - density)
    rho_0 = density[gas["radius"] < 2].mean()
    return gas | {"image": row.camera(density, rho_0, random, row.pixel)}


def true_vortices(psi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Places in pixels, by a plane through the four values around each winding, and charges."""
    turns = scoring.windings(psi)
    row, column = np.nonzero(turns)
    a, b, c, d = (psi[row + i, column + j] for i in (0, 1) for j in (0, 1))
    mean, across, down = (a + b + c + d) / 4, (b + d - a - c) / 2, (c + d - a - b) / 2
    u, v = (
        np.clip(-(mean * other.conj()).imag / (own * other.conj()).imag, -0.5, 0.5)
        for own, other in ((across, down), (down, across))
    )
    return column + 0.5 + u + 1j * (row + 0.5 + v), turns[row, column]


def partners(found: np.ndarray, psi: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each place its true charge or 0, and whether it is `inside`; and how many true ones are.

    Pairs are one to one, within a pixel in each axis.
    """
    true, charges = true_vortices(psi)
    apart = found[:, None] - true
    near = np.maximum(abs(apart.real), abs(apart.imag)) <= 1
    i, j = linear_sum_assignment(np.where(near, abs(apart), 1e6))
    i, j, partner = i[near[i, j]], j[near[i, j]], np.zeros(len(found))
    partner[i], places = charges[j], found.copy()
    places[i] = true[j]
    counted = [
        inside[z.imag.round().astype(int), z.real.round().astype(int)] for z in (places, true)
    ]
    return partner, counted[0], counted[1].sum()


def fidelity(result: bec_ray.Reconstruction, gas: dict[str, np.ndarray], row: Row) -> np.ndarray:
    """Twice. After a flight it is that at release: on the result's axes, and at the best shift."""
    psi, truth = result.psi, gas["psi"]
    overlaps = [max(abs(np.vdot(truth, psi)), abs(np.vdot(truth.conj(), psi)))] * 2
    if row.gas == "flown":
        if (psi := result.psi_trap) is None or result.trap_axes_um is None:
            return np.zeros(2)
        truth, step = gas["trapped"], row.pixel * X0_UM
        own = (SIDE - 1) / 2 * 0.64 + (np.arange(SIDE) - (SIDE - 1) / 2) * step
        across, down = (np.sinc((own[:, None] - x) / (x[1] - x[0])) for x in result.trap_axes_um)
        psi = down @ psi @ across.T
        shifted = abs(np.fft.ifft2(np.fft.fft2(psi) * np.fft.fft2(truth).conj()))
        overlaps = [shifted[0, 0], shifted.max()]
    return np.nan_to_num((np.array(overlaps) / np.linalg.norm(psi) / np.linalg.norm(truth)) ** 2)


def judge(result: bec_ray.Reconstruction, gas: dict[str, np.ndarray], row: Row) -> dict[str, Any]:
    """The columns of the vortices within r ≤ 1.3 √E, with `hit`: ±1 if the true charge is ± it."""
    table = {name: result.vortices[name].to_numpy() for name in result.vortices.column_names}
    inside = gas["radius"] <= 1.3 * row.energy**0.5
    partner, counted, true = partners(table["x"] + 1j * table["y"], gas["psi"], inside)
    hit = partner * table["charge"]
    hit *= 1 if result.absolute or hit.sum() >= 0 else -1
    table |= {"matched": partner != 0, "hit": hit}
    return {name: column[counted] for name, column in table.items()} | {"true": [true]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=SEEDS, default="validation")
    parser.add_argument("--fields", type=Path, default=Path("data/thermal"))
    parser.add_argument("--images", type=int, default=16)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--method", default="auto")
    options, every = parser.parse_args(), []
    print("Row | Fidelity | Shifted | Recall | Precision | Right | Signed | Undetermined | Seconds")
    for name in options.rows:
        row, scores, tables = ROWS[name], [], []
        for number in range(options.images):
            gas, start = shot(row, options.split, number, options.fields), time.process_time()
            result = bec_ray.reconstruct(gas["image"], **row.keywords, method=options.method)
            seconds, refused = time.process_time() - start, result.verdict == "undetermined"
            scores.append((*fidelity(result, gas, row), seconds, refused))
            tables.append(judge(result, gas, row))
        every.append(table := _pooled(tables))
        (*medians, seconds, _), hit = np.median(scores, axis=0), table["hit"]
        matched, found = table["matched"].sum(), max(len(hit), 1)
        shares = matched / table["true"].sum(), matched / found
        shares += (hit > 0).sum() / max((hit != 0).sum(), 1), (table["charge"] != 0).sum() / found
        cells = [f"{share:.3f}" for share in (*medians, *shares)]
        print(name, *cells, sum(s[-1] for s in scores), f"{seconds:.2f}", sep=" | ", flush=True)
    table = _pooled(every)
    given = table["hit"] != 0
    print("Charges:")
    print_calibration(
        np.array([table["confidence"], table["hit"] > 0])[:, given], (0.8, 0.95, 0.99)
    )
    print("Vortices:")
    print_calibration(np.array([table["probability"], table["matched"]]), (0, 0.5, 0.7, 0.9, 0.97))


def _pooled(tables: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    names = "charge", "confidence", "probability", "matched", "hit", "true"
    return {name: np.concatenate([table[name] for table in tables]) for name in names}


if __name__ == "__main__":
    main()
