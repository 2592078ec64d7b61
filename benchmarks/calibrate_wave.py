"""Fit the weights behind the wave fit's confidence in a charge, on simulated training data.

    bec-ray simulate --config jobs/configs/phase/compact_data.toml --out data/compact
    python benchmarks/calibrate_wave.py data/compact

It writes bec_ray/phase/wave/calibration.json, whose limits it keeps.
Never give it the test set.
"""

import argparse
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from tables import thermal_ranges

from bec_ray import pgpe
from bec_ray.core.vortices import places_of
from bec_ray.imaging.exposure import Exposure
from bec_ray.phase.observation import Observation, UnexplainedError
from bec_ray.phase.wave.confidence import WaveCalibration, evidence
from bec_ray.phase.wave.fit import WaveFit, field_vortices
from bec_ray.scenes.scores import overall_sign
from bec_ray.scenes.thermal import PIXEL_X0, ThermalScene, central_density

ENERGIES = (23.5, 15, 28, 16.5, 22.5, 19.5, 32)
_NOISE_AND_BLUR = (
    (0.01, 0), (0.03, 0), (0.06, 0), (0.08, 0), (0.1, 0), (0.13, 0),
    (0.03, 0.1), (0.05, 0.1), (0.02, 0.15), (0.01, 0.18), (0.01, 0.2), (0.015, 0.2),
)  # fmt: skip
CONDITIONS = [(Exposure(read_noise=noise), blur) for noise, blur in _NOISE_AND_BLUR]
CONDITIONS += [(Exposure(atoms=1e6), 0)]
# Lifted searches fail a whole image at a time, so their odds need many images of their own.
BLURRED = [(Exposure(read_noise=n), b) for n, b in ((0.01, 0.2), (0.007, 0.21), (0.013, 0.19))]


def outcomes(scene: ThermalScene) -> tuple[np.ndarray, np.ndarray]:
    """The evidence on each vortex that was found at a true one's place, and whether it is right."""
    field = WaveFit(Observation(scene.image, scene.camera)).estimate
    found = field_vortices(field.modes, field.cloud)
    charges, truth = found["charge"].to_numpy(), scene.true_charges(found)
    z = (places_of(found) - complex(*field.cloud.expansion.centre))[truth != 0] * PIXEL_X0
    right = overall_sign(charges, truth) * charges == truth
    return evidence(field.noisy, z.real, z.imag), right[truth != 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--images", type=int, default=91)
    parser.add_argument("--blurred-images", type=int, default=44)
    parser.add_argument("--out", type=Path, help="by default, the package's own file")
    options = parser.parse_args()
    snapshots = pgpe.read_snapshots(options.dataset)
    ensembles = {energy: [s for s in snapshots if s.energy == energy] for energy in ENERGIES}
    rho_0 = {e: central_density(np.stack([s.modes for s in rows])) for e, rows in ensembles.items()}
    rows, scenes = [], []
    plan = [*islice(zip(cycle(ENERGIES), cycle(CONDITIONS)), options.images)]
    plan += islice(zip(cycle((22.5, 23.5, 19.5, 28)), cycle(BLURRED)), options.blurred_images)
    for number, (energy, (exposure, blur)) in enumerate(plan):
        scenes.append(ThermalScene(ensembles[energy][-1 - number], rho_0[energy], exposure, blur))
        try:
            rows.append(outcomes(replace(scenes[-1])))  # a copy, whose images are not kept
            outcome = f"{rows[-1][1].mean():.3f} of {len(rows[-1][1])} charges right"
        except UnexplainedError as error:
            outcome = str(error)
        print(f"E {energy}, noise {exposure.read_noise}, blur {blur}: {outcome}", flush=True)
    features, right = map(np.concatenate, zip(*rows, strict=True))
    signed = features * np.where(right, 1, -1)[:, None]
    start = np.zeros(features.shape[1])
    fitted = minimize(lambda w: np.logaddexp(0, -signed @ w).sum() + 0.1 * w @ w, start).x
    fitted, measured = fitted.round(2).tolist(), thermal_ranges(scenes)
    replace(WaveCalibration.shipped(), weights=fitted, measured=measured).save(options.out)
    print("weights:", fitted)


if __name__ == "__main__":
    main()
