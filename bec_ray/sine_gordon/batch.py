"""Folders of interference pictures: their phases as a dataset and a sheet, and a figure."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from bec_ray.core.datasets import check_destination, write_dataset
from bec_ray.core.errors import InputError
from bec_ray.core.staging import refuse_outputs, staged_together
from bec_ray.core.tables import printable, write_csv
from bec_ray.files.paths import Paths, as_paths
from bec_ray.files.runner import Batch, Listener
from bec_ray.imaging.lab import Lab
from bec_ray.sine_gordon.dataset import KIND
from bec_ray.sine_gordon.folders import FittedFiles, FringeFits, ReadPicture


def fit_files(
    inputs: Paths,
    out: str | Path,
    lab: Lab | str | Path | None = None,
    *,
    origin: str | float = "ensemble",
    transpose: bool = False,
    overwrite: bool = False,
    watch: bool = False,
    listener: Listener | None = None,
    **keys: Any,
) -> FittedFiles | None:
    """Do what `bec-ray fringes` does: write phases/, phases.csv and fits.png to `out`.

    `origin` is that of `fit_fringes`, and `transpose` says that the columns cross the fringes. The
    rest are as for `bec_ray.reconstruct_files`. Gives the fits; None if a watch saw no picture.
    """
    from bec_ray.plots.fringes import plot_fits, shots_to_show
    from bec_ray.plots.style import save_figure

    paths, out, lab = as_paths(inputs), Path(out), Lab.of(lab, **keys)
    listener = listener or Listener()
    if lab.object_pixel_um is None:
        raise InputError("Give --pixel-um, the size of a pixel at the atoms.")
    dataset, sheet, figure = out / "phases", out / "phases.csv", out / "fits.png"
    latest: FittedFiles | None = None

    def store(fitted: FittedFiles) -> None:
        nonlocal latest
        for line in fitted.failures:
            if not latest or line not in latest.failures:
                listener.complain(line)
        config = fitted.stored_config(
            psf_um=lab.psf_um, origin=origin, transpose=transpose, roi=lab.roi
        )
        chosen = {shot: fitted.pictures[shot].name for shot in shots_to_show(fitted.fringes)}
        shown = {shot: (printable(name), fits.picture(name)) for shot, name in chosen.items()}
        latest = replace(fitted, figure=plot_fits(fitted.fringes, shown))
        with staged_together(out) as drafts:
            write_dataset(drafts / dataset.name, KIND, config, fitted.table())
            write_csv(fitted.sheet(), drafts / sheet.name)
            save_figure(latest.figure, drafts / figure.name)
        listener.note(fitted.fringes.summary())
        listener.note(f"Wrote {dataset}, {sheet} and {figure}.")

    step = ReadPicture(lab, transpose)
    with (
        FringeFits(step, lab.object_pixel_um, origin, store) as fits,
        Batch(paths, lab, out, watch, listener) as batch,
    ):
        check_destination(dataset, overwrite)
        refuse_outputs(paths, [sheet, figure], overwrite)
        batch.run(step, fits)
    return latest
