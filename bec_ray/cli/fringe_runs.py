"""What `bec-ray fringes` writes and prints, once or as pictures arrive."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bec_ray.cli.batches import Printer
from bec_ray.cli.progress import complain, say
from bec_ray.core.datasets import check_destination, write_dataset
from bec_ray.core.errors import InputError
from bec_ray.core.staging import refuse_outputs, staged_together
from bec_ray.core.tables import printable, write_csv
from bec_ray.files.runner import Batch
from bec_ray.imaging.lab import Lab
from bec_ray.plots.fringes import plot_fits, shots_to_show
from bec_ray.plots.style import save_figure
from bec_ray.sine_gordon.dataset import KIND
from bec_ray.sine_gordon.folders import FittedFiles, FringeFits, ReadPicture


def run_fringes(
    inputs: Sequence[Path],
    lab: Lab,
    out: Path,
    *,
    origin: str | float,
    transpose: bool,
    overwrite: bool,
    watch: bool = False,
) -> int:
    """Fit and store the pictures, and return the exit status."""
    if lab.object_pixel_um is None:
        raise InputError("Give --pixel-um, the size of a pixel at the atoms.")
    with suppress(ValueError):
        origin = float(origin)
    dataset, sheet, figure = out / "phases", out / "phases.csv", out / "fits.png"
    misfits: set[str] = set()

    def store(fitted: FittedFiles) -> None:
        complain(line for line in fitted.failures if line not in misfits)
        misfits.update(fitted.failures)
        config = fitted.stored_config(
            psf_um=lab.psf_um, origin=origin, transpose=transpose, roi=lab.roi
        )
        chosen = {shot: fitted.pictures[shot].name for shot in shots_to_show(fitted.fringes)}
        shown = {shot: (printable(name), fits.picture(name)) for shot, name in chosen.items()}
        with staged_together(out) as drafts:
            write_dataset(drafts / dataset.name, KIND, config, fitted.table())
            write_csv(fitted.sheet(), drafts / sheet.name)
            save_figure(plot_fits(fitted.fringes, shown), drafts / figure.name)
        say([fitted.fringes.summary(), f"Wrote {dataset}, {sheet} and {figure}."])

    step = ReadPicture(lab, transpose)
    with (
        FringeFits(step, lab.object_pixel_um, origin, store) as fits,
        Printer("Fitting") as printer,
        Batch(inputs, lab, out, watch, printer) as batch,
    ):
        check_destination(dataset, overwrite)
        refuse_outputs(inputs, [sheet, figure], overwrite)
        batch.run(step, fits)
    if skipped := printer.totals["failed"] + len(misfits):
        complain([f"files skipped: {skipped}."])
    return 2 if skipped else 0
