from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bec_ray.cli import options

Model = Annotated[Path | None, Option(help="Weights for the networks.  [default: the package's]")]
Colouring = Annotated[str | None, Option(help="For the networks: products or watershed.")]


def reconstruct(
    inputs: Annotated[
        list[Path],
        Argument(metavar="FILE_OR_FOLDER...", help="Images, folders of them, or datasets."),
    ],
    out: Annotated[Path, Option(help="The folder for results, pictures and tables.")],
    config: options.LabFile = None,
    pixel_x0: Annotated[float | None, Option(help="Pixel size in oscillator lengths.")] = None,
    pixel_um: Annotated[
        float | None, Option(help="Pixel size at the atoms; needs --trap-hz and --tof-ms.")
    ] = None,
    camera_pixel_um: options.CameraPixelUm = None,
    magnification: options.Magnification = None,
    trap_hz: Annotated[float | None, Option(help="Radial trap frequency.")] = None,
    tof_ms: Annotated[float | None, Option(help="Time of flight; 0 in the trap.")] = None,
    species: options.Species = None,
    psf_x0: Annotated[float | None, Option(help="Gaussian blur σ in oscillator lengths.")] = None,
    psf_um: Annotated[float | None, Option(help="Gaussian blur σ at the atoms.")] = None,
    binned: Annotated[
        bool | None, Option(help="A pixel is the mean over its area.  [default: with lab units]")
    ] = None,
    rotation: Annotated[
        int | None, Option(help="+1 or -1: a cold cloud's known sense of rotation.")
    ] = None,
    roi: Annotated[
        str | None, Option(help="x,y,width,height in pixels.  [default: the cloud is found]")
    ] = None,
    mask: Annotated[
        Path | None, Option(help="An image of the shot's shape, which is not 0 where to look.")
    ] = None,
    core_um: Annotated[
        float | None, Option(help="A core's σ in the image.  [default: it is found]")
    ] = None,
    min_probability: Annotated[
        float | None, Option(help="List the cores that are this likely.  [default: 0.5]")
    ] = None,
    method: Annotated[
        str | None, Option(help="auto, wave, flow or networks.  [default: auto]")
    ] = None,
    model: Model = None,
    colouring: Colouring = None,
    seed: options.Seed = None,
    array: options.Array = None,
    frames: options.Frames = None,
    triples: options.Triples = None,
    stack: options.Stack = None,
    stack_axis: options.StackAxis = None,
    recursive: options.Recursive = None,
    channel: options.Channel = None,
    labels: options.Labels = None,
    decimal: options.Decimal = None,
    alpha: options.Alpha = None,
    saturation_counts: options.SaturationCounts = None,
    detuning_mhz: options.DetuningMhz = None,
    imaged_fraction: options.ImagedFraction = None,
    max_counts: options.MaxCounts = None,
    correct_drift: options.CorrectDrift = None,
    references: options.References = None,
    pictures: Annotated[bool, Option(help="Draw a picture of each shot.")] = True,
    watch: options.Watch = False,
    ray: Annotated[
        bool | None,
        Option(
            help="Use Ray in place of a pool of processes.  "
            "[default: with --actors, --address or RAY_ADDRESS]"
        ),
    ] = None,
    actors: Annotated[
        int | None, Option(help="Ray actors, or with --no-ray processes.  [default: one per core]")
    ] = None,
    address: options.Address = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Recover the phase, flow and signed vortices from density images or raw frames.

    A second run into the same folder keeps the finished shots and does the rest.
    """
    lab = options.lab_from(config, locals())
    from functools import partial

    from bec_ray.cli.batches import Printer
    from bec_ray.cli.progress import say
    from bec_ray.core.errors import InputError
    from bec_ray.distributed.fan_out import map_tasks
    from bec_ray.phase.batch import reconstruct_files
    from bec_ray.phase.result import CHARGE_NOTE
    from bec_ray.phase.summary import Entry

    if watch and (ray or address or actors is not None):
        raise InputError("--watch works on this machine. Remove --ray, --actors and --address.")
    mapper = partial(map_tasks, ray=False if watch else ray, actors=actors, address=address)
    with Printer("Reconstructing", Entry.describe, lambda entry: entry.verdict) as printer:
        reconstruct_files(
            inputs, out, lab, pictures=pictures, overwrite=overwrite, watch=watch, listener=printer,
            processes=mapper, method=method, model=model, colouring=colouring, seed=seed,
        )  # fmt: skip
    totals = printer.totals
    if totals["failed"] < totals.total():
        counts = ", ".join(f"{count} {verdict}" for verdict, count in totals.most_common())
        say([f"Results are in {out}: {counts}. {CHARGE_NOTE}"])
    raise Exit(2 if totals["failed"] else 0)
