"""The cores that `bec_ray.reconstruct` finds in foreign simulations, beside a tuned filter's.

    OMP_NUM_THREADS=1 python benchmarks/cores.py [rows pictures calibration speed] --split test

It is told only the pixel size and the flight. foreign/scoring.py gives the rule. The filter is
tuned for each row on the validation split, which flatters it there. Times are CPU time.
"""

import argparse
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from foreign.peer import Filter
from foreign.scenes import SEEDS, gpe_pictures, load
from foreign.scoring import Scene
from skimage.feature import blob_log
from skimage.transform import resize

import bec_ray

Rows = dict[str, list[Scene]]
HEADER = (
    f"{'':26}  true  recall  apart  precision | missed (filter)  false (filter)  "
    "false an image (filter)  undetermined"
)


def reconstruct(scene: Scene, **options: float) -> bec_ray.Reconstruction:
    return bec_ray.reconstruct(scene.image, pixel_um=scene.pixel_um, tof_ms=scene.tof_ms, **options)


def places_of(result: bec_ray.Reconstruction) -> np.ndarray:
    return result.vortices["x"].to_numpy() + 1j * result.vortices["y"].to_numpy()


def tally(scenes: list[Scene], peer: Filter) -> np.ndarray:
    """`Scene.count` of the package and of the filter, then the images and those undetermined."""
    total = np.zeros(12, int)
    for scene in scenes:
        result = reconstruct(scene)
        counts = scene.count(places_of(result)), scene.count(peer(scene))
        total += np.r_[*counts, 1, result.verdict == "undetermined"]
    return total


def report(name: str, total: np.ndarray) -> None:
    right, missed, false, apart, apart_missed, _, peer_missed, peer_false, *_, images, lost = total
    with np.errstate(invalid="ignore"):
        recall, clear, precision = (
            good / (good + bad)
            for good, bad in ((right, missed), (apart, apart_missed), (right, false))
        )
    print(
        f"{name:26} {right + missed:5}  {recall:6.3f}  {clear:5.3f}  {precision:9.3f} |",
        f"{missed:6} ({peer_missed:6}) {false:6} ({peer_false:6})",
        f"{false / images:15.3f} ({peer_false / images:6.3f}) {lost:6} of {images}",
        flush=True,
    )


def compare(rows: Rows, tuning: Rows) -> None:
    print(HEADER)
    pooled: dict[str, np.ndarray] = {}
    for row, scenes in rows.items():
        # With no vortex to tune on, the filter is that of the row with clouds of every shape.
        report(row, total := tally(scenes, Filter.tuned(tuning[row.replace("none", "cut")])))
        group = "none" if row.startswith("none") else "all-" + row.partition("-")[2]
        pooled[group] = pooled.get(group, 0) + total
    print()
    for group, total in pooled.items():
        report(group, total)


def pictures(folder: Path) -> None:
    """They have no validation split, so the filter is tuned on the pictures themselves."""
    print(HEADER)
    for name, edge in (("gpe_pictures, every mark", True), ("gpe_pictures, inside", False)):
        scenes = gpe_pictures(folder, edge=edge)
        report(name, tally(scenes, Filter.tuned(scenes)))


def calibration(rows: Rows) -> None:
    print("camera: stated probability → share that is real (cores)")
    cameras: dict[str, list[np.ndarray]] = {}
    for row, scenes in rows.items():
        for scene in scenes:
            result = reconstruct(scene, min_probability=0.1)
            judged = [result.vortices["probability"], scene.partners(places_of(result)) >= 0]
            for group in ("all", row.rpartition("-")[2]):
                cameras.setdefault(group, []).append(np.array(judged, float))
    for group, judged in cameras.items():
        stated, real = np.hstack(judged)
        bins = np.digitize(stated, [0.3, 0.5, 0.7, 0.9, 0.98])
        cells = (
            f"{stated[bins == i].mean():.2f} → {real[bins == i].mean():.2f} ({(bins == i).sum()})"
            for i in np.unique(bins)
        )
        print(f"{group:8}", *cells, sep="  ")


def speed(scene: Scene) -> None:
    """One cloud that fills the frame. `blob_log` tries its ten widths, from 1 to 10 pixels."""
    for side in (256, 1024):
        image = resize(scene.image / scene.image.max(), (side, side), order=3)
        pixel_um = scene.pixel_um * len(scene.image) / side
        own = seconds(partial(bec_ray.reconstruct, image, pixel_um=pixel_um, tof_ms=scene.tof_ms))
        peer = seconds(partial(blob_log, 1 - image, max_sigma=10, threshold=0.1))
        print(f"{side}²: {own:.3f} s, blob_log {peer:.3f} s, ratio {own / peer:.2f}")


def seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(4):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return float(np.median(times[1:]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help="rows, pictures, calibration, speed; or all")
    parser.add_argument("--split", choices=SEEDS, default="validation")
    parser.add_argument("--scenes", type=Path, default="out/foreign", help="keeps the splits")
    parser.add_argument("--data", type=Path, default="../shared/data", help="holds gpe_pictures")
    parser.add_argument("--rows", default="", help="a regular expression, such as ring.*counted")
    parser.add_argument("--every", type=int, default=1, help="take every n-th image of a row")
    given = parser.parse_args()
    split = load(given.scenes, given.split)
    chosen = {row: split[row][:: given.every] for row in split if re.search(given.rows, row)}
    parts = {
        "rows": lambda: compare(chosen, load(given.scenes, "validation")),
        "pictures": lambda: pictures(given.data / "gpe_pictures"),
        "calibration": lambda: calibration(chosen),
        "speed": lambda: speed(split["disk-3ms-counted"][0]),
    }
    for part in given.parts or parts:
        parts[part]()
        print()
