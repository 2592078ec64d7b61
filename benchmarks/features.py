"""What interfaces.py times: each feature on a small and a large input, with its baseline.

Every input is simulated, from seeds that nothing was trained or tuned on.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from flow_peer import blobs
from fringe_fit import PIXEL_UM, X, rendered, row
from networks import forward_passes
from scipy.optimize import curve_fit
from sine_gordon_sampler import euler

import bec_ray
from bec_ray import pgpe
from bec_ray import sine_gordon as sg
from bec_ray.imaging.camera import Camera
from bec_ray.imaging.exposure import Exposure
from bec_ray.pgpe.basis import hermite_functions, quadrature, synthesise
from bec_ray.pgpe.snapshots import from_table
from bec_ray.phase.networks.config import NetworksConfig
from bec_ray.phase.networks.nets import PaperNets
from bec_ray.scenes.cold import ColdScene
from bec_ray.scenes.cold_box import LAB, ColdBoxScene
from bec_ray.scenes.cold_states import rotating_state
from bec_ray.scenes.thermal import PIXEL_X0, ThermalScene, thermal_scenes
from bec_ray.sine_gordon.sampler import grid_for

SEED = 9_000
Work = Callable[[], object]


@dataclass(frozen=True)
class Feature:
    """`keywords` are the command's flags and the request's query, and `data` is their file."""

    command: str
    size: str
    python: Work
    keywords: dict[str, object]
    data: np.ndarray | None
    baseline: str
    baseline_work: Work
    baseline_scale: float = 1.0  # where it is timed on a part of the input


def thermal_cases(energy: float, e_cut: int, count: int) -> list[ThermalScene]:
    gas = pgpe.SimulationConfig(
        (energy,), samples=count, settle_periods=20, sample_periods=20, e_cut=e_cut, seed=SEED
    )
    return thermal_scenes(list(from_table(pgpe.simulate_task(gas, 0))), background=True)


def features() -> Iterator[Feature]:
    yield from _images()
    yield from _fields()
    yield from _fringes()
    yield from _phases()
    yield from _simulations()


def _images() -> Iterator[Feature]:
    nets = PaperNets(NetworksConfig.load(None, preset="paper").architecture.widths).eval()
    paper = "the paper's U-Nets", partial(forward_passes, nets)

    def feature(size: str, image: np.ndarray, peer: tuple = paper, **keywords: object) -> Feature:
        keywords = {"pixel_x0": PIXEL_X0} | keywords
        call = partial(bec_ray.reconstruct, image, **keywords)
        return Feature("reconstruct", size, call, keywords, image, *peer)

    case = thermal_cases(21, 35, 10)[-1]
    noisy = ThermalScene(case.snapshot, case.rho_0, Exposure(read_noise=0.03))
    yield feature("clean, 256²", case.image)
    yield feature("the same in 2048²", np.pad(case.image, [(700, 1092), (1500, 292)], "edge"))
    yield feature("3% noise, 256²", noisy.image)
    yield feature("networks, 256²", case.image, method="networks")
    for count, pixel_x0 in (4, 0.15), (24, 0.06):
        state = rotating_state(np.random.default_rng([SEED, count]), count)
        cold = ColdScene(state, Camera(pixel_x0), 0.05, SEED)
        size, peer = f"lattice of {count}, {len(cold.image)}²", partial(blobs, cold, 0.2)
        yield feature(size, cold.image, ("a blob filter, no charges", peer), pixel_x0=pixel_x0)
    box = ColdBoxScene.draw(SEED).image
    cores = "its cores alone", partial(bec_ray.reconstruct, box, **LAB, method="flow")
    framed = np.random.default_rng(SEED).normal(0, box[0].std(), (1024, 1024))
    framed[300 : 300 + len(box), 500 : 500 + len(box)] = box
    for size, image in (f"a box after flight, {len(box)}²", box), ("the same in 1024²", framed):
        call = partial(bec_ray.reconstruct, image, **LAB)
        yield Feature("reconstruct", size, call, LAB, image, *cores)


def _fields() -> Iterator[Feature]:
    for side, count in (128, 10), (1024, 60):
        random, axis = np.random.default_rng([SEED, side]), np.linspace(-1.2, 1.2, side)
        z = axis + 1j * axis[:, None]
        psi = np.sqrt(1 - np.tanh(20 * (abs(z) - 1))) + 0j
        for core in 0.9 * np.sqrt(random.random(count)) * np.exp(2j * np.pi * random.random(count)):
            psi = psi.conj() * (z - core) / np.hypot(abs(z - core), 5 / side)
        keywords = {"pixel_um": 0.4, "tof_ms": 0}
        call = partial(bec_ray.reconstruct, psi, **keywords)
        peer = "the winding of each cell", partial(_windings, psi)
        yield Feature("reconstruct", f"a complex field, {side}²", call, keywords, psi, *peer)


def _windings(psi: np.ndarray) -> np.ndarray:
    along, up = np.angle(psi[:, 1:] / psi[:, :-1]), np.angle(psi[1:] / psi[:-1])
    return np.argwhere(abs(np.diff(up, axis=1) - np.diff(along, axis=0)) > np.pi)


def _fringes() -> Iterator[Feature]:
    pictures, truth = rendered(0.1, 1000)

    def first_picture() -> None:
        for values, answer in zip(pictures[0].astype(float), truth.T, strict=False):
            curve_fit(row, X, values, answer + 1e-3)

    for size, data in ("1 picture", pictures[0]), ("1000 pictures", pictures):
        keywords = {"pixel_um": PIXEL_UM} | ({"stack": True} if data.ndim == 3 else {})
        call, scale = partial(sg.fit_fringes, data, PIXEL_UM), data.size / pictures[0].size
        yield Feature("fringes", size, call, keywords, data, "`curve_fit`", first_picture, scale)


def _phases() -> Iterator[Feature]:
    imaging = {"pixel_um": 2.0, "psf_um": 3.0}
    for shots in 100, 100_000:
        data = sg.sample(2.7, 22.0, shots, seed=SEED)
        call, mean = partial(bec_ray.encode, data, **imaging), partial(_mean_cosine, data)
        yield Feature("encode", f"{shots:,} shots", call, imaging, data, "mean of cos φ", mean)
    for shots in 100, 10_000:
        data = sg.sample(2.7, 22.0, shots, seed=SEED)
        call = partial(bec_ray.infer, data, **imaging)
        peer = "Q alone, from ⟨cos φ⟩", partial(sg.estimate_q, data, lambda_t_um=22.0, **imaging)
        yield Feature("infer", f"{shots:,} shots", call, imaging, data, *peer)


def _mean_cosine(phases: np.ndarray) -> np.ndarray:
    return np.cos(phases).mean(axis=1)


def _simulations() -> Iterator[Feature]:
    peer = "numpy Euler, same step", partial(euler, 3, 1000, grid_for(sg.Setting(q=3)).stride)
    for shots in 1000, 1_000_000:
        call, keywords = partial(sg.sample, 3, shots=shots), {"q": 3, "shots": shots}
        yield Feature("sample", f"{shots:,} shots", call, keywords, None, *peer, shots / 1000)
    for energy, e_cut, periods in (13, 20, 5), (23, 38, 100):
        keywords = {"e_cut": e_cut, "settle_periods": periods, "sample_periods": periods}
        call = partial(pgpe.simulate_task, pgpe.SimulationConfig((energy,), **keywords), 0)
        peer = "numpy RK4, 2000 steps a period", partial(_numpy_terms, e_cut, 400)
        size, keywords = f"E = {energy}, {2 * periods} periods", keywords | {"energy": energy}
        yield Feature("simulate", size, call, keywords, None, *peer, 2 * periods * 8000 / 400)


def _numpy_terms(e_cut: int, count: int) -> None:
    """The nonlinear term alone, of which a step of RK4 needs four."""
    nodes, weights = quadrature(2 * e_cut - 3)
    basis = hermite_functions(e_cut - 1, nodes)
    modes, back = pgpe.mode_mask(e_cut) * (1 + 1j) / e_cut, (basis * weights).T
    for _ in range(count):
        psi = synthesise(modes, basis, basis)
        synthesise((psi.real**2 + psi.imag**2) * psi, back, back)
