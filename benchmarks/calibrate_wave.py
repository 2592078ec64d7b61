"""Fit the weights behind the wave fit's confidence in a charge, on simulated training data.

    bec-ray simulate --config jobs/configs/phase/compact_data.toml --out data/compact
    python benchmarks/calibrate_wave.py data/compact

It prints WEIGHTS for bec_ray/phase/wave/confidence.py. Never give it the test set.
"""

import argparse
from itertools import cycle, islice

import numpy as np
from scipy.optimize import minimize

from bec_ray import pgpe
from bec_ray.imaging.camera import Camera
from bec_ray.imaging.exposure import Exposure
from bec_ray.phase.benchmark import PIXEL_X0, Case, central_density
from bec_ray.phase.observation import Observation, UnexplainedError
from bec_ray.phase.scores import match_vortices
from bec_ray.phase.vortices import find_vortices
from bec_ray.phase.wave.confidence import evidence
from bec_ray.phase.wave.fit import WaveFit, field_vortices

ENERGIES = (23.5, 15, 28, 16.5, 22.5, 19.5, 32)
_NOISE_AND_BLUR = (
    (0.01, 0), (0.03, 0), (0.06, 0), (0.08, 0), (0.1, 0), (0.13, 0),
    (0.03, 0.1), (0.05, 0.1), (0.02, 0.15), (0.01, 0.18), (0.01, 0.2), (0.015, 0.2),
)  # fmt: skip
CONDITIONS = [(Exposure(read_noise=noise), blur) for noise, blur in _NOISE_AND_BLUR]
CONDITIONS += [(Exposure(atoms=1e6), 0)]
# Lifted searches fail a whole image at a time, so their odds need many images of their own.
BLURRED = [(Exposure(read_noise=n), b) for n, b in ((0.01, 0.2), (0.007, 0.21), (0.013, 0.19))]


def outcomes(case: Case) -> tuple[np.ndarray, np.ndarray]:
    """The evidence on each vortex that was found at a true one's place, and whether it is right."""
    field = WaveFit(Observation(case.image, Camera(PIXEL_X0, case.psf_x0))).estimate()
    found, truth = field_vortices(field.modes, field.cloud), find_vortices(case.psi)
    mine, theirs = match_vortices(found, truth)
    product = found["charge"].to_numpy()[mine] * truth["charge"].to_numpy()[theirs]
    x, y = (
        (found[axis].to_numpy()[mine] - centre) * PIXEL_X0
        for axis, centre in zip("xy", field.cloud.expansion.centre, strict=True)
    )
    return evidence(field.noisy, x, y), product * (np.sign(product.sum()) or 1) > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--images", type=int, default=91)
    parser.add_argument("--blurred-images", type=int, default=44)
    options = parser.parse_args()
    snapshots = pgpe.read_snapshots(options.dataset)
    ensembles = {energy: [s for s in snapshots if s.energy == energy] for energy in ENERGIES}
    rho_0 = {e: central_density(np.stack([s.modes for s in rows])) for e, rows in ensembles.items()}
    rows = []
    plan = [*islice(zip(cycle(ENERGIES), cycle(CONDITIONS)), options.images)]
    plan += islice(zip(cycle((22.5, 23.5, 19.5, 28)), cycle(BLURRED)), options.blurred_images)
    for number, (energy, (exposure, blur)) in enumerate(plan):
        try:
            rows.append(
                outcomes(Case(ensembles[energy][-1 - number], rho_0[energy], exposure, blur))
            )
            outcome = f"{rows[-1][1].mean():.3f} of {len(rows[-1][1])} charges right"
        except UnexplainedError as error:
            outcome = str(error)
        print(f"E {energy}, noise {exposure.read_noise}, blur {blur}: {outcome}", flush=True)
    features, right = map(np.concatenate, zip(*rows, strict=True))
    signed = features * np.where(right, 1, -1)[:, None]
    start = np.zeros(features.shape[1])
    fitted = minimize(lambda w: np.logaddexp(0, -signed @ w).sum() + 0.1 * w @ w, start).x
    print("WEIGHTS =", fitted.round(2).tolist())


if __name__ == "__main__":
    main()
