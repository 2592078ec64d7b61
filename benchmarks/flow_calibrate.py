"""Fit the constants that calibrate the flow fit's probabilities, on seeds of their own.

    OMP_NUM_THREADS=1 python benchmarks/flow_calibrate.py

For each `COOLING` it prints the `SHARPNESS` of least log loss, and the `LEAST_MOVING` from which
enough charges are right. Then the evidence for a lattice in clouds that have charges of both
signs, which `RIGID_ODDS` must outweigh.
"""

import numpy as np
from flow_states import CALIBRATION, cases, moving
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, logit

from bec_ray.phase.flow.cases import ColdCase, relative_hits
from bec_ray.phase.flow.charges import solve_ising
from bec_ray.phase.flow.cloud import NotACloudError, fit_cloud
from bec_ray.phase.flow.couplings import find_couplings
from bec_ray.phase.flow.frame import Frame
from bec_ray.phase.flow.lattice import fit_lattice
from bec_ray.phase.vortices import vortex_table

RIGHT = 0.975  # of the charges given: 97%, and a margin for other clouds
Found = list[tuple[np.ndarray, np.ndarray, float]]


def collect(images: list[ColdCase]) -> Found:
    """For each image: the couplings, the true charges, and the evidence for a lattice."""
    found = []
    for case in images:
        try:
            cloud = fit_cloud(Frame.of(case.image, None, case.camera), case.camera.pixel_x0)
        except NotACloudError:
            continue
        if len(z := cloud.places) > 1:
            truth = case.true_charges(vortex_table(z.real, z.imag, np.zeros(len(z))))
            found.append((find_couplings(cloud.cores), truth, fit_lattice(cloud.cores).evidence))
    return found


def calibrate(found: Found, cooling: float) -> None:
    signed = []
    for couplings, truth, _ in found:
        charges, chance = solve_ising(cooling * couplings, np.random.default_rng(0)).decide()
        hits = relative_hits(charges, chance, truth)
        signed.append((logit(chance.clip(0.5, 0.999)) * hits)[hits != 0])
    odds = np.concatenate(signed)
    best = minimize_scalar(lambda scale: -log_expit(scale * odds).mean(), bounds=(0.2, 2))
    odds = odds[np.argsort(-abs(odds))]
    right = np.cumsum(odds > 0) / np.arange(1, len(odds) + 1)
    least = expit(best.x * abs(odds[right >= RIGHT][-1]))
    print(
        f"COOLING {cooling}: SHARPNESS {best.x:.2f}, LEAST_MOVING {least:.3f}, loss {best.fun:.4f}"
    )


if __name__ == "__main__":
    states = moving(CALIBRATION, 200)
    clean = collect(cases(states, 24 / 256, 0, 0))
    for cooling in (0.7, 0.85, 1.0):
        calibrate(clean, cooling)
    noisy = collect(cases(states[:16], 0.1, 0, 0.03) + cases(states[16:40], 0.15, 0.15, 0.05))
    mixed = sorted(
        evidence for _, truth, evidence in clean + noisy if truth.min() < 0 < truth.max()
    )
    print("The most evidence for a lattice among mixed charges:", np.round(mixed[-4:], 1))
