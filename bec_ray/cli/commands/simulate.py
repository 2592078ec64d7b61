from pathlib import Path
from typing import Annotated

from typer import Option

from bec_ray.cli.options import Actors, Address, ConfigFile, Overwrite, Seed


def simulate(
    out: Annotated[Path, Option(help="The dataset to write: a folder of Parquet files.")],
    energy: Annotated[
        list[float] | None, Option(help="Energy per atom in ħω; repeat for several.  [default: 23]")
    ] = None,
    trajectories: Annotated[int | None, Option(help="At each energy.  [default: 1]")] = None,
    samples: Annotated[int | None, Option(help="From each trajectory.  [default: 100]")] = None,
    settle_periods: Annotated[
        float | None, Option(help="Trap periods before sampling.  [default: 100]")
    ] = None,
    sample_periods: Annotated[
        float | None, Option(help="Trap periods that the samples span.  [default: 100]")
    ] = None,
    atoms: Annotated[float | None, Option(help="Atoms in the classical field.")] = None,
    species: Annotated[str | None, Option(help="The isotope.  [default: Rb87]")] = None,
    trap_hz: Annotated[float | None, Option(help="Radial trap frequency.")] = None,
    axial_hz: Annotated[float | None, Option(help="Axial trap frequency.")] = None,
    scattering_length_a0: Annotated[
        float | None, Option(help="In Bohr radii.  [default: the species']")
    ] = None,
    c_nl: Annotated[float | None, Option(help="The coupling, in place of --axial-hz.")] = None,
    e_cut: Annotated[int | None, Option(help="Cutoff.  [default: by the occupation rule]")] = None,
    tolerance: Annotated[
        float | None, Option(help="Drift allowed per trap period.  [default: 1e-5]")
    ] = None,
    precision: Annotated[str | None, Option(help="single or double.  [default: single]")] = None,
    device: Annotated[str | None, Option(help="cpu or cuda.  [default: cpu]")] = None,
    batch: Annotated[int | None, Option(help="Trajectories in one task.  [default: 1]")] = None,
    seed: Seed = None,
    config: ConfigFile = None,
    actors: Actors = None,
    address: Address = None,
    overwrite: Overwrite = False,
) -> None:
    """Simulate a thermal 2D Bose gas on Ray. By default it is the paper's gas."""
    from bec_ray.cli.progress import progress_bar
    from bec_ray.cli.reports import print_ensembles
    from bec_ray.distributed.simulate import simulate as run
    from bec_ray.pgpe import SimulationConfig

    settings = SimulationConfig.load(
        config,
        energies=energy,
        trajectories=trajectories,
        samples=samples,
        settle_periods=settle_periods,
        sample_periods=sample_periods,
        atoms=atoms,
        species=species,
        trap_hz=trap_hz,
        axial_hz=axial_hz,
        scattering_length_a0=scattering_length_a0,
        c_nl=c_nl,
        e_cut=e_cut,
        tolerance=tolerance,
        precision=precision,
        device=device,
        batch=batch,
        seed=seed,
    )
    with progress_bar("Simulating") as progress:
        run(settings, out, actors=actors, address=address, overwrite=overwrite, progress=progress)
    print(f"Wrote {settings.rows} simulated snapshots to {out} (C_nl = {settings.coupling:.6g}).")
    print_ensembles(out, settings)
