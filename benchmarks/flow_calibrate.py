"""Calibrate the flow fit's charges on seeds of their own, and write phase/flow/charges.json.

    OMP_NUM_THREADS=1 python benchmarks/flow_calibrate.py

Run it whenever the cores' finder or the couplings change. It takes a few minutes.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from flow_states import CALIBRATION, cases, lattices, moving, symmetric
from scipy.optimize import minimize_scalar
from scipy.special import log_expit, logit
from tables import ranges

from bec_ray.core.vortices import LEAST_CONFIDENCE, vortex_table
from bec_ray.phase.flow.balance import Terms
from bec_ray.phase.flow.charges import SUREST, ChargeCalibration, solve_ising
from bec_ray.phase.flow.cloud import NotACloudError, fit_cloud
from bec_ray.phase.flow.cores import Cores
from bec_ray.phase.flow.couplings import find_couplings
from bec_ray.phase.flow.finder import find_cores
from bec_ray.phase.flow.frame import Frame
from bec_ray.phase.flow.lattice import fit_lattice, is_symmetric
from bec_ray.phase.flow.rivals import weigh_rivals
from bec_ray.phase.flow.signs import balance_flaw
from bec_ray.phase.observation import Observation
from bec_ray.scenes.cold import ColdScene
from bec_ray.scenes.cold_states import ColdState
from bec_ray.scenes.scores import relative_hits

RIGHT = 0.98  # of the moving charges that are given
WRONG_COST = 3  # a lattice with a wrong charge is as bad as this many that lose one
CLEAN = (24 / 256, 0, 0)  # pixel and blur in oscillator lengths, and noise
CAMERAS = (CLEAN, (0.1, 0, 0.1), (0.15, 0.15, 0.05))


@dataclass(frozen=True)
class Found:
    case: ColdScene
    cores: Cores
    truth: np.ndarray  # the charge of each core, and 0 for a false one


def find(states: list[ColdState], *cameras: tuple[float, float, float]) -> Iterator[Found]:
    for case in (case for camera in cameras for case in cases(states, *camera)):
        frame = Frame.of(Observation(case.image / np.ptp(case.image), case.camera))
        if not len((maps := find_cores(frame)).likely):
            continue
        try:
            cloud = fit_cloud(frame, maps)
        except NotACloudError:
            continue
        if len(z := cloud.places) > 1:
            truth = case.true_charges(vortex_table(z.real, z.imag, np.zeros(len(z))))
            yield Found(case, cloud.cores, truth)


def fit_moving(images: list[Found]) -> tuple[float, float]:
    """The sharpness of least log loss, and the least margin that leaves enough charges right."""
    signed = []
    for image in images:
        couplings = find_couplings(image.cores)
        charges, chance = solve_ising(couplings, np.random.default_rng(0)).decide()
        hits = relative_hits(charges, chance, image.truth)
        signed.append((logit(chance.clip(0.5, SUREST)) * hits)[hits != 0])
    odds = np.concatenate(signed)
    sharpness = minimize_scalar(lambda scale: -log_expit(scale * odds).mean(), bounds=(0.2, 2)).x
    odds = odds[np.argsort(-abs(odds))]
    right = np.cumsum(odds > 0) / np.arange(1, len(odds) + 1)
    return sharpness, max(sharpness * abs(odds[right >= RIGHT][-1]) - logit(LEAST_CONFIDENCE), 0)


def fit_rigid_odds(rigid: list[Found], free: list[Found]) -> float:
    yes, no = (np.array([fit_lattice(f.cores).evidence for f in kind]) for kind in (rigid, free))
    return minimize_scalar(
        lambda odds: -log_expit(yes + odds).sum() - log_expit(-no - odds).sum(), bounds=(-9, 0)
    ).x


def fit_sound(images: list[Found], rigid_odds: float) -> float:
    """The middle of the weights that cost least, in wrong charges and in charges of lattices."""
    weights = np.geomspace(0.1, 10, 41)
    wrong, lost = np.zeros((2, len(weights)), int)
    for image in images:
        cores, lattice = image.cores, fit_lattice(image.cores)
        if lattice.evidence + rigid_odds <= 0:
            continue
        terms = Terms(cores, lattice.flow, lattice.omega)
        balance = terms.balance(image.case.camera.pixel_x0 * cores.frame.step)
        if balance_flaw(cores, balance, rigid=True):
            continue
        rivals = weigh_rivals(cores, terms)
        for index, weight in enumerate(weights):
            alike = rivals.alike(weight)
            given = (alike >= LEAST_CONFIDENCE) & (np.median(alike) >= LEAST_CONFIDENCE)
            wrong[index] += {-1, 1} <= set(image.truth[given])
            lost[index] += bool(image.case.state.omega and image.truth[~given].any())
    cost = WRONG_COST * wrong + lost
    best = np.flatnonzero(cost == cost.min())
    print(f"Sound weights of {weights[best[0]]:.2f} to {weights[best[-1]]:.2f} cost least:")
    print(f"{wrong[best[0]]} images have a wrong charge, and {lost[best[0]]} lattices lose one.")
    return float(weights[best[len(best) // 2]])


def measured(images: list[Found]) -> dict[str, Any]:
    return ranges(
        cores=[len(image.truth) for image in images],
        roughness=[round(image.cores.roughness, 3) for image in images],
        pixel_x0=[image.case.camera.pixel_x0 for image in images],
        psf_x0=[image.case.camera.psf_x0 for image in images],
        noise=[image.case.noise for image in images],
    )


if __name__ == "__main__":
    free = list(find(moving(CALIBRATION, 200), CLEAN))
    rigid = list(find(lattices(CALIBRATION, 32), *CAMERAS))
    arranged = rigid + list(find(symmetric(CALIBRATION, 90), *CAMERAS))
    rigid_odds = fit_rigid_odds(rigid, free)
    free = [f for f in free if f.cores.sharp and not is_symmetric(f.cores.places, f.cores.centre)]
    weights = ChargeCalibration.path.with_name("couplings.safetensors")
    fitted = np.round([*fit_moving(free), rigid_odds, fit_sound(arranged, rigid_odds)], 2).tolist()
    calibration = replace(
        ChargeCalibration.shipped(),
        **dict(zip(("sharpness", "margin", "rigid_odds", "sound"), fitted, strict=True)),
        couplings_sha256=hashlib.sha256(weights.read_bytes()).hexdigest(),
        moving=measured(free),
        arranged=measured(arranged),
    )
    calibration.save()
    print(calibration)
