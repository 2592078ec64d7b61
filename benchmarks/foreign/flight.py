"""The flight benchmark: images after a flight, with the truth at release, and their score.

Choose settings on "validation", and report "test". Rows share their trapped gases.

- The *wall* is where the gas without vortices or sound has a quarter of its full density.
- A true vortex is a winding of the phase at release, inside the wall. It is *clear* if it is 2.5 µm
  from the wall and from every other. Recall counts those.
- Found and true vortices are paired one to one, within 1.5 µm, whatever their signs. Precision and
  charges count what is found 1 µm or more inside the wall.
- A charge counts as given only if the result says that it is absolute.
- Fidelity is |⟨a|b⟩|²/(⟨a|a⟩⟨b|b⟩) at release, with no conjugate allowed, or 0 without a field.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from scipy.interpolate import interpn
from scipy.ndimage import distance_transform_edt
from scipy.signal import resample

from foreign.camera import IdealCamera
from foreign.scoring import APART_UM, MATCH_UM, pair, windings

SEEDS = {"validation": 1711, "test": 1788}
PIXEL_UM, COUNTED_UM = 0.8, 1.0
GOOD, ORDINARY = IdealCamera(50, 0.6, 0.04), IdealCamera(10, 0.7, 0.1)

Arrays = dict[str, Any]


@dataclass(frozen=True)
class Row:
    """`gas` is a kind of `release.trapped`. With `slow_hz`, it expands slowly from that ω_z.
    With `thick_hz`, it is a disk in the 3D GPE at that ω_z.

    The keys in `errors` are stated too high by that share in even images, and too low in odd ones.
    """

    images: int = 16
    gas: str = "disk"
    tof_ms: float = 6
    camera: IdealCamera = GOOD
    slow_hz: float = 0
    thick_hz: float = 0
    errors: dict[str, float] = field(default_factory=dict)
    unstated: tuple[str, ...] = ()


ROWS = {
    "disk-good": Row(40),
    "disk-ordinary": Row(40, camera=ORDINARY),
    **{gas: Row(gas=gas) for gas in ("ring", "square", "harmonic")},
    **{f"{tof_ms}ms": Row(tof_ms=tof_ms) for tof_ms in (2, 4, 10, 15)},
    "slow": Row(slow_hz=108),
    "lens": Row(camera=replace(GOOD, lens=True)),
    "large": Row(3, "large"),
    "3d-fast": Row(4, thick_hz=500),
    "3d-slow": Row(4, thick_hz=108),
    "wrong-atoms": Row(12, errors={"atoms": 0.3}),
    "wrong-axial": Row(12, errors={"axial_hz": 0.2}),
    "wrong-flight": Row(12, errors={"tof_ms": 0.1}),
    "wrong-blur": Row(12, errors={"psf_um": 0.3}),
    "wrong-defocus": Row(12, camera=replace(GOOD, defocus_um=5)),
    "wrong-floor": Row(12, "rough"),
    "wrong-fringes": Row(12, camera=replace(GOOD, fringes=(0.02, 0.06))),
    "unstated": Row(12, unstated=("atoms", "psf_um")),
}
SPLITS = {
    "validation": [
        "disk-good",
        "disk-ordinary",
        "ring",
        "square",
        "harmonic",
        "4ms",
        "10ms",
        "slow",
    ],
    "test": list(ROWS),
}


@dataclass(frozen=True, eq=False)
class Score:
    """`seen` has an entry for each clear vortex, and the other arrays for each counted find.

    A find is `real` if it has a partner, and `right` if it also has that partner's charge.
    `estimate` is the result's own fidelity, or NaN.
    """

    seen: np.ndarray
    real: np.ndarray
    charged: np.ndarray
    right: np.ndarray
    probability: np.ndarray
    confidence: np.ndarray
    withheld: bool
    fidelity: float
    estimate: float


@dataclass(frozen=True, eq=False)
class FlightScene:
    """An `image`, the keywords of `reconstruct` that its `lab` states, and the truth at release.

    `places` are x + iy, and `axes_um` (x, y), in µm from the centre of the image's first pixel. A
    charge of +1 has a phase that rises from +x, the column, towards +y, the row. On those axes,
    |`psi`|² is in atoms per µm², and `depth_um` is the distance inside the wall.
    """

    image: np.ndarray
    lab: dict[str, Any]
    places: np.ndarray
    charges: np.ndarray
    psi: np.ndarray
    axes_um: np.ndarray
    depth_um: np.ndarray

    @property
    def clear(self) -> np.ndarray:
        alone = (abs(self.places - self.places[:, None]) < APART_UM).sum(axis=1) == 1
        return alone & (self.depth(self.places) >= APART_UM)

    def depth(self, places: np.ndarray) -> np.ndarray:
        points = np.c_[places.imag, places.real]
        return interpn(self.axes_um[::-1], self.depth_um, points, bounds_error=False, fill_value=0)

    def fidelity(self, psi: np.ndarray, axes_um: tuple[np.ndarray, np.ndarray]) -> float:
        """Of a field on any even grid (x, y). It is taken as 0 beyond that grid."""
        pairs = list(zip(map(np.asarray, axes_um), self.axes_um, strict=True))
        across, down = (np.sinc((new[:, None] - old) / (old[1] - old[0])) for new, old in pairs)
        columns, rows = (abs(old - new.mean()) <= np.ptp(new) / 2 + 1e-6 for new, old in pairs)
        true, psi, atoms = down @ self.psi @ across.T, np.nan_to_num(psi), abs(self.psi) ** 2
        norms = np.vdot(true, true).real * np.vdot(psi, psi).real
        covered = atoms[rows][:, columns].sum() / atoms.sum()
        return float(covered * abs(np.vdot(true, psi)) ** 2 / norms) if norms else 0.0

    def score(self, result: Any) -> Score:
        """Of a `Reconstruction`. A vortex without a place at release is not found."""
        names = "x_trap_um", "y_trap_um", "charge", "probability", "confidence"
        table = np.array([np.asarray(result.vortices[name], float) for name in names])
        x, y, charges, probability, confidence = table[:, np.isfinite(table[:2]).all(axis=0)]
        partners = pair(x + 1j * y, self.places, MATCH_UM)
        real, charged = partners >= 0, (charges != 0) & bool(result.absolute)
        right = real & charged & (charges == np.append(self.charges, 0)[partners])
        counted, withheld = self.depth(x + 1j * y) >= COUNTED_UM, result.psi_trap is None
        return Score(
            np.isin(np.flatnonzero(self.clear), partners),
            *(values[counted] for values in (real, charged, right, probability, confidence)),
            withheld,
            0.0 if withheld else self.fidelity(result.psi_trap, result.trap_axes_um),
            result.details.get("fidelity", np.nan),
        )


def load(folder: str | Path, split: str, row: str) -> list[FlightScene]:
    """The scenes of one of the `ROWS`. Each takes about a second, if it is not in `folder` yet."""
    scenes, kind = [], ROWS[row]
    for number in range(kind.images):
        parts = _stored(
            Path(folder, split, row, f"{number}.npz"), _scene, folder, split, kind, number
        )
        lab = {name[4:]: parts.pop(name) for name in list(parts) if name.startswith("lab.")}
        for name, error in kind.errors.items():
            lab[name] *= 1 + error * (-1) ** number
        lab["atoms"] = round(lab["atoms"])
        stated = {name: value for name, value in lab.items() if name not in kind.unstated}
        scenes.append(FlightScene(lab=stated, **parts))
    return scenes


def _stored(path: Path, make: Callable[..., Arrays], *arguments: Any) -> Arrays:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(part := path.with_suffix(f".{uuid4().hex}.npz"), **make(*arguments))
        part.replace(path)
    with np.load(path) as stored:
        return {name: value if value.ndim else value.item() for name, value in stored.items()}


def thick_gas(folder: str | Path, split: str, row: Row, number: int) -> Arrays:
    """What `thick.released` gives for the `row`."""
    from foreign.thick import released

    path = Path(folder, split, "gases", f"3d-{number}-{row.tof_ms}ms-{row.thick_hz}Hz.npz")
    random = np.random.default_rng([SEEDS[split], number, *b"3d"])
    return _stored(path, released, row.thick_hz, row.tof_ms, random)


def _flat_gas(folder: str | Path, split: str, row: Row, number: int) -> Arrays:
    """The keys of `thick_gas`, and the trap's frequencies, for a gas in the 2D GPE."""
    from foreign import release

    def fly() -> Arrays:
        psi = release.flown(gas["psi"], gas["mu"], row.tof_ms, axial_hz, bool(row.slow_hz))
        return {"density": np.float32(abs(psi) ** 2 / gas["mu"])}

    gases, name = Path(folder, split, "gases"), f"{row.gas}-{number}"
    random = np.random.default_rng(_seed(split, row, number))
    gas = _stored(gases / f"{name}.npz", release.trapped, row.gas, random)
    axial_hz = row.slow_hz or gas["axial_hz"]
    after = _stored(gases / f"{name}-{row.tof_ms}ms-{axial_hz:.0f}Hz.npz", fly)["density"]
    coupling = float(release.coupling(axial_hz))
    return gas | {
        "psi": gas["psi"] / coupling**0.5,
        "envelope": gas["envelope"] / coupling,
        "full": gas["mu"] / coupling,
        "density": after * gas["mu"] / coupling,
        "axial_hz": axial_hz,
    }


