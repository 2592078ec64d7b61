"""`bec_ray.reconstruct` at its defaults on real images, and on small hard simulations.

    OMP_NUM_THREADS=1 python benchmarks/real_images.py REAL CASES [thermal_box lattices …]

REAL is the folder that ../shared/real_images.py wrote, and CASES that of ../shared/cases.py.
../shared/data/SOURCES.md credits the images. They are for measuring only: nothing is trained or
tuned on them. Look at the pictures in --out, since a right count does not prove right places.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cores import places_of
from foreign.scoring import Scene

import bec_ray


@dataclass(frozen=True)
class Checks:
    real: Path
    cases: Path
    data: Path
    out: Path

    def run(self, name: str, files: Path | list[Path], **lab: float) -> bec_ray.Reconstruction:
        result = bec_ray.reconstruct(bec_ray.read_shot(files), **lab)
        (self.out / f"{name}.png").write_bytes(result.png(name))
        return result

    def thermal_box(self) -> None:
        """Only the picture of the shot with the most cores is drawn."""
        lab = {"pixel_um": 0.48, "tof_ms": 0, "species": "Cs133"}
        paths = sorted((self.real / "thermal_box").glob("*.npz"))
        results = (bec_ray.reconstruct(bec_ray.read_shot(path), **lab) for path in paths)
        counts, lost = np.array([(len(r.vortices), r.verdict == "undetermined") for r in results]).T
        self.run("thermal_box", paths[counts.argmax()], **lab)
        found = f"{counts.sum()} cores in {len(paths)} shots, {lost.sum()} undetermined"
        report("thermal_box", counts.sum() <= 6, found, "6 at most")

    def elliptical_box(self) -> None:
        result = self.run(
            "elliptical_box", self.real / "elliptical_box.npy", pixel_um=0.57, tof_ms=3
        )
        right, missed, false = marked(result, self.real / "elliptical_box_cores.txt")
        found = f"{right} of the model-labelled cores, and {false} more"
        report("elliptical_box", not missed and false <= 2, found, "16, and 2 more at most")

    def lattices(self) -> None:
        for count in (16, 32, 80, 130):
            name = f"lattice_{count}"
            result = self.run(
                name, self.real / f"{name}.npy", pixel_um=5, tof_ms=40, species="Na23"
            )
            low, high = 0.75 * count, 1.2 * count
            report(name, low <= len(result.vortices) <= high, told(result), f"{low:g} to {high:g}")

    def ring_shots(self) -> None:
        for number, atoms in (("0160", True), ("0175", True), ("0145", False), ("0146", False)):
            files = [
                self.data / "ring_shots" / f"{frame}_2020_11_24_{number}.tiff"
                for frame in ("Image", "Probe", "Background")
            ]
            result = self.run(f"ring_{number}", files, pixel_um=1, tof_ms=0)
            met = not len(result.vortices) and (atoms or result.verdict == "undetermined")
            report(f"ring_{number}", met, told(result), "no core" if atoms else "undetermined")

    def bkt_shot(self) -> None:
        """Its flight is "short", and is taken as 3 ms. The authors' marks are NaN in the image."""
        folder = self.data / "bkt_shot"
        result = self.run("bkt_shot", folder / "density.npy", pixel_um=1, tof_ms=3)
        right, missed, false = marked(result, folder / "marks_xy.txt")
        found = f"{result.verdict}: {right} of the authors' {right + missed} marks, {false} more"
        report("bkt_shot", None, found, "not known")

    def cores(self) -> None:
        """The vortices were placed 15 and 20 µm from the centre, and hardly move."""
        turns = np.arange(12)
        places = (60 + 20 * (turns % 3 == 0)) * np.exp(2j * np.pi * turns / 12) + 119.5 * (1 + 1j)
        for path in sorted((self.cases / "cores").glob("*.npy")):
            result = self.run(path.stem, path, pixel_um=0.25, tof_ms=0)
            scene = Scene(result.image, 0.25, 0, places, 0 * turns, turns >= 0)
            right, missed, false = scene.count(places_of(result))[:3]
            report(path.stem, not missed + false, f"{right} cores, and {false} false", "12")

    def no_cores(self) -> None:
        for path in sorted((self.cases / "no_cores").glob("*.npy")):
            result = self.run(path.stem, path, pixel_x0=0.1)
            met = result.verdict == "estimated" and not len(result.vortices)
            report(path.stem, met, told(result), "estimated, 0 cores")

    def polygons(self) -> None:
        for count in (2, 4):
            name = f"alternating_{count}"
            result = self.run(name, self.cases / "polygons" / f"{name}.npy", pixel_x0=0.1)
            order = np.angle(places_of(result) - 79.5 * (1 + 1j)).argsort()
            charges = result.vortices["charge"].to_numpy()[order]
            alike = charges * (-1) ** np.arange(len(charges))
            met = len(charges) == count and not alike.min() < 0 < alike.max()
            report(name, met, f"charges {charges}", "alternating, or 0")


def marked(result: bec_ray.Reconstruction, marks: Path) -> np.ndarray:
    """The numbers of marks found within 3 pixels, of those missed, and of other cores."""
    x, y = np.loadtxt(marks).T[:2]
    scene = Scene(result.image, 1, 0, x + 1j * y, 0 * x, np.isfinite(x), match_um=3)
    return scene.count(places_of(result))[:3]


def told(result: bec_ray.Reconstruction) -> str:
    return f"{result.verdict}, {len(result.vortices)} cores"


def report(name: str, met: bool | None, found: str, answer: str) -> None:
    verdict = {True: "met", False: "MISSED", None: ""}[met]
    print(f"{name:18} {verdict:7} {found:52} right: {answer}", flush=True)


if __name__ == "__main__":
    real = ["thermal_box", "elliptical_box", "lattices", "ring_shots", "bkt_shot"]
    parts = [*real, "cores", "no_cores", "polygons"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("real", type=Path)
    parser.add_argument("cases", type=Path)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(parts)}; or all")
    parser.add_argument("--data", type=Path, default="../shared/data")
    parser.add_argument("--out", type=Path, default="out/real_images")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    checks = Checks(given.real, given.cases, given.data, given.out)
    for part in given.parts or parts:
        getattr(checks, part)()
