"""One benchmark image with its truth and the method's inner stages, for figures."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from bec_ray.core.datasets import dataset_files, read_manifest, read_rows
from bec_ray.core.errors import InputError
from bec_ray.core.vortices import vortex_table
from bec_ray.pgpe import snapshots
from bec_ray.phase.networks.colouring import segment
from bec_ray.phase.networks.config import Colouring
from bec_ray.phase.networks.method import Networks, choose_colouring
from bec_ray.phase.networks.model import load_model
from bec_ray.phase.networks.window import prepare
from bec_ray.phase.observation import Observation
from bec_ray.phase.result import Reconstruction
from bec_ray.scenes.scores import overall_sign
from bec_ray.scenes.thermal import ThermalScene, thermal_scenes


def first_scene(dataset: str | Path, energy: float) -> ThermalScene:
    """A simulated dataset's first image at this energy, with a background."""
    read_manifest(dataset, snapshots.KIND)
    rows = read_rows(dataset_files(dataset), filters=[("energy", "=", energy)])
    if not (ensemble := list(snapshots.from_table(rows))):
        raise InputError(f"{dataset} has no rows at energy {energy:g}. Choose one with --energy.")
    return thermal_scenes(ensemble, background=True)[0]


def truth_and_answer(
    scene: ThermalScene, model: str | None
) -> tuple[Reconstruction, Reconstruction]:
    """Both within the benchmark's mask, and with the same overall sign."""
    found = Networks(Observation(scene.image, scene.camera), model=model).result
    if found.verdict == "undetermined":
        raise InputError(f"{found.reason} Choose another --energy.")
    sign = overall_sign(found.phase_gradient, abs(scene.psi) ** 2 * scene.phase_gradient)

    def masked(psi: np.ndarray, gradient: np.ndarray, vortices: pa.Table) -> Reconstruction:
        inside = scene.scored(vortices)
        return replace(
            found, psi=psi * scene.mask, phase_gradient=gradient, vortices=inside, centre=None
        )

    table = found.vortices
    signed = vortex_table(table["x"], table["y"], sign * table["charge"].to_numpy())
    return (
        masked(scene.psi, scene.phase_gradient, scene.vortices),
        masked(found.psi, sign * found.phase_gradient, signed),
    )


def colouring_stages(
    scene: ThermalScene, model: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """For ∂ₓφ: the borders' probability, the distance from them, the regions, and named signs."""
    networks = load_model(model)
    window = prepare(Observation(scene.image, scene.camera), networks).window
    maps = networks.predict(window.inputs)
    psi = window.from_image(scene.psi)
    truth = np.where((np.roll(psi, -1, axis=1) * psi.conj()).imag > 0, 1, -1)
    signs = {}
    routes: list[Colouring] = ["watershed", choose_colouring(networks, None)]
    for route in dict.fromkeys(routes):
        step = window.decode(maps, networks.thresholds, route, seed=0)[0][0]
        signs[f"Signs by {route}"] = np.where(step * overall_sign(step, truth) > 0, 1, -1)
    stages = segment(maps["border"][0], window.mask, networks.thresholds.border)
    return maps["border"][0], *stages, signs | {"True signs": truth}
