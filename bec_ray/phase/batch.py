"""Many shots into one folder of results, which a second run completes and never spoils."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bec_ray.core.datasets import dataset_files, is_dataset, read_manifest
from bec_ray.core.errors import InputError
from bec_ray.core.staging import refuse_existing, staged
from bec_ray.core.tables import write_csv
from bec_ray.imaging.readers import SUFFIXES, read_image
from bec_ray.pgpe.snapshots import KIND, from_table
from bec_ray.phase.benchmark import Case
from bec_ray.phase.reconstruct import reconstruct
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.settings import ReconstructionConfig

_TABLES = ("vortices.csv", "shots.csv")


@dataclass(frozen=True)
class Shot:
    """An image file, or one row of a simulated dataset's file. `name` names its outputs."""

    name: str
    path: Path
    row: int | None = None

    def read(self) -> np.ndarray:
        if self.row is None:
            return read_image(self.path)
        (snapshot,) = from_table(pq.read_table(self.path, filters=[("row", "=", self.row)]))
        return Case(snapshot).image


def find_shots(inputs: list[Path]) -> list[Shot]:
    """The shots in files, folders and datasets. Those that share a name get their folder's too."""
    shots = list(dict.fromkeys(shot for path in inputs for shot in _shots_in(path)))
    for rename in (
        lambda shot, _: f"{shot.path.parent.name}-{shot.name}",
        lambda shot, index: f"{shot.name}-{index + 1}",
    ):
        uses = Counter(shot.name.casefold() for shot in shots)  # some disks ignore case
        shots = [
            replace(shot, name=rename(shot, index)) if uses[shot.name.casefold()] > 1 else shot
            for index, shot in enumerate(shots)
        ]
    return shots


def _shots_in(path: Path) -> list[Shot]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if is_dataset(path):
        read_manifest(path, KIND)
        return [
            Shot(f"{path.absolute().name}-{row:06}", file.absolute(), row)
            for file in dataset_files(path)
            for row in pq.read_table(file, columns=["row"])["row"].to_pylist()
        ]
    files = [path]
    if path.is_dir():
        visible = (file for file in sorted(path.iterdir()) if not file.name.startswith("."))
        files = [file for file in visible if file.suffix.lower() in SUFFIXES]
    if not files:
        raise InputError(f"{path} holds no {', '.join(SUFFIXES)} files. Check the folder.")
    return [Shot(file.stem, file.absolute()) for file in files]


@dataclass(frozen=True)
class Batch:
    """Writes `out/<name>.npz` and `out/<name>.png` for each shot, and tables of them all."""

    shots: list[Shot]
    config: ReconstructionConfig
    out: Path
    overwrite: bool = False
    pictures: bool = True

    def prepare(self) -> None:
        """Make the folder, refusing tables that no earlier batch can have written."""
        self.out.mkdir(parents=True, exist_ok=True)
        if not any(self.out.glob("*.npz")):
            for name in _TABLES:
                refuse_existing(self.out / name, self.overwrite)

    def run(self, index: int) -> pa.Table:
        """Do one shot, and return a row about it. A bad file's verdict is "failed"."""
        shot = self.shots[index]
        try:
            result = self._write(shot)
            verdict, reason, vortices = str(result.verdict), result.reason, len(result.vortices)
        except (InputError, OSError) as error:
            verdict, reason, vortices = "failed", str(error), 0
        row = {"name": shot.name, "verdict": verdict, "reason": reason, "vortices": vortices}
        return pa.Table.from_pylist([row])

    def _write(self, shot: Shot) -> Reconstruction:
        arrays, picture = self.out / f"{shot.name}.npz", self.out / f"{shot.name}.png"
        image = shot.read()
        if arrays.exists() and not self.overwrite:
            result = Reconstruction.load(arrays)
            same_image = np.array_equal(result.image, image, equal_nan=True)
            if not same_image or ReconstructionConfig(**result.settings) != self.config:
                raise InputError(
                    f"{arrays} is the result of another image or other settings. "
                    "Choose another --out, or pass --overwrite."
                )
        else:
            refuse_existing(picture, self.overwrite)
            result = reconstruct(image, **self.config.to_dict())
            picture.unlink(missing_ok=True)  # it would show the result that is being replaced
            result.save(arrays, overwrite=self.overwrite)
        if self.pictures and not picture.exists():
            with staged(picture) as draft:
                title = shot.name if shot.row is None else f"{shot.name} (simulated)"
                result.plot(title).savefig(draft, pil_kwargs={"compress_level": 2})
        return result

    def write_tables(self) -> None:
        """Tabulate every result in the folder, those of earlier batches too."""
        shots, vortices = [], []
        for path in sorted(self.out.glob("*.npz")):
            try:
                table, about = Reconstruction.peek(path)
            except InputError:  # somebody else's file
                continue
            shots.append({"shot": path.stem, "vortices": len(table), **about})
            names = pa.array([path.stem] * len(table), pa.string())
            note = pa.array(["within this shot"] * len(table), pa.string())
            vortices.append(
                table.add_column(0, "shot", names).append_column("charge_relative", note)
            )
        if shots:
            tables = pa.concat_tables(vortices), pa.Table.from_pylist(shots)
            for name, table in zip(_TABLES, tables, strict=True):
                write_csv(table, self.out / name, overwrite=True)
