"""Calibrate the flight fit on its own simulations, and write phase/flight/flight.json.

    OMP_NUM_THREADS=1 python benchmarks/flight_calibrate.py [IMAGES]

Run it whenever the network or the fit changes. Each image takes about three seconds of one core.
"""

import hashlib
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from tables import ranges

from bec_ray import gpe
from bec_ray.core.experiment import Experiment, Flight, Gas, Optics, Trap
from bec_ray.imaging.camera import Camera
from bec_ray.imaging.forward import ForwardModel
from bec_ray.phase.flight.maps import WEIGHTS, Vortices, paired
from bec_ray.phase.flight.method import FlightFit
from bec_ray.phase.flight.search import search
from bec_ray.phase.flight.trust import Clues, FlightCalibration, Outcome
from bec_ray.phase.observation import Observation, UnexplainedError
from bec_ray.scenes.batch import Draw
from bec_ray.scenes.flown import HEALING, trapped_gases
from bec_ray.scenes.scores import fidelity

SEED, MATCH_UM = 900, 1.5


def shot(number: int) -> tuple[Observation, gpe.Field, Vortices, dict[str, float]]:
    """A rubidium gas, as a lab that is a little wrong would describe it, and its truth."""
    random = np.random.default_rng([SEED, number])
    torch.manual_seed(random.integers(2**31))
    gases, chosen = trapped_gases(Draw(1, torch.device("cpu"))), random.integers(9)
    healing, slow, noise = random.uniform(0.5, 0.75), random.random() < 0.15, random.random()
    drawn = {
        "tof_ms": float(np.clip(6 * random.lognormal(0, 0.4), 2.5, 13)),
        "axial_hz": random.uniform(80, 120) if slow else random.uniform(400, 900),
        "pixel_um": random.uniform(0.5, 0.9),
        "psf_um": random.uniform(0.5, 0.75),
        "atoms_per_um2": 70 * 8**-noise,
        "white_noise": 0.03 * 3.5**noise,
    }
    tof_ms, axial_hz, pixel_um, psf_um, imaged, white = drawn.values()
    optics = Optics(pixel_um, psf_um=psf_um)
    experiment = Experiment(Trap(axial_hz=axial_hz), Gas(), Flight(tof_ms, slow), optics)
    density, step = healing**-2 / experiment.coupling, healing / HEALING
    field = gpe.Field(torch.nn.functional.pad(gases.psi[chosen], (8,) * 4) * density**0.5, step)
    camera = replace(
        ForwardModel.of(experiment, field),
        cross_section=None,
        imaged_fraction=imaged / density,
        counted=1.0,
        white_noise=white * density,
    )
    first = complex(camera.axes[0][0], camera.axes[1][0])
    present = gases.charges[chosen] != 0
    places, charges = (each[chosen][present].numpy() for each in (gases.places, gases.charges))
    stated = replace(experiment, gas=Gas(atoms=float(field.atoms) * random.lognormal(0, 0.1)))
    blur = Camera(pixel_um, psf_um * random.lognormal(0, 0.1), binned=True)
    seen = Observation(camera.sample(field).double().numpy(), blur, None, stated)
    return seen, field, Vortices(step * places - first, charges), drawn | {"first": first}


def trial(number: int) -> tuple[Outcome, dict[str, float]] | None:
    torch.set_num_threads(1)
    seen, field, truth, drawn = shot(number)
    try:
        maps, model, *_ = FlightFit(seen).start
    except UnexplainedError:
        return None
    found, first = search(model, maps), drawn.pop("first")
    partners = paired(
        *(Vortices(v.places, 0 * v.charges) for v in (found.vortices, truth)), MATCH_UM
    )
    x, y = model.axes[0] + first.real, model.axes[1] + first.imag
    # The field's series repeats beyond its grid.
    within = (abs(x) < float(field.x[-1])) & (abs(y)[:, None] < float(field.y[-1]))
    overlap = fidelity(found.state.psi, field.at(x, y).numpy() * within, conjugate=False)
    right = found.vortices.charges == np.r_[truth.charges, 0][partners]
    return Outcome(Clues.of(found, maps), partners >= 0, right, overlap), drawn


def calibrated(trials: list[tuple[Outcome, dict[str, float]]]) -> FlightCalibration:
    outcomes, drawn = zip(*trials, strict=True)
    digest = hashlib.sha256(WEIGHTS.read_bytes()).hexdigest()
    scenes = ranges(**{key: [round(each[key], 3) for each in drawn] for key in drawn[0]})
    return FlightCalibration(*[[0.0]] * 4, 0, digest, scenes).refitted(outcomes, 0.3)


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        done = pool.map(trial, range(int(sys.argv[1]) if sys.argv[1:] else 400))
        calibrated([each for each in done if each]).save()
