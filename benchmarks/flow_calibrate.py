"""Fit the constants that calibrate the flow fit's probabilities, on seeds of their own.

    OMP_NUM_THREADS=1 python benchmarks/flow_calibrate.py

It prints the `SHARPNESS` of least log loss, and the evidence for a
lattice in clouds that have charges of both signs, which `RIGID_ODDS` must outweigh.
"""

import numpy as np
from flow_states import CALIBRATION, cases, moving
from scipy.optimize import minimize_scalar
from scipy.special import log_expit, logit

from bec_ray.phase.flow.cases import relative_hits
from bec_ray.phase.flow.charges import solve_ising
from bec_ray.phase.flow.cloud import NotACloudError, fit_cloud
from bec_ray.phase.flow.couplings import find_couplings
from bec_ray.phase.flow.frame import Frame
from bec_ray.phase.flow.lattice import fit_lattice
from bec_ray.phase.vortices import vortex_table


def collect() -> list[tuple[np.ndarray, np.ndarray, float]]:
    """For each image: the couplings, the true charges, and the evidence for a lattice."""
    states, found = moving(CALIBRATION, 72), []
    noisy = cases(states[:16], 0.1, 0, 0.03) + cases(states[16:40], 0.15, 0.15, 0.05)
    for case in cases(states, 24 / 256, 0, 0) + noisy:
        try:
            cloud = fit_cloud(Frame.of(case.image, None, case.camera), case.camera.pixel_x0)
        except NotACloudError:
            continue
        if len(z := cloud.places) > 1:
            truth = case.true_charges(vortex_table(z.real, z.imag, np.zeros(len(z))))
            found.append((find_couplings(cloud.cores), truth, fit_lattice(cloud.cores).evidence))
    return found


def calibrate(found: list[tuple[np.ndarray, np.ndarray, float]]) -> None:
    signed = []
    for couplings, truth, _ in found:
        charges, chance = solve_ising(couplings, np.random.default_rng(0)).decide()
        hits = relative_hits(charges, chance, truth)
        signed.append((logit(chance.clip(0.5, 0.999)) * hits)[hits != 0])
    odds = np.concatenate(signed)
    best = minimize_scalar(lambda scale: -log_expit(scale * odds).mean(), bounds=(0.2, 2))
    print(f"SHARPNESS {best.x:.2f}, log loss {best.fun:.4f}")
    mixed = sorted(evidence for _, truth, evidence in found if truth.min() < 0 < truth.max())
    print("The most evidence for a lattice among mixed charges:", np.round(mixed[-4:], 1))


if __name__ == "__main__":
    calibrate(collect())
