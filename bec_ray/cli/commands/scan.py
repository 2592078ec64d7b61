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
    import pyarrow as pa

    from bec_ray.cli.batches import run_fringes
    from bec_ray.core.datasets import is_dataset
    from bec_ray.core.staging import staged_together
    from bec_ray.core.tables import write_csv
    from bec_ray.inference.infer import stated_blur
    from bec_ray.inference.scan import infer_scan, scan_variable
    from bec_ray.latent.model import load_model
    from bec_ray.latent.shots import check_imaging
    from bec_ray.plots.style import save_figure

    lab, model, status, fitted = Lab.of(config, **keys), load_model(**vae), 0, files
    known = InferenceConfig.keywords(lab, **inferring)
    reading |= {key: getattr(lab, key) for key in ("array", "labels", "recursive", "psf_um")}
    reading |= {"pixel_um": lab.object_pixel_um}
    phases.check_outputs(files, out, _OUTPUTS, overwrite)
    if not (given_phases or all(is_dataset(f) or is_dataset(f / "phases") for f in files)):
        check_imaging(1.0, stated_blur(lab.psf_um, known["numerical_aperture"]))
        status = run_fringes(files, lab, out, **vars(FringeConfig(**fit)), overwrite=overwrite)
        fitted = [out]
    try:
        inputs = phases.read(fitted, reading)
        name, values = scan_variable(inputs, by)
        imaging = inputs.pixel_um, inputs.psf_um
        found = infer_scan(inputs.phase, values, *imaging, variable=name, model=model, **known)
    except InputError as error:
        advice = f" To keep the fits, give {out} in place of the pictures."
        raise (error if fitted == files else InputError(f"{error}{advice}")) from None
    say([found.summary()])
    complain(found.failures)
    shots = found.code.columns()
    with staged_together(out) as drafts:
        table, picture, latents = (drafts / each for each in _OUTPUTS)
        write_csv(found.table(), table)
        save_figure(found.plot(f"Simulated scan of {name}" if inputs.simulated else None), picture)
        write_csv(pa.table(shots | inputs.columns(shots)), latents)
    say([f"Wrote {', '.join(_OUTPUTS)} to {out}."])
    raise Exit(2 if status or found.failures or inputs.failures else 0)
