"""Many shots into one folder of results, which a second run completes and never spoils."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bec_ray.core.datasets import dataset_files, is_dataset, read_manifest, read_rows
from bec_ray.core.errors import InputError
from bec_ray.core.staging import refuse_existing, staged, staged_file
from bec_ray.core.tables import printable
from bec_ray.files.folders import Source, unique_names
from bec_ray.files.formats import stamp_of
from bec_ray.files.readers import Shot
from bec_ray.files.sources import find_sources, read_source
from bec_ray.imaging.lab import Lab
from bec_ray.pgpe.snapshots import KIND, from_table
from bec_ray.phase.benchmark import Case
from bec_ray.phase.reconstruct import reconstruct
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.phase.summary import Entry

SIMULATED = "simulated"  # the role of a dataset's file, whose source has a row for its index
_REMEDY = "Choose another --out, or pass --overwrite."


def find_shots(inputs: Sequence[Path], lab: Lab, out: Path) -> list[Source]:
    """The shots in files, folders and simulated datasets, named for their outputs in `out`."""
    shots = find_sources([path.absolute() for path in inputs if not is_dataset(path)], lab)
    for folder in dict.fromkeys(path.resolve() for path in inputs if is_dataset(path)):
        read_manifest(folder, KIND)
        shots += [
            Source(f"{folder.name}-{row:06}", ((SIMULATED, file),), row)
            for file in dataset_files(folder)
            for row in read_rows([file], columns=["row"])["row"].to_pylist()
        ]
    return name_shots(shots, out)


def name_shots(shots: Sequence[Source], out: Path, taken: Collection[str] = ()) -> list[Source]:
    """Names whose outputs replace neither each other, nor an input, nor those `taken`."""
    folder = out.resolve()
    paths = (path.resolve() for shot in shots for path in shot.paths)
    inputs = [p.stem for p in paths if p.parent == folder and p.suffix.lower() in (".npz", ".png")]
    return unique_names(shots, [*taken, *inputs])


@dataclass(frozen=True)
class Outcome:
    """What became of one shot: its entry in the tables, or why it has none."""

    name: str
    file: str
    entry: Entry | None = None
    failure: str = ""


@dataclass(frozen=True)
class Batch:
    """Writes `out/<name>.npz` and `out/<name>.png` for each shot.

    With `watching`, a file may have changed since an earlier result was made from it.
    """

    lab: Lab
    config: ReconstructionConfig
    out: Path
    overwrite: bool = False
    pictures: bool = True
    watching: bool = False

    def run(self, source: Source) -> Outcome:
        try:
            name, result = self._write(source)
        except Exception as error:  # whatever one shot does, the rest are finished
            named = str(error).startswith(str(source.path))
            cause = str(error) if isinstance(error, InputError | OSError) else repr(error)
            failure = printable(cause if named else f"{source.path}: {cause}")
            return Outcome(source.name, str(source.path), failure=failure)
        return Outcome(name, str(source.path), Entry.of(vars(result)))

    def _read(self, source: Source) -> Shot:
        if source.files[0][0] != SIMULATED:
            return read_source(source, self.lab)
        part, places = _load_part(source.path, stamp_of(source.path))
        (snapshot,) = from_table(part.slice(places[source.index], 1))
        variables: dict[str, Any] = {"energy": snapshot.energy, "row": snapshot.row}
        return Shot(Case(snapshot).image, SIMULATED, variables=variables, file=str(source.path))

    def _write(self, source: Source) -> tuple[str, Reconstruction]:
        shot = self._read(source)
        name, result, replacing = self._place(source.name, shot)
        arrays, picture = self.out / f"{name}.npz", self.out / f"{name}.png"
        if result is None:
            refuse_existing(picture, replacing)
            result = reconstruct(shot, **self.config.to_dict())
            with staged_file(arrays, overwrite=replacing) as file:
                result.save(file)
                picture.unlink(missing_ok=True)  # it shows the result that is being replaced
        if self.pictures and not picture.exists():
            with staged(picture) as draft:
                title = printable(f"{name} (simulated)" if shot.unit == SIMULATED else name)
                draft.write_bytes(result.png(title))
        return name, result

    def _place(self, stem: str, shot: Shot) -> tuple[str, Reconstruction | None, bool]:
        """The output's name, the result if it is there already, and whether to replace one."""
        for name in (stem if number == 1 else f"{stem}-{number}" for number in count(1)):
            arrays = self.out / f"{name}.npz"
            if self.overwrite or not arrays.exists():
                break
            try:
                earlier = Reconstruction.load(arrays)
            except InputError as error:
                raise InputError(f"{error} {_REMEDY}") from None
            same_settings = ReconstructionConfig.from_dict(earlier.settings) == self.config
            if same_settings and np.array_equal(earlier.image, shot.image, equal_nan=True):
                return name, earlier, False
            if not (self.watching and same_settings):
                raise InputError(
                    f"{arrays} is the result of another image or other settings. {_REMEDY}"
                )
            if _is_completion(earlier, shot):
                return name, None, True
        return name, None, self.overwrite


def _is_completion(earlier: Reconstruction, shot: Shot) -> bool:
    """Whether a result came from the start of this very file: its first rows, or first frame."""
    rows = len(earlier.image) - 1  # the last may have been cut short
    begins = np.array_equal(earlier.image[:rows], shot.image[:rows], equal_nan=True)
    grew = earlier.shot["unit"] != shot.unit and earlier.verdict == "undetermined"
    return earlier.shot["file"] == shot.file and (begins or grew)


@lru_cache(maxsize=1)  # a batch asks for a file's rows one by one
def _load_part(file: Path, _stamp: object) -> tuple[pa.Table, dict[int | None, int]]:
    """One of a dataset's files, and the place of each row in it."""
    part = read_rows([file])
    return part, {row: place for place, row in enumerate(part["row"].to_pylist())}
