"""Fringe fits of many files, a few at a time, and the tables that they give."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bec_ray.core.errors import InputError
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
class FittedFiles:
    """The fits of `files`, in order. The files of one folder count as one setting."""

    files: list[Path]
    fringes: Fringes
    failures: list[str]  # one line for each file that could not be used

    @property
    def folders(self) -> dict[Path, int]:
        parents = dict.fromkeys(file.parent for file in self.files)
        return {folder: number for number, folder in enumerate(parents)}

    def stored_config(self, **given: Any) -> dict[str, Any]:
        return {
            "source": "fringes",
            "pixels": self.fringes.phase.shape[1],
            "pixel_um": self.fringes.pixel_um,
            "ideal": False,
            **given,
            "settings": [{"folder": folder.as_posix()} for folder in self.folders],
        }

    def table(self) -> pa.Table:
        """The rows of the dataset."""
        fringes, folders = self.fringes, self.folders
        return phase_table(
            fringes.phase,
            np.array([folders[file.parent] for file in self.files]),
            file=[file.as_posix() for file in self.files],
            origin=fringes.origin,
            phase_error=float_lists(fringes.phase_error),
            contrast=float_lists(fringes.contrast),
            period_um=float_lists(fringes.period_um),
        )

    def sheet(self) -> pa.Table:
        """One line for each shot, for a spreadsheet. A faint row's cell is empty."""
        table = self.table().select(["file", "setting", "jump", "faint_rows"])
        for row, phase in enumerate(self.fringes.phase.T):
            table = table.append_column(f"phase_{row}", pa.array(phase.round(5), from_pandas=True))
        return table


def find_pictures(inputs: Sequence[Path], suffixes: Collection[str]) -> list[Path]:
    """The files named, and the pictures in the folders named, with shot 9 before shot 10."""
    found: dict[Path, Path] = {}
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        files = [path]
        if path.is_dir():
            files = [
                file
                for file in sorted(path.iterdir(), key=_natural_order)
                if file.suffix.lower() in suffixes and not file.name.startswith(".")
            ]
        if not files:
            raise InputError(
                f"{path} holds no pictures ({', '.join(suffixes)}). Name the folders that do."
            )
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def fit_files(
    files: Sequence[Path],
    read: Callable[[Path], np.ndarray],
    pixel_um: float,
    origin: str | float = "ensemble",
    progress: Callable[[int, int], None] | None = None,
) -> FittedFiles:
    """Fit the picture that `read` gives for each file. A bad file is noted, and the rest finished.

    Rows and columns must mean the same in every shot, so the commonest shape is the one kept.
    """
    check_options(pixel_um, origin)
    shapes: dict[Path, tuple[int, ...]] = {}
    fits: list[tuple[tuple[int, ...], tuple[np.ndarray, np.ndarray]]] = []
    waiting: list[np.ndarray] = []
    failures = []

    def fit_waiting() -> None:
        fits.append((waiting[0].shape, fit_stack(np.stack(waiting))))
        waiting.clear()

    for done, file in enumerate(files, start=1):
        try:
            picture = check_pictures(read(file), str(file))
        except InputError as error:
            failures.append(str(error))
            continue
        if waiting and (picture.shape != waiting[0].shape or len(waiting) * picture.size >= CHUNK):
            fit_waiting()
        waiting.append(picture)
        shapes[file] = picture.shape
        if progress:
            progress(done, len(files))
    if not waiting:
        raise InputError(
            failures[0] if len(files) == 1 else f"No picture could be read. {failures[0]}"
        )
    fit_waiting()
    usual = Counter(shapes.values()).most_common(1)[0][0]
    check_options(pixel_um, origin, usual[-1])
    failures += [
        f"{file} has shape {shape}, and the others {usual}. Crop them all alike."
        for file, shape in shapes.items()
        if shape != usual
    ]
    fringes = assemble((fit for shape, fit in fits if shape == usual), pixel_um, origin)
    return FittedFiles([file for file in shapes if shapes[file] == usual], fringes, failures)


def _natural_order(path: Path) -> list[Any]:
    parts = re.split(r"(\d+)", path.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
