from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bec_ray.cli import options, phases


def fringes(
    inputs: Annotated[
        list[Path],
        Argument(metavar="FILE_OR_FOLDER...", help="Pictures. Each folder is one setting."),
    ],
    out: Annotated[Path, Option(help="The folder for phases/, phases.csv and fits.png.")],
    config: options.LabFile = None,
    pixel_um: Annotated[float | None, Option(help="The size of a pixel, at the atoms.")] = None,
    camera_pixel_um: options.CameraPixelUm = None,
    magnification: options.Magnification = None,
    psf_um: Annotated[
        float | None, Option(help="σ of the blur along the gas, to store with the phases.")
    ] = None,
    origin: phases.Origin = "ensemble",
    transpose: phases.Transpose = False,
    roi: phases.Roi = None,
    array: options.Array = None,
    frames: options.Frames = None,
    triples: options.Triples = None,
    stack: options.Stack = None,
    stack_axis: options.StackAxis = None,
    recursive: options.Recursive = None,
    channel: options.Channel = None,
    labels: options.Labels = None,
    decimal: options.Decimal = None,
    species: options.Species = None,
    alpha: options.Alpha = None,
    saturation_counts: options.SaturationCounts = None,
    detuning_mhz: options.DetuningMhz = None,
    max_counts: options.MaxCounts = None,
    correct_drift: options.CorrectDrift = None,
    references: options.References = None,
    watch: options.Watch = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit interference pictures of two 1D gases, and store their phases.

    Each row of a picture is one position along the gas, and crosses the fringes.
    """
    lab = options.lab_from(config, locals())
    from bec_ray.cli.fringe_runs import run_fringes

    status = run_fringes(
        inputs, lab, out, origin=origin, transpose=transpose, overwrite=overwrite, watch=watch
    )
    raise Exit(status)
