import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bec_ray.cli import options, phases
from bec_ray.cli.flags import Given
from bec_ray.cli.progress import complain, say
from bec_ray.core.errors import InputError
from bec_ray.imaging.lab import Lab
from bec_ray.inference.config import PICTURES, FringeConfig, InferenceConfig
from bec_ray.latent.config import READING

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
    config: options.ConfigFile = None,
    *,
    keys: Annotated[Given, PICTURES],
    fit: Annotated[Given, FringeConfig.options()],
    inferring: Annotated[Given, InferenceConfig.options(without=("species",))],
    reading: Annotated[Given, {"layout": READING["layout"]}],
    vae: phases.Vae,
    overwrite: options.Overwrite = False,
) -> None:
    """Q, λ_T, the coherence, the latent and the verdict of two 1D gases, against a scan's variable.

    Its values may be in the names of folders or files (J_2, J_5), in the files, or in a CSV.
    """
    import numpy as np
    import pyarrow as pa

    from bec_ray.cli.batches import run_fringes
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

    lab, model, status, fitted = Lab.of(config, **keys), load_model(**vae), 0, files
    known = InferenceConfig.keywords(lab, **inferring)
    psf_um = 0.0 if lab.psf_um is None and known["numerical_aperture"] else lab.psf_um
    reading |= {key: getattr(lab, key) for key in ("array", "labels", "recursive")}
    reading |= {"pixel_um": lab.object_pixel_um, "psf_um": psf_um}
    phases.check_outputs(files, out, _OUTPUTS, overwrite)
    if not (given_phases or all(is_dataset(f) or is_dataset(f / "phases") for f in files)):
        check_imaging(1.0, psf_um)
        status = run_fringes(files, lab, out, **vars(FringeConfig(**fit)), overwrite=overwrite)
        fitted = [out]
    try:
        inputs, name, values = by_variable(phases.read(fitted, reading), by)
    except InputError as error:
        if fitted == files:
            raise
        raise InputError(
            f"{error} To keep the fits, give {out} in place of the pictures."
        ) from None
    # The VAE knows only a Gaussian blur, so the pupil counts as the one most like it.
    pupil_um = pupil_blur_um(known["numerical_aperture"], known["species"])
    blur_um = None if inputs.psf_um is None else math.hypot(inputs.psf_um, pupil_um)
    code = encode(inputs.phase, inputs.pixel_um, blur_um, setting=inputs.setting, model=model)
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
