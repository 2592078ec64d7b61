"""Tables that commands print."""

from pathlib import Path
from typing import TYPE_CHECKING

from bec_ray.core.vortices import places_of
from bec_ray.pgpe import SimulationConfig, summarise
from bec_ray.pgpe.snapshots import read_ensemble
from bec_ray.phase.result import CHARGE_NOTE, Reconstruction
from bec_ray.scenes.scores import fidelity
from bec_ray.scenes.thermal import ThermalScene

if TYPE_CHECKING:
    from bec_ray.scenes.cold_box import ColdBoxScene

_ENSEMBLE_ROWS = 500  # enough for two figures of each observable


def print_ensembles(dataset: Path, config: SimulationConfig) -> None:
    """The observables at each energy of a simulated dataset."""
    if config.trajectories * config.samples < 2:
        return
    print("energy  e_cut       μ/ħω    k_BT/ħω     T/nK  condensate  atoms in a top mode")
    for energy in dict.fromkeys(config.energies):
        modes = read_ensemble(dataset, energy, _ENSEMBLE_ROWS)
        state = summarise(
            modes, c_nl=config.coupling, atoms=config.atom_number, trap_hz=config.radial_hz
        )
        nanokelvin = "-" if state.temperature_nk is None else f"{state.temperature_nk:.0f}"
        note = "" if 1 <= state.top_occupation < 10 else "  (the rule asks for 1 to 10)"
        print(
            f"{state.energy:6.2f} {modes.shape[-1] + 1:6} {state.chemical_potential:10.2f} "
            f"{state.temperature:10.1f} {nanokelvin:>8} {state.condensate_fraction:11.2f} "
            f"{state.top_occupation:20.1f}{note}"
        )


def print_scores(scenes: list[ThermalScene], results: list[Reconstruction]) -> None:
    """Each result against the truth that its image was made from."""
    print("row  verdict       fidelity  vortices  recall  precision  colouring")
    for scene, result in zip(scenes, results, strict=True):
        counts = scene.count(result.vortices)
        print(
            f"{scene.snapshot.row:3}  {result.verdict:12} {fidelity(result.psi, scene.psi):9.6f} "
            f"{counts.true:9} {counts.recall:7.3f} {counts.precision:10.3f} "
            f"{counts.colouring:10.3f}"
        )
    print(CHARGE_NOTE)


def print_flight_scores(scene: ColdBoxScene, result: Reconstruction) -> None:
    """A result against the truth at release. No overall sign is forgiven."""
    found = scene.at_release(result.vortices)
    counts, charges = scene.count(found), found["charge"].to_numpy()
    hits = (charges * scene.true_charges(found))[scene.inside(places_of(found))]
    psi, axes, estimate = result.psi_trap, result.trap_axes_um, result.details.get("fidelity")
    field = "no field" if psi is None or axes is None else f"{scene.fidelity(psi, *axes):.3f}"
    right = f"{(hits > 0).sum()} of {(hits != 0).sum()}"
    print("verdict       fidelity  its estimate  vortices  recall  precision  right charges")
    print(
        f"{result.verdict:12} {field:>9} {'-' if estimate is None else f'{estimate:.2f}':>13} "
        f"{counts.true:9} {counts.recall:7.3f} {counts.precision:10.3f} {right:>14}"
    )
    print(result.charge_note if charges.any() else result.reason)
