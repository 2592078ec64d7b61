"""What `bec-ray fringes` writes and prints, once or as pictures arrive."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from bec_ray.cli.progress import progress_bar
from bec_ray.core.datasets import check_destination, write_dataset
from bec_ray.core.errors import InputError, check_number
from bec_ray.core.staging import check_output_folder, refuse_outputs
from bec_ray.core.tables import printable, write_csv
from bec_ray.files.folders import Source
from bec_ray.files.formats import stamp_of
from bec_ray.files.sources import read_source, watch_sources
from bec_ray.imaging.lab import Lab, window_of
from bec_ray.plots.fringes import plot_fits, shots_to_show
from bec_ray.plots.style import save_figure
from bec_ray.sine_gordon.dataset import KIND
from bec_ray.sine_gordon.folders import Fit, Picture, fit_files


class FringeRun:
    def __init__(
        self,
        inputs: Sequence[Path],
        lab: Lab,
        out: Path,
        origin: str,
        transpose: bool,
        overwrite: bool,
    ) -> None:
        """Refuses, before any work, whatever would stop the results from being stored."""
        if lab.object_pixel_um is None:
            raise InputError("Give --pixel-um, the size of a pixel at the atoms.")
        if lab.psf_um is not None:
            check_number("psf_um", lab.psf_um, at_least=0)
        check_output_folder(inputs, out)
        self._dataset, self._sheet, self._figure = (
            out / "phases",
            out / "phases.csv",
            out / "fits.png",
        )
        check_destination(self._dataset, overwrite)
        refuse_outputs(inputs, [self._sheet, self._figure], overwrite)
        self._inputs, self._lab, self._pixel_um = inputs, lab, lab.object_pixel_um
        self._transpose, self._overwrite = transpose, overwrite
        self._known: dict[Source, Fit] = {}
        self._stamps: dict[Source, object] = {}
        self._origin: str | float = origin
        with suppress(ValueError):
            self._origin = float(origin)

    def fit(self, sources: Sequence[Source]) -> int:
        """Fit and store the pictures, and return the exit status."""
        self._forget_changed(sources)
        with progress_bar("Fitting") as progress:
            fitted = fit_files(
                sources, self._read, self._pixel_um, self._origin, progress, self._known
            )
        for failure in fitted.failures:
            print(f"bec-ray: skipped {failure}", file=sys.stderr)
        if fitted.fringes.faint.all():
            raise InputError(
                "No row shows fringes. Each row must cross at least two of them; if each column "
                "does, pass --transpose."
            )
        config = fitted.stored_config(
            psf_um=self._lab.psf_um,
            origin=self._origin,
            transpose=self._transpose,
            roi=self._lab.roi,
        )
        write_dataset(self._dataset, KIND, config, fitted.table(), overwrite=self._overwrite)
        overwrite, self._overwrite = self._overwrite, True  # a later fit replaces this run's own
        write_csv(fitted.sheet(), self._sheet, overwrite=overwrite)
        chosen = {shot: sources[fitted.kept[shot]] for shot in shots_to_show(fitted.fringes)}
        shown = {n: (printable(s.name), self._read(s)[0]) for n, s in chosen.items()}
        save_figure(plot_fits(fitted.fringes, shown), self._figure, overwrite=overwrite)
        print(fitted.fringes.summary())
        print(f"Wrote {self._dataset}, {self._sheet} and {self._figure}.", flush=True)
        if fitted.failures:
            print(f"bec-ray: files skipped: {len(fitted.failures)}.", file=sys.stderr)
        return 2 if fitted.failures else 0

    def watch(self) -> int:
        """Store the whole ensemble again whenever it grows, since its shots share one origin."""
        sources: dict[Source, None] = {}
        status = 0
        print(f"Watching {', '.join(map(str, self._inputs))}. Ctrl-C stops.", flush=True)
        with suppress(KeyboardInterrupt):
            for ready in filter(None, watch_sources(self._inputs, self._lab)):
                sources |= dict.fromkeys(ready)
                try:
                    status = self.fit(list(sources))
                except InputError as error:
                    status = 2
                    print(f"bec-ray: {error}", file=sys.stderr)
        return status

    def _forget_changed(self, sources: Sequence[Source]) -> None:
        for source in sources:
            stamp = list(map(stamp_of, source.paths))
            if self._stamps.get(source) != stamp:
                self._stamps[source] = stamp
                self._known.pop(source, None)

    def _read(self, source: Source) -> tuple[np.ndarray, Picture]:
        shot = read_source(source, self._lab)
        image = shot.image[window_of(self._lab.roi, shot.image.shape)]
        masked = sum(shot.masked.values())
        about = Picture(source.path, source.index, shot.unit, masked, shot.variables)
        return image.T if self._transpose else image, about
