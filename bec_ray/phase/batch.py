"""Folders of shots of a 2D gas: a reconstruction and a picture for each, and tables of all."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from bec_ray.core.datasets import dataset_files, is_dataset, read_manifest, read_rows
from bec_ray.core.errors import InputError, check_integer
from bec_ray.core.staging import refuse_existing, staged_file
from bec_ray.core.tables import printable
from bec_ray.files.folders import Source
from bec_ray.files.paths import Paths, as_paths, stamp_of
from bec_ray.files.pool import in_processes
from bec_ray.files.readers import Shot
from bec_ray.files.record import REMEDY, Action, ConflictError, Known
from bec_ray.files.runner import Batch, Listener, Mapper
from bec_ray.files.sources import Found, find_sources, read_source
from bec_ray.imaging.lab import Lab
from bec_ray.pgpe.snapshots import KIND, from_table
from bec_ray.phase.reconstruct import reconstruct
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.settings import ReconstructionConfig
from bec_ray.phase.summary import SIMULATED, Entry, Summary
from bec_ray.scenes.thermal import PIXEL_X0, ThermalScene


def reconstruct_files(
    inputs: Paths,
    out: str | Path,
    lab: Lab | str | Path | None = None,
    *,
    pictures: bool = True,
    overwrite: bool = False,
    watch: bool = False,
    processes: int | Mapper | None = 1,
    listener: Listener | None = None,
    **options: Any,
) -> pa.Table:
    """Do what `bec-ray reconstruct` does, and give the table that it stores as `out`/shots.csv.

    Finished shots are kept. One that fails is logged as a warning, and the rest are still done.

    Args:
        inputs: files, folders of them, or simulated datasets.
        out: the folder for results, pictures and tables.
        lab: a `Lab`, or its TOML file.
        pictures: whether to draw each shot.
        overwrite: whether to replace the results of other images or other settings.
        watch: go on with each shot that the camera writes, until a KeyboardInterrupt.
        processes: how many share the shots, or None for one per core; or a function that maps
            work over tasks, in order. With more than 1, or with `watch`, a script must make this
            call under `if __name__ == "__main__"`.
        listener: hears of each shot as it ends, in place of the log.
        options: keys of `Lab`, which override it, and `method`, `model`, `colouring` and `seed`.
    """
    paths = as_paths(inputs)
    own = {f.name for f in fields(ReconstructionConfig)} - {f.name for f in fields(Lab)}
    settings = {key: options.pop(key) for key in own & options.keys()}
    if settings.get("model"):  # a cluster's workers have another working folder
        settings["model"] = str(Path(settings["model"]).absolute())
    lab, folder = Lab.of(lab, **options), Path(out).absolute()
    if not callable(processes):
        most = None if processes is None else check_integer("processes", processes, at_least=1)
        processes = partial(in_processes, most=most)
    listener = listener or Listener()
    with Batch(paths, lab, Path(out), watch, listener, processes, _find_shots) as batch:
        shots = batch.found.sources
        config = _settings_for(shots, lab, settings)
        summary = Summary(folder, overwrite, [*paths, *(p for shot in shots for p in shot.paths)])
        step = ReconstructShot(lab, config, folder, overwrite, pictures)
        batch.run(step, summary, overwrite=overwrite)
    return summary.shots


def _settings_for(shots: list[Source], lab: Lab, settings: dict[str, Any]) -> ReconstructionConfig:
    simulated = [shot.files[0][0] == SIMULATED for shot in shots]
    if shots and all(simulated) and lab.pixel_x0 is None and lab.object_pixel_um is None:
        lab = replace(lab, pixel_x0=PIXEL_X0)
    config = ReconstructionConfig.for_lab(lab, **settings)
    config.check_model()
    if any(simulated) and (config.pixel_x0 != PIXEL_X0 or config.camera().psf_x0):
        raise InputError(
            f"A dataset is imaged at --pixel-x0 {PIXEL_X0} with no blur. Leave those settings out."
        )
    return config


def _find_shots(inputs: Sequence[Path], lab: Lab, out: Path) -> Found:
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
        return Shot(
            ThermalScene(snapshot).image, SIMULATED, variables=variables, file=str(source.path)
        )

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
        if not self.config.repeats(earlier.settings):
            raise ConflictError(f"{arrays} is the result of other settings. {REMEDY}")
        return earlier


@lru_cache(maxsize=1)  # a batch asks for a file's rows one by one
def _load_part(file: Path, _stamp: object) -> tuple[pa.Table, dict[int | None, int]]:
    """One of a dataset's files, and the place of each row in it."""
    part = read_rows([file])
    return part, {row: place for place, row in enumerate(part["row"].to_pylist())}
