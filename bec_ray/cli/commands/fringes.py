from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bec_ray.cli import options
from bec_ray.cli.flags import Given
from bec_ray.imaging.lab import Lab
from bec_ray.inference.config import PICTURES, FringeConfig


def fringes(
    inputs: Annotated[
        list[Path],
        Argument(metavar="FILE_OR_FOLDER...", help="Pictures. Each folder is one setting."),
    ],
    out: Annotated[Path, Option(help="The folder for phases/, phases.csv and fits.png.")],
    keys: Annotated[Given, PICTURES],
    fit: Annotated[Given, FringeConfig.options()],
    config: options.ConfigFile = None,
    watch: options.Watch = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit interference pictures of two 1D gases, and store their phases.

    Each row of a picture is one position along the gas, and crosses the fringes.
    """
    from bec_ray.cli.batches import run_fringes

    lab = Lab.of(config, **keys)
    if lab.numerical_aperture:
        print("The phases store psf_um, but not the pupil: give --numerical-aperture to `infer`.")
    raise Exit(
        run_fringes(inputs, lab, out, **vars(FringeConfig(**fit)), overwrite=overwrite, watch=watch)
    )