def _seed(split: str, row: Row, number: int) -> list[int]:
    """A rough disk is the smooth one of the same number, on another floor."""
    return [SEEDS[split], number, *row.gas.replace("rough", "disk").encode()]


def _scene(folder: str | Path, split: str, row: Row, number: int) -> Arrays:
    from foreign import release  # reading a stored row needs no PyGPE

    gas = (thick_gas if row.thick_hz else _flat_gas)(folder, split, row, number)
    psi, density = gas["psi"], gas["density"] / gas["full"]
    random = np.random.default_rng([*_seed(split, row, number), 0, 1])
    wide, axis = release.centred(len(density)), release.centred(len(psi))
    reach = axis[-1] + 1.5 * row.tof_ms - random.uniform(0, 4, (2, 2))
    x, y = (np.arange(-low, high, PIXEL_UM) for low, high in reach)
    lab = {
        "pixel_um": PIXEL_UM,
        "psf_um": row.camera.blur_um,
        "tof_ms": float(row.tof_ms),
        "axial_hz": float(row.thick_hz or gas["axial_hz"]),
        "atoms": float((abs(psi) ** 2).sum() * release.STEP_UM**2),
        "trap": row.gas if row.gas in ("ring", "harmonic") else "box",
    } | ({"trap_hz": gas["trap_hz"]} if row.gas == "harmonic" else {})
    excess = gas["envelope"] - release.WALL_SHARE * gas["full"]
    return {
        "image": row.camera(density, wide, (x, y), random),
        **{f"lab.{key}": value for key, value in lab.items()},
        **_truth(psi, excess, np.array([axis - x[0], axis - y[0]])),
    }


def _truth(psi: np.ndarray, excess: np.ndarray, axes_um: np.ndarray) -> Arrays:
    """Found on a grid four times as fine. `excess` is positive inside the wall."""
    step, points = (axes_um[0, 1] - axes_um[0, 0]) / 4, 4 * len(psi)
    fine, excess = (resample(resample(values, points), points, axis=1) for values in (psi, excess))
    depth, turns = np.maximum(distance_transform_edt(excess > 0) - 0.5, 0) * step, windings(fine)
    row, column = np.nonzero(turns * depth[1:, 1:])
    return {
        "places": complex(*axes_um[:, 0]) + (column + 1j * row + 0.5 + 0.5j) * step,
        "charges": turns[row, column].astype(int),
        "psi": psi,
        "axes_um": axes_um,
        "depth_um": np.float32(depth[::4, ::4]),
    }
