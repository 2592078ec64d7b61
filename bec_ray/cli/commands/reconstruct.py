import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bec_ray.cli.options import Actors, Address, ConfigFile, Overwrite, Seed

Model = Annotated[Path | None, Option(help="Weights for the networks.  [default: the package's]")]
Colouring = Annotated[str | None, Option(help="For the networks: products or watershed.")]


def reconstruct(
    inputs: Annotated[
        list[Path],
        Argument(metavar="FILE_OR_FOLDER...", help="Images, folders of them, or datasets."),
    ],
    out: Annotated[Path, Option(help="The folder for results, pictures and tables.")],
    pixel_x0: Annotated[float | None, Option(help="Pixel size in oscillator lengths.")] = None,
    pixel_um: Annotated[
        float | None, Option(help="Pixel size at the atoms; needs --trap-hz and --tof-ms.")
    ] = None,
    trap_hz: Annotated[float | None, Option(help="Radial trap frequency.")] = None,
    tof_ms: Annotated[float | None, Option(help="Time of flight; 0 in the trap.")] = None,
    species: Annotated[str | None, Option(help="The isotope.  [default: Rb87]")] = None,
    psf_x0: Annotated[float | None, Option(help="Gaussian blur σ in oscillator lengths.")] = None,
    psf_um: Annotated[float | None, Option(help="Gaussian blur σ at the atoms.")] = None,
    method: Annotated[str | None, Option(help="auto, wave or networks.  [default: auto]")] = None,
    model: Model = None,
    colouring: Colouring = None,
    seed: Seed = None,
    pictures: Annotated[bool, Option(help="Draw a picture of each shot.")] = True,
    config: ConfigFile = None,
    actors: Actors = None,
    address: Address = None,
    overwrite: Overwrite = False,
) -> None:
    """Recover the phase, flow and signed vortices from density images.

    A second run into the same folder keeps the finished shots and does the rest.
    """
    from bec_ray.cli.progress import progress_bar
    from bec_ray.core.errors import InputError
    from bec_ray.distributed.reconstruct import run_batch
    from bec_ray.phase.batch import Batch, find_shots
    from bec_ray.phase.benchmark import PIXEL_X0
    from bec_ray.phase.result import CHARGE_NOTE
    from bec_ray.phase.settings import ReconstructionConfig

    shots = find_shots(inputs)
    simulated = [shot.row is not None for shot in shots]
    if all(simulated) and pixel_x0 is None and pixel_um is None:
        pixel_x0 = PIXEL_X0
    settings = ReconstructionConfig.load(
        config,
        pixel_x0=pixel_x0,
        pixel_um=pixel_um,
        trap_hz=trap_hz,
        tof_ms=tof_ms,
        species=species,
        psf_x0=psf_x0,
        psf_um=psf_um,
        method=method,
        model=model and str(model.absolute()),
        colouring=colouring,
        seed=seed,
    )
    settings.check_model()
    if any(simulated) and (settings.pixel_x0 != PIXEL_X0 or settings.camera().psf_x0):
        raise InputError(
            f"A dataset is imaged at --pixel-x0 {PIXEL_X0} with no blur. Leave those settings out."
        )
    batch = Batch(shots, settings, out.absolute(), overwrite, pictures)
    verdicts: Counter[str] = Counter()
    with (
        progress_bar("Reconstructing") as progress,
        closing(run_batch(batch, actors=actors, address=address)) as rows,
    ):
        for row in rows:
            verdicts[row["verdict"]] += 1
            progress(verdicts.total(), len(shots))
            if row["verdict"] == "failed":
                print(f"bec-ray: {row['reason']}", file=sys.stderr)
            elif len(shots) <= 20:
                print("{name}: {verdict}, {vortices} vortices. {reason}".format(**row))
    if verdicts["failed"] < len(shots):
        counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
        print(f"Results are in {out}: {counts}. {CHARGE_NOTE}")
    raise Exit(2 if verdicts["failed"] else 0)
