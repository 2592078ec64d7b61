"""Find the certainty under which the networks' signs are little better than chance.

    python benchmarks/calibrate_networks.py data/compact

It scores the rows that training held out, and writes bec_ray/phase/networks/calibration.json.
"""

import argparse
from dataclasses import replace
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np
from tables import thermal_ranges

from bec_ray.core.datasets import read_dataset
from bec_ray.imaging.exposure import Exposure
from bec_ray.pgpe.snapshots import KIND, from_table
from bec_ray.phase.networks.config import NetworksCalibration
from bec_ray.phase.networks.method import sign_certainty
from bec_ray.phase.networks.model import load_model
from bec_ray.phase.networks.task import split_rows
from bec_ray.phase.networks.window import prepare
from bec_ray.phase.observation import Observation, UnexplainedError
from bec_ray.scenes.scores import VortexCounts
from bec_ray.scenes.thermal import ThermalScene

CONDITIONS = list(product((0.003, 0.01, 0.03, 0.05, 0.07, 0.1), (0, 0.1, 0.2)))  # noise and blur
BIN, USEFUL = 0.025, 0.7  # of the certainty; and the colouring that every bin above must have


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--images", type=int, default=170)
    parser.add_argument("--out", type=Path, help="by default, the package's own file")
    options, model = parser.parse_args(), load_model()
    share = model.header["config"]["validation_share"]
    rows = split_rows(read_dataset(options.dataset, KIND), share)[1]
    states = cycle(zip(from_table(rows), rows["rho_0"].to_pylist(), strict=True))
    bins, scenes = {}, []
    for state, (noise, blur) in islice(zip(states, cycle(CONDITIONS)), options.images):
        scene = ThermalScene(*state, Exposure(read_noise=noise), blur)
        try:
            window = prepare(Observation(scene.image, scene.camera), model).window
        except UnexplainedError:
            continue
        maps = model.predict(window.inputs)
        counts = scene.count(window.decode(maps, model.thresholds, "products", seed=0)[1])
        top = round(BIN * float(np.ceil(sign_certainty(maps["product"], window) / BIN)), 3)
        bins[top] = bins.get(top, VortexCounts()) + counts
        scenes.append(replace(scene))  # without its cached images
    for top, counts in sorted(bins.items()):
        print(f"certainty up to {top}: colouring {counts.colouring:.2f} of {counts.matched}")
    least = max((top for top, counts in bins.items() if counts.colouring < USEFUL), default=0)
    kept, measured = NetworksCalibration.shipped(), thermal_ranges(scenes)
    replace(kept, least_certainty=least, measured=measured).save(options.out)
    print("least certainty:", least)


if __name__ == "__main__":
    main()
