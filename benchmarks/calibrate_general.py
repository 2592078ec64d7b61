"""Fit the weights behind the general wave fit's probabilities, on the training split.

    python benchmarks/calibrate_general.py --fields data/thermal

It writes bec_ray/phase/wave/general.json, whose limits it keeps.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from thermal_labs import ROWS, Row, partners, shot
from threadpoolctl import threadpool_limits

from bec_ray.phase.calibration import logistic
from bec_ray.phase.observation import Observation, UnexplainedError
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.phase.wave.fit import WaveFit
from bec_ray.phase.wave.odds import GeneralCalibration, find_zeros

KINDS = ("flown", "wrong-atoms", "pupil", "wide-pupil", "light", "elliptical", "quartic", "soft")
KINDS += ("bath", "box", "layered", "wrong-trap", "wrong-blur")
NOISE = 1, 2, 0.5, 1.4  # times each row's own, so that some fits fail
MOST = 250  # zeros from one image, whose errors go together


def outcomes(row: Row, number: int, fields: Path) -> tuple[np.ndarray, ...]:
    """The evidence that each zero is real, whether it is, and the same for the charges."""
    gas, config = shot(row, "training", number, fields), ReconstructionConfig(**row.keywords)
    seen = Observation(gas["image"], config.camera(), None, config.experiment)
    fit = WaveFit(seen, guided=number % 3 < 2).general.fit
    if GeneralCalibration.shipped().refuses(fit):
        raise UnexplainedError(f"χ² {fit.misfit:.2f} is refused")
    zeros = find_zeros(fit)
    places = fit.posterior.picture.pixels(zeros.places, seen.image.shape)
    hits = partners(places, gas["psi"], gas["radius"] > 0)[0] * zeros.charges
    print(
        f"agreement {fit.agreement:.2f}, χ² {fit.misfit:.2f}, real {np.mean(hits != 0):.2f}", end=""
    )
    print(f", right {(1 + abs(hits.sum()) / abs(hits).sum()) / 2:.2f}", flush=True)
    some = np.arange(0, len(hits), 1 + len(hits) // MOST)
    real = some[hits[some] != 0]
    return zeros.real[some], hits[some] != 0, zeros.right[real], hits[real] * hits.sum() > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fields", type=Path, default=Path("data/thermal"))
    parser.add_argument("--images", type=int, default=3, help="of each kind")
    options, rows = parser.parse_args(), []
    threadpool_limits(1)
    for number in range(options.images):
        for name in KINDS:
            camera = ROWS[name].camera
            camera = replace(camera, noise=camera.noise * NOISE[number % len(NOISE)])
            print(name, camera.noise, end=": ")
            try:
                rows.append(outcomes(replace(ROWS[name], camera=camera), number, options.fields))
            except UnexplainedError as error:
                print(error)
    on_real, real, on_right, right = map(np.concatenate, zip(*rows, strict=True))
    weights = {"real": logistic(on_real, real), "right": logistic(on_right, right, held=2)}
    measured = {"images": len(rows), "kinds": KINDS}
    replace(GeneralCalibration.shipped(), **weights, measured=measured).save()


if __name__ == "__main__":
    main()
