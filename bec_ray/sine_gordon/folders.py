"""Fringe fits of many files, a few at a time, and the tables that they give."""

import tempfile
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from bec_ray.core.errors import InputError
from bec_ray.core.tables import columns_of, printable
from bec_ray.files.folders import Source, natural_order
from bec_ray.files.readers import Shot
from bec_ray.files.record import Action, Known, Record
from bec_ray.files.sources import read_source
from bec_ray.imaging.lab import Lab, window_of
from bec_ray.sine_gordon.dataset import float_lists, phase_table
from bec_ray.sine_gordon.fringes import (
    CHUNK,
    Fringes,
    assemble,
    check_options,
    check_pictures,
    fit_stack,
)


@dataclass(frozen=True)
class Picture:
    """What a picture's file says about it."""

    name: str
    file: Path
    index: int | None  # its place in a stack
    unit: str
    masked_pixels: int
    variables: Mapping[str, Any]  # the scan's


class Fit(NamedTuple):
    """One picture's fit, which does not depend on the others."""

    masked_pixels: int
    shape: tuple[int, ...]
    raw: tuple[np.ndarray, np.ndarray]  # that of `fit_stack`, for a stack of one


@dataclass(frozen=True)
class FittedFiles:
    """The fits of `pictures`, in order. The files of one folder count as one setting."""

    pictures: list[Picture]
    fringes: Fringes
    failures: list[str]  # one line for each picture whose shape is not the usual one
    figure: Any = None  # that of fits.png, once `fit_files` has drawn it

    @property
    def folders(self) -> dict[Path, int]:
        parents = dict.fromkeys(picture.file.parent for picture in self.pictures)
        ordered = sorted(parents, key=lambda f: [natural_order(Path(part)) for part in f.parts])
        return {folder: number for number, folder in enumerate(ordered)}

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
            folder=[printable(picture.file.parent.as_posix()) for picture in self.pictures],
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


@dataclass(frozen=True)
class ReadPicture:
    """A batch's step for one shot: its picture, cropped and turned, and its masked pixels."""

    lab: Lab
    transpose: bool = False

    def read(self, source: Source) -> Shot:
        return read_source(source, self.lab)

    def process(self, shot: Shot, known: Known, action: Action) -> tuple[np.ndarray, int]:
        image = shot.image[window_of(self.lab.roi, shot.image.shape)]
        image = check_pictures(image.T if self.transpose else image, shot.file)
        return image, sum(shot.masked.values())


class FringeFits:
    """A batch's step over the ensemble, whose shots share one origin. `keep` takes the fits.

    Rows and columns must mean the same in every shot, so the commonest shape is the one kept.
    """

    resumable = False

    def __init__(
        self,
        step: ReadPicture,
        pixel_um: float,
        origin: str | float,
        keep: Callable[[FittedFiles], None],
    ) -> None:
        check_options(pixel_um, origin)
        self.record = Record()
        self._step, self._pixel_um, self._origin, self._keep = step, pixel_um, origin, keep
        self._fits: dict[str, Fit] = {}
        self._waiting: list[tuple[str, np.ndarray, int]] = []
        self._offsets: dict[str, int] = {}

    def __enter__(self) -> Self:
        self._watched = tempfile.TemporaryFile()  # pictures whose files the camera may write over
        return self

    def __exit__(self, *_: object) -> None:
        self._watched.close()

    def add(self, known: Known, value: tuple[np.ndarray, int]) -> None:
        image, waiting = value[0], self._waiting
        if waiting and (image.shape != waiting[0][1].shape or len(waiting) * image.size >= CHUNK):
            self._fit_waiting()
        waiting.append((known.name, *value))
        if known.source and known.source.taken:
            self._offsets[known.name] = self._watched.seek(0, 2)
            np.save(self._watched, image.astype(np.float32))

    def picture(self, name: str) -> np.ndarray:
        known = self.record.shots[name]
        if known.source and name not in self._offsets:
            return self._step.process(self._step.read(known.source), known, "keep")[0]
        self._watched.seek(self._offsets[name])
        return np.asarray(np.load(self._watched))

    def store(self) -> None:
        self._fit_waiting()
        if not self._fits:
            causes = [failure.reason for failure in self.record.failures()]
            raise InputError(" ".join(["No picture could be read.", *causes[:1]]))
        usual = Counter(fit.shape for fit in self._fits.values()).most_common(1)[0][0]
        check_options(self._pixel_um, self._origin, usual[-1])
        pictures, raws, failures = [], [], []
        for name, fit in self._fits.items():
            shot = self.record.shots[name]
            if fit.shape == usual:
                about = shot.index, shot.unit, fit.masked_pixels, shot.variables
                pictures.append(Picture(name, Path(shot.file), *about))
                raws.append(fit.raw)
            else:
                failures.append(
                    f"{shot.file} has shape {fit.shape}, and the others {usual}. Crop them alike."
                )
        fringes = assemble(raws, self._pixel_um, self._origin)
        if fringes.faint.all():
            raise InputError(
                "No row shows fringes. Each row must cross at least one of them; if each column "
                "does, pass --transpose."
            )
        self._keep(FittedFiles(pictures, fringes, failures))

    def _fit_waiting(self) -> None:
        if not self._waiting:
            return
        rows, references = fit_stack(np.stack([image for _, image, _ in self._waiting]))
        for n, (name, image, masked) in enumerate(self._waiting):
            self._fits[name] = Fit(masked, image.shape, (rows[n : n + 1], references[n : n + 1]))
        self._waiting.clear()
