import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from bec_ray.cli import options, phases
from bec_ray.cli.progress import complain, say
from bec_ray.core.errors import InputError

_OUTPUTS = ("scan.csv", "scan.png", "latent.csv")


def scan(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE_OR_FOLDER...", help="Pictures, or what `fringes` or `sample` wrote."
        ),
    ],
    out: Annotated[
        Path, Option(help="The folder for scan.csv, scan.png, and each shot's results.")
    ],
    by: Annotated[
        str | None, Option(help="The scan's variable.  [default: the one number that is varied]")
    ] = None,
    given_phases: Annotated[
        bool, Option("--phases", help="The files hold phases (shots × pixels), not pictures.")
    ] = False,
    config: options.LabFile = None,
    pixel_um: phases.PixelUm = None,
    psf_um: phases.PsfUm = None,
    psf_error_um: phases.PsfErrorUm = None,
    tof_ms: phases.TofMs = None,
    numerical_aperture: phases.NumericalAperture = None,
    defocus_um: phases.DefocusUm = None,
    density_drop: phases.DensityDrop = None,
    species: options.Species = None,
    model: phases.Model = None,
    origin: phases.Origin = "ensemble",
    transpose: phases.Transpose = False,
    roi: phases.Roi = None,
    array: options.Array = None,
    frames: options.Frames = None,
    stack: options.Stack = None,
    recursive: options.Recursive = None,
    layout: options.Layout = None,
    labels: options.Labels = None,
    seed: options.Seed = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Q, λ_T, the coherence, the latent and the verdict of two 1D gases, against a scan's variable.

    Its values may be in the names of folders or files (J_2, J_5), in the files, or in a CSV.
    """
    flags = dict(locals())
    import numpy as np
    import pyarrow as pa

    from bec_ray.cli.fringe_runs import run_fringes
    from bec_ray.core.datasets import is_dataset
    from bec_ray.core.staging import staged_together
    from bec_ray.core.tables import columns_of, write_csv
    from bec_ray.inference.encode import encode
    from bec_ray.inference.forward import pupil_blur_um
    from bec_ray.inference.scan import by_variable, measure
    from bec_ray.latent.model import load_model
    from bec_ray.latent.shots import check_imaging
    from bec_ray.plots.gas_scan import plot_scan
    from bec_ray.plots.style import save_figure

    lab, vae, status = options.lab_from(config, flags), load_model(model), 0
    known: dict[str, Any] = {key: getattr(lab, key, flags[key]) for key in phases.INFERRING}
    known = {key: value for key, value in known.items() if value is not None}
    psf_um = 0.0 if lab.psf_um is None and "numerical_aperture" in known else lab.psf_um
    flags |= {"pixel_um": lab.object_pixel_um, "psf_um": psf_um, "group_by": None}
    phases.check_outputs(files, out, _OUTPUTS, overwrite)
    if not (given_phases or all(is_dataset(f) or is_dataset(f / "phases") for f in files)):
        check_imaging(1.0, psf_um)
        status = run_fringes(
            files, lab, out, origin=origin, transpose=transpose, overwrite=overwrite
        )
        flags["files"] = [out]
    try:
        inputs, name, values = by_variable(phases.read(flags), by)
    except InputError as error:
        if flags["files"] == files:
            raise
        raise InputError(
            f"{error} To keep the fits, give {out} in place of the pictures."
        ) from None
    # The VAE knows only a Gaussian blur, so the pupil counts as the one most like it.
    pupil_um = pupil_blur_um(known.get("numerical_aperture"), known.get("species", "Rb87"))
    blur_um = None if inputs.psf_um is None else math.hypot(inputs.psf_um, pupil_um)
    code = encode(inputs.phase, inputs.pixel_um, blur_um, setting=inputs.setting, model=vae)
    points = []
    for label, point in zip(inputs.names, measure(inputs, values, code, known), strict=True):
        points.append(point)
        if point.state:
            say([f"{label}, {point.state.headline()}"])
    notes = (note for point in points if point.state for note in point.state.notes)
    if any(notes):
        say(["The column `notes` of scan.csv says what was done to the shots, and what to check."])
    failed = [
        (label, p.failure) for label, p in zip(inputs.names, points, strict=True) if p.failure
    ]
    if len(failed) == len(points):
        raise InputError(failed[0][1])
    complain(f"{label}: {failure}" for label, failure in failed)
    results = columns_of([point.row() for point in points])
    results["notes"] = results.pop("notes")
    shots = {"shot": np.arange(len(code))} | code.columns()
    with staged_together(out) as drafts:
        table, picture, latents = (drafts / each for each in _OUTPUTS)
        variable = columns_of([{name: value} for value in values], taken=results)
        write_csv(pa.table(variable | results), table)
        save_figure(plot_scan(points, name, inputs.simulated), picture)
        write_csv(pa.table(shots | inputs.columns(shots)), latents)
    say([f"Wrote {', '.join(_OUTPUTS)} to {out}."])
    raise Exit(2 if status or failed or inputs.failures else 0)
