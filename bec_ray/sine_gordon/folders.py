"""Fringe fits of many files, a few at a time, and the tables that they give."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from bec_ray.core.errors import InputError
from bec_ray.core.progress import Progress
from bec_ray.core.tables import columns_of, printable
from bec_ray.sine_gordon.dataset import float_lists, phase_table
from bec_ray.sine_gordon.fringe_fit import (
    CHUNK,
    assemble,
    check_options,
    check_pictures,
    fit_stack,
)
from bec_ray.sine_gordon.fringes import Fringes

Source = TypeVar("Source")


@dataclass(frozen=True)
class Picture:
    """What a picture's file says about it."""

    file: Path
    index: int | None  # its place in a stack
    unit: str
    masked_pixels: int
    variables: Mapping[str, Any]  # the scan's


class Fit(NamedTuple):
    """One picture's fit, which does not depend on the others."""

    picture: Picture
    shape: tuple[int, ...]
    raw: tuple[np.ndarray, np.ndarray]  # that of `fit_stack`, for a stack of one


@dataclass(frozen=True)
class FittedFiles:
    """The fits of `pictures`, in order. The files of one folder count as one setting."""

    pictures: list[Picture]
    kept: list[int]  # the place of each among the sources
    fringes: Fringes
    failures: list[str]  # one line for each file that could not be used

    @property
    def folders(self) -> dict[Path, int]:
        parents = dict.fromkeys(picture.file.parent for picture in self.pictures)
        return {folder: number for number, folder in enumerate(parents)}

    def stored_config(self, **given: Any) -> dict[str, Any]:
        return {
            "source": "fringes",
            "pixels": self.fringes.phase.shape[1],
            "pixel_um": self.fringes.pixel_um,
            "ideal": False,
            **given,
            "settings": [{"folder": printable(folder.as_posix())} for folder in self.folders],
        }

    def table(self) -> pa.Table:
        """The rows of the dataset."""
        fringes, folders = self.fringes, self.folders
        table = phase_table(
            fringes.phase,
            np.array([folders[picture.file.parent] for picture in self.pictures]),
            file=[printable(picture.file.as_posix()) for picture in self.pictures],
            index=pa.array([picture.index for picture in self.pictures], pa.int32()),
            unit=[picture.unit for picture in self.pictures],
            masked_pixels=[picture.masked_pixels for picture in self.pictures],
            origin=fringes.origin,
            phase_error=float_lists(fringes.phase_error),
            contrast=float_lists(fringes.contrast),
            period_um=float_lists(fringes.period_um),
        )
        variables = columns_of([picture.variables for picture in self.pictures], table.column_names)
        for name, column in variables.items():
            table = table.append_column(name, column)
        return table

    def sheet(self) -> pa.Table:
        """One line for each shot, for a spreadsheet. A faint row's cell is empty."""
        table = self.table()
        scalars = [f.name for f in table.schema if not pa.types.is_nested(f.type)]
        table = table.select(["file", *(name for name in scalars if name not in ("row", "file"))])
        for row, phase in enumerate(self.fringes.phase.T):
            table = table.append_column(f"phase_{row}", pa.array(phase.round(5), from_pandas=True))
        return table


def fit_files(
    sources: Sequence[Source],
    read: Callable[[Source], tuple[np.ndarray, Picture]],
    pixel_um: float,
    origin: str | float = "ensemble",
    progress: Progress | None = None,
    known: dict[Source, Fit] | None = None,
) -> FittedFiles:
    """Fit the picture that `read` gives for each source. A bad one is noted, and the rest finished.

    Rows and columns must mean the same in every shot, so the commonest shape is the one kept.
    Sources in `known` are not read again, and new fits are added to it.
    """
    check_options(pixel_um, origin)
    done = {} if known is None else known
    waiting: list[tuple[Source, Picture, np.ndarray]] = []
    failures = []

    def fit_waiting() -> None:
        rows, references = fit_stack(np.stack([image for *_, image in waiting]))
        for n, (source, picture, image) in enumerate(waiting):
            done[source] = Fit(picture, image.shape, (rows[n : n + 1], references[n : n + 1]))
        waiting.clear()

    for place, source in enumerate(sources):
        if source in done:
            continue
        try:
            image, picture = read(source)
            image = check_pictures(image, str(picture.file))
        except InputError as error:
            failures.append(str(error))
            continue
        if waiting and (image.shape != waiting[0][2].shape or len(waiting) * image.size >= CHUNK):
            fit_waiting()
        waiting.append((source, picture, image))
        if progress:
            progress(place + 1, len(sources))
    if waiting:
        fit_waiting()
    fits = {place: done[source] for place, source in enumerate(sources) if source in done}
    if not fits:
        raise InputError(
            failures[0] if len(sources) == 1 else f"No picture could be read. {failures[0]}"
        )
    usual = Counter(fit.shape for fit in fits.values()).most_common(1)[0][0]
    check_options(pixel_um, origin, usual[-1])
    failures += [
        f"{fit.picture.file} has shape {fit.shape}, and the others {usual}. Crop them all alike."
        for fit in fits.values()
        if fit.shape != usual
    ]
    kept = [place for place, fit in fits.items() if fit.shape == usual]
    fringes = assemble((fits[place].raw for place in kept), pixel_um, origin)
    return FittedFiles([fits[place].picture for place in kept], kept, fringes, failures)
