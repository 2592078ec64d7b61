"""`fringes` and `infer` on pictures of gases that a stochastic GPE made (`coupled_gases.py`).

    OMP_NUM_THREADS=1 python benchmarks/inference_gpe.py FOLDER [SEED STATES ENSEMBLES]

Each of 20 states has its own trap and imaging, and gives 20 ensembles. The shots of an ensemble
come from independent runs, and a state's ensembles from the same runs, 30 ms apart. The pictures
are kept in FOLDER. The priors were chosen on the seed 1, and the figures are those of 0.
"""

import math
import sys
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from coupled_gases import PIXEL_UM, Gases, photograph, release, thermal_fields
from inference import report, score

from bec_ray import sine_gordon as sg
from bec_ray.core.units import pupil_blur_um
from bec_ray.inference.thermal import BLUR_ERROR

SETTLE_MS, WAIT_MS = 200, 30


class State(NamedTuple):
    gases: Gases
    shots: int
    tof_ms: float
    separation_um: float
    offset_rad: float
    optics: dict[str, Any]


def draw_state(rng: np.random.Generator, number: int, states: int) -> State:
    """Q runs through 1 to 10 in equal ratios, and the traps and the counts of shots take turns."""
    trap = ("box", "harmonic")[number % 2]
    gases = Gases(
        q=10 ** ((number + rng.random()) / states),
        lambda_t_um=15 * (40 / 15) ** rng.random(),
        density_per_um=rng.uniform(70, 140),
        trap=trap,
        radius_um=rng.uniform(55, 65) if trap == "box" else rng.uniform(50, 65),
    )
    optics = {
        "numerical_aperture": rng.uniform(0.09, 0.125),
        "defocus_um": rng.uniform(-20, 20),
        "psf_um": rng.uniform(1.5, 3),
        "photons": rng.uniform(300, 2000),
    }
    shots = (100, 200, 50)[number % 3]
    return State(gases, shots, rng.uniform(10, 16), rng.uniform(2, 3), rng.uniform(-1, 1), optics)


def pictures_of(state: State, ensembles: int, file: Path) -> tuple[np.ndarray, sg.Setting]:
    """(ensembles, shots, rows, columns), and Q and λ_T from J, T and the mean central density."""
    gases = state.gases
    if not file.exists():
        fields = list(islice(thermal_fields(gases, state.shots, SETTLE_MS, WAIT_MS), ensembles))
        camera = state.tof_ms, state.separation_um, state.offset_rad
        pictures = [
            photograph(release(psi, state.tof_ms), *camera, **state.optics) for psi in fields
        ]
        share = gases.central_density(torch.cat(fields)) / gases.density_per_um
        np.savez(file, pictures=np.array(pictures, np.float16), share=share)
    with np.load(file) as stored:
        share = float(stored["share"])
        truth = sg.Setting(q=share * gases.q, lambda_t_um=share * gases.lambda_t_um)
        return stored["pictures"], truth


def measure_state(
    folder: Path, seed: int, states: int, ensembles: int, number: int
) -> tuple[list[str], list[list[float]]]:
    """The groups that a state counts in, and the score of each of its ensembles."""
    rng = np.random.default_rng([seed, number])
    torch.manual_seed(1000 * seed + number)
    state = draw_state(rng, number, states)
    stack, truth = pictures_of(state, ensembles, folder / f"{seed}-{states}-{number}.npz")
    known = {key: state.optics[key] for key in ("numerical_aperture", "defocus_um")}
    # The blur is stated wrongly, by 20% (1σ).
    blurs = state.optics["psf_um"] * np.exp(BLUR_ERROR * rng.standard_normal(ensembles))
    phases = [sg.fit_fringes(each, PIXEL_UM).phase for each in stack]
    rows = [
        score(phase, truth, psf_um=blur, tof_ms=state.tof_ms, seed=n, **known)
        for n, (phase, blur) in enumerate(zip(phases, blurs, strict=True))
    ]
    pupil_um = pupil_blur_um(known["numerical_aperture"], "Rb87")
    resolved = truth.lambda_t_um / truth.q > math.hypot(state.optics["psf_um"], pupil_um)
    report(f"Q = {truth.q:.2f}, λ_T = {truth.lambda_t_um:.1f} µm, {state.gases.trap}", rows)
    return ["All", state.gases.trap, f"λ_T/Q {'above' if resolved else 'below'} the blur"], rows


def measure(folder: Path, seed: int = 0, states: int = 20, ensembles: int = 20) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    groups: dict[str, list[list[float]]] = {}
    for number in range(states):
        names, rows = measure_state(folder, seed, states, ensembles, number)
        for name in names:
            groups.setdefault(name, []).extend(rows)
    for name, rows in groups.items():
        report(name, rows)


if __name__ == "__main__":
    measure(Path(sys.argv[1]), *map(int, sys.argv[2:]))
