"""The shots that a command was given, with their scan values, and reading one of them."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from bec_ray.core.errors import InputError
from bec_ray.files.folders import Source, group_frames, search
from bec_ray.files.formats.contents import Values, listing
from bec_ray.files.frames import IMAGE
from bec_ray.files.paths import is_shot_file, stem_of
from bec_ray.files.readers import Shot, count_shots, read_shot
from bec_ray.files.scans import FolderLogs, Log, read_log, values_in_name
from bec_ray.imaging.lab import Lab

_values_in_folder = lru_cache(maxsize=256)(values_in_name)


class Layout:
    """What the names and the logs around some `inputs` say about their shots."""

    def __init__(self, inputs: Sequence[Path]) -> None:
        self._inputs, self._roots = list(inputs), {path.absolute() for path in inputs}
        self._left_out: tuple[list[Path], list[Path], list[Path]] = [], [], []
        self._logs: dict[Path, dict[str, Log]] = {}
        self._indexed: dict[Path, FolderLogs] = {}

    def is_log(self, file: Path) -> bool:
        return file.name in self._logs_of(file.absolute().parent)

    def find(self, recursive: bool = False, without: Collection[Path] = ()) -> list[Path]:
        """The files that hold shots."""
        files, others = search(self._inputs, recursive=recursive, without=without)
        # A table that is named alone is meant as a shot, whatever it looks like.
        logs = [file for file in files if self.is_log(file) and self._inputs != [file]]
        files, previews = without_previews(_except(files, logs))
        if self._inputs and not files:
            raise InputError(f"There are no shots, only tables of scan values: {listing(logs)}.")
        self._left_out = others, previews, logs
        return files

    def notes(self) -> list[str]:
        """Which logs have been read since `find`, and what it passed over."""
        others, previews, logs = self._left_out
        read = {path for indexed in self._indexed.values() for path in indexed.used}
        used = [log for log in logs if log.absolute() in read]
        names = list(dict.fromkeys(log.name for log in used))
        notes = [f"Scan values were read from {listing(names)}."] * bool(used)
        return notes + passed_over(others, previews, _except(logs, used))

    def refresh(self, file: Path) -> bool:
        """Take note of a file that has changed, and say whether it is a log."""
        logs, log = self._logs_of(file.parent), read_log(file)
        if logs.pop(file.name, None) or log:
            logs |= {file.name: log} if log else {}
            self._indexed.pop(file.parent, None)
        return log is not None

    def named(self, source: Source) -> Values:
        """The values in the names of its folder, of those above it up to the input, and its own."""
        parents = source.path.absolute().parents
        depth = max((n for n, folder in enumerate(parents) if folder in self._roots), default=0)
        folders = [_values_in_folder(folder.name) for folder in parents[: depth + 1][::-1]]
        parts = (*folders, values_in_name(source.stem))
        return {key: value for part in parts for key, value in part.items()}

    def logged(self, source: Source) -> Values:
        folder = source.path.absolute().parent
        if folder not in self._indexed:
            self._indexed[folder] = FolderLogs(self._logs_of(folder).values())
        names = [source.stem, *(name for p in source.paths for name in (p.name, p.stem))]
        return self._indexed[folder].values(names, source.index, source.count)

    def describe(self, source: Source) -> Source:
        return replace(source, named=self.named(source), logged=self.logged(source))

    def _logs_of(self, folder: Path) -> dict[str, Log]:
        if folder not in self._logs:
            names = sorted(filter(is_shot_file, os.listdir(folder))) if folder.is_dir() else []  # noqa: PTH208
            logs = filter(None, (read_log(folder / name) for name in names))
            self._logs[folder] = {log.path.name: log for log in logs}
        return self._logs[folder]


@dataclass(frozen=True)
class Found:
    sources: list[Source]
    notes: list[str]  # what was passed over, and which logs were read


def find_sources(inputs: Sequence[Path], lab: Lab, out: Path | None = None) -> Found:
    """The shots in files and folders, for a run whose results go to `out`."""
    layout = Layout(inputs)
    groups = group_frames(layout.find(lab.recursive, not_shots(lab, out)), lab)
    sources = [layout.describe(shot) for group in groups for shot in unstack(group, lab)]
    return Found(sources, layout.notes())


def not_shots(lab: Lab, out: Path | None) -> list[Path]:
    """The folders that a search of a tree leaves out."""
    return [Path(path).resolve() for path in (out, lab.references) if path]


def _except(files: Sequence[Path], unwanted: Iterable[Path]) -> list[Path]:
    others = set(unwanted)
    return [file for file in files if file not in others]


def without_previews(files: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The files, less the 8-bit pictures that share a name with another; and those pictures."""
    kinds: dict[tuple[Path, str], set[str]] = defaultdict(set)
    for file in files:
        kinds[file.parent, stem_of(file)].add(file.suffix.lower())
    small = {".jpg", ".jpeg", ".bmp"}
    previews = [
        f for f in files if f.suffix.lower() in small and kinds[f.parent, stem_of(f)] - small
    ]
    return _except(files, previews), previews


def passed_over(
    others: Sequence[Path], previews: Sequence[Path] = (), logs: Sequence[Path] = ()
) -> list[str]:
    """A line for each reason why something in a folder was not read."""
    folders = [path for path in others if path.is_dir()]
    reasons = {
        "of no known kind": _except(others, folders),
        "as folders (`recursive` searches those that hold no results)": folders,
        "as previews of other files": previews,
        "as tables that name no shot (give them a column `file`)": logs,
    }
    return [
        f"Passed over {len(paths)} {reason}: {listing([path.name for path in paths])}."
        for reason, paths in reasons.items()
        if paths
    ]


def unstack(source: Source, lab: Lab) -> list[Source]:
    """With `lab.stack`, a source for each shot of the file."""
    if not lab.stack or source.problem:
        return [source]
    try:
        count = count_shots(source.readable[0], lab)
    except InputError as error:
        return [replace(source, problem=source.as_named(str(error)))]
    return [replace(source, index=index, count=count) for index in range(count)]


def read_source(source: Source, lab: Lab) -> Shot:
    """The shot. Of its scan values, a log's override the file's own, and those its name's."""
    if source.problem:
        raise InputError(source.problem)
    files = dict(zip((role for role, _ in source.files), source.readable, strict=True))
    # A list has its order checked against the frames, as a cube has.
    assumed = lab.triples and not lab.frames
    try:
        given = files.get(IMAGE) or (source.readable if assumed else files)
        shot = read_shot(given, lab, index=source.index)
    except InputError as error:
        raise type(error)(source.as_named(str(error))) from None
    variables = source.named | shot.variables | source.logged
    return replace(shot, variables=variables, file=str(source.path))
