import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bec_ray.cli import options
from bec_ray.core.errors import InputError, check_number


def fringes(
    inputs: Annotated[
        list[Path],
        Argument(metavar="FILE_OR_FOLDER...", help="Pictures. Each folder is one setting."),
    ],
    out: Annotated[Path, Option(help="The folder for phases/, phases.csv and fits.png.")],
    pixel_um: Annotated[float, Option(help="The size of a pixel, at the atoms.")],
    psf_um: Annotated[
        float | None, Option(help="σ of the blur along the gas, to store with the phases.")
    ] = None,
    origin: Annotated[
        str,
        Option(
            help="Where the phase is measured: the envelope's centre averaged over all pictures "
            "(ensemble), each picture's own (shot), or a column, counted from 0."
        ),
    ] = "ensemble",
    transpose: Annotated[
        bool, Option("--transpose", help="Each column, not each row, crosses the fringes.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit interference pictures of two 1D gases, and store their phases.

    Each row of a picture is one position along the gas, and crosses the fringes.
    """
    import numpy as np

    from bec_ray.cli.progress import progress_bar
    from bec_ray.core.datasets import check_destination, write_dataset
    from bec_ray.core.staging import refuse_existing
    from bec_ray.core.tables import write_csv
    from bec_ray.imaging.readers import SUFFIXES, read_image
    from bec_ray.plots.fringes import plot_fits, shots_to_show
    from bec_ray.plots.style import save_figure
    from bec_ray.sine_gordon.dataset import KIND
    from bec_ray.sine_gordon.folders import find_pictures, fit_files

    def read(file: Path) -> np.ndarray:
        return read_image(file).T if transpose else read_image(file)

    if psf_um is not None:
        check_number("psf_um", psf_um, at_least=0)
    if out.is_file():
        raise InputError(f"{out} is a file. Give --out a folder.")
    dataset, sheet, figure = out / "phases", out / "phases.csv", out / "fits.png"
    check_destination(dataset, overwrite)
    refuse_existing(sheet, overwrite)
    refuse_existing(figure, overwrite)
    where = _column_or_word(origin)
    with progress_bar("Fitting") as progress:
        fitted = fit_files(find_pictures(inputs, SUFFIXES), read, pixel_um, where, progress)
    for failure in fitted.failures:
        print(f"bec-ray: skipped {failure}", file=sys.stderr)
    if fitted.fringes.faint.all():
        raise InputError(
            "No row shows fringes. Each row must cross at least two of them; if each column does, "
            "pass --transpose."
        )
    config = fitted.stored_config(psf_um=psf_um, origin=where, transpose=transpose)
    write_dataset(dataset, KIND, config, fitted.table(), overwrite=overwrite)
    write_csv(fitted.sheet(), sheet, overwrite=overwrite)
    files = {shot: fitted.files[shot] for shot in shots_to_show(fitted.fringes)}
    shown = {shot: (file.name, read(file)) for shot, file in files.items()}
    save_figure(plot_fits(fitted.fringes, shown), figure, overwrite=overwrite)
    print(fitted.fringes.summary())
    print(f"Wrote {dataset}, {sheet} and {figure}.")
    if fitted.failures:
        print(f"bec-ray: files skipped: {len(fitted.failures)}.", file=sys.stderr)
        raise Exit(2)


def _column_or_word(origin: str) -> str | float:
    try:
        return float(origin)
    except ValueError:
        return origin
