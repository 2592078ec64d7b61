"""A batch's step for one shot of a 2D gas: its reconstruction, stored with its picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from bec_ray.core.datasets import dataset_files, is_dataset, read_manifest, read_rows
from bec_ray.core.errors import InputError
from bec_ray.core.staging import refuse_existing, staged_file
from bec_ray.core.tables import printable
from bec_ray.files.folders import Source
from bec_ray.files.paths import stamp_of
from bec_ray.files.readers import Shot
from bec_ray.files.record import REMEDY, Action, ConflictError, Known
from bec_ray.files.sources import Found, find_sources, read_source
from bec_ray.imaging.lab import Lab
from bec_ray.pgpe.snapshots import KIND, from_table
from bec_ray.phase.benchmark import Case
from bec_ray.phase.reconstruct import reconstruct
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.phase.summary import SIMULATED, Entry


def find_shots(inputs: Sequence[Path], lab: Lab, out: Path) -> Found:
    """The shots in files, folders and simulated datasets."""
    files = [path.absolute() for path in inputs if not is_dataset(path)]
    found = find_sources(files, lab, out)
    for folder in dict.fromkeys(path.resolve() for path in inputs if is_dataset(path)):
        read_manifest(folder, KIND)
        found.sources.extend(
            Source(folder.name, ((SIMULATED, file),), row, digits=6)
            for file in dataset_files(folder)
            for row in read_rows([file], columns=["row"])["row"].to_pylist()
        )
    return found


@dataclass(frozen=True)
class ReconstructShot:
    """Writes `out/<name>.npz` and `out/<name>.png`."""

    lab: Lab
    config: ReconstructionConfig
    out: Path
    overwrite: bool = False
    pictures: bool = True

    def read(self, source: Source) -> Shot:
        if source.files[0][0] != SIMULATED:
            return read_source(source, self.lab)
        part, places = _load_part(source.path, stamp_of(source.path))
        (snapshot,) = from_table(part.slice(places[source.index], 1))
        variables: dict[str, Any] = {"energy": snapshot.energy, "row": snapshot.row}
        return Shot(Case(snapshot).image, SIMULATED, variables=variables, file=str(source.path))

    def process(self, shot: Shot, known: Known, action: Action) -> Entry:
        arrays, picture = (self.out / f"{known.name}{suffix}" for suffix in (".npz", ".png"))
        replacing = self.overwrite or action == "replace"
        if action == "keep" or (arrays.exists() and not replacing):
            result = self._earlier(arrays)
        if action != "keep":
            refuse_existing(picture, replacing)
            result = reconstruct(shot, **self.config.to_dict())
            result = replace(result, shot=result.shot | known.header())
            with staged_file(arrays, overwrite=replacing) as file:
                result.save(file)
                picture.unlink(missing_ok=True)  # it shows the result that is being replaced
        if self.pictures and not picture.exists():
            title = f"{known.name} (simulated)" if shot.unit == SIMULATED else known.name
            with staged_file(picture) as file:
                file.write(result.png(printable(title)))
        return Entry.of(vars(result))

    def _earlier(self, arrays: Path) -> Reconstruction:
        try:
            earlier = Reconstruction.load(arrays)
        except InputError as error:
            raise InputError(f"{error} {REMEDY}") from None
        if ReconstructionConfig.from_dict(earlier.settings) != self.config:
            raise ConflictError(f"{arrays} is the result of other settings. {REMEDY}")
        return earlier


@lru_cache(maxsize=1)  # a batch asks for a file's rows one by one
def _load_part(file: Path, _stamp: object) -> tuple[pa.Table, dict[int | None, int]]:
    """One of a dataset's files, and the place of each row in it."""
    part = read_rows([file])
    return part, {row: place for place, row in enumerate(part["row"].to_pylist())}
