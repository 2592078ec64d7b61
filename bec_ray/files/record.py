"""What a run knows of its shots, by which each gets one result and one line however often it comes.

A shot is its file, its place in that file, and its image. The name of its result plays no part.
"""

import csv
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.core.resuming import read_record, write_record
from bec_ray.files.folders import Source, unique_names
from bec_ray.files.formats.contents import Values
from bec_ray.files.paths import Stamp
from bec_ray.files.readers import AS_STORED, Shot

Action = Literal["add", "keep", "replace"]
REMEDY = "Choose another --out, or pass --overwrite."
_KIND = "batch"


class ConflictError(InputError):
    """A shot that has a result already, which this run may not replace."""


@dataclass(frozen=True)
class Fingerprint:
    """Digests of an image, and of the rows before its last one that is not blank."""

    whole: str
    start: str
    rows: int  # in the start

    @classmethod
    def of(cls, image: np.ndarray) -> Self:
        rows = int(np.flatnonzero(image.any(axis=1)).max(initial=0))
        digest = hashlib.sha256(np.ascontiguousarray(image[:rows]).data)
        start = digest.hexdigest()[:24]
        digest.update(np.ascontiguousarray(image[rows:]).data)
        return cls(digest.hexdigest()[:24], start, rows)

    def begins(self, image: np.ndarray) -> bool:
        """Whether it was taken of this image's first rows, as of a file that was half written."""
        digest = hashlib.sha256(np.ascontiguousarray(image[: self.rows]).data)
        return self.rows > 0 and digest.hexdigest()[:24] == self.start


@dataclass(frozen=True)
class Known:
    """A shot that has a result. Results of 0.1.0 store no index, stamps or fingerprint."""

    name: str
    file: str
    unit: str
    variables: Values
    index: int | None = None
    stamps: list[Stamp] = field(default_factory=list)  # of its files, when they were read
    fingerprint: Fingerprint | None = None
    source: Source | None = None  # if this run has met it

    @classmethod
    def from_header(cls, name: str, shot: dict[str, Any]) -> Self:
        fingerprint = shot.get("fingerprint")
        return cls(
            name,
            shot.get("file", ""),
            shot.get("unit", ""),
            shot.get("variables", {}),
            shot.get("index"),
            [tuple(stamp) for stamp in shot.get("stamps", ())],
            fingerprint and Fingerprint(**fingerprint),
        )

    def header(self) -> dict[str, Any]:
        """What a result stores beside `Shot.about`, for `from_header`."""
        fingerprint = self.fingerprint and asdict(self.fingerprint)
        return {"index": self.index, "stamps": self.stamps, "fingerprint": fingerprint}


@dataclass(frozen=True)
class Failure:
    files: list[str]
    index: int | None
    stamps: list[Stamp]
    reason: str
    variables: Values = field(default_factory=dict)
    whole: bool = False  # the files were whole, so other content under their names is another shot


@dataclass(frozen=True)
class Task:
    """A shot, and the results that may be its own. Which one is, only its image can tell."""

    source: Source
    name: str  # for it, if it is new
    earlier: Sequence[Known] = ()  # from its file
    moved: Sequence[Known] = ()  # from files like it that are gone
    watched: bool = False

    def place(self, shot: Shot, stamps: list[Stamp], overwrite: bool) -> tuple[Known, Action]:
        """Under which name the shot goes, and what becomes of the result that has that name."""
        fingerprint, source = Fingerprint.of(shot.image), self.source
        new = Known(
            self.name, shot.file, shot.unit, shot.variables, source.index, stamps, fingerprint
        )
        candidates = [*self.earlier, *self.moved]
        for old in candidates:
            if old.fingerprint and old.fingerprint.whole == fingerprint.whole:
                return replace(
                    new, name=old.name
                ), "replace" if overwrite and not old.source else "keep"
        last = self.earlier[-1] if self.earlier else None
        if self.watched and last and _completes(last, new, shot):
            return replace(new, name=last.name), "replace"
        # The same file may have been read in another way. Within one run it cannot, and equal
        # stamps then mean only that the disk's clock is coarse.
        same = [old for old in candidates if old.stamps == stamps and old.source is None]
        reused = self.watched or len(self.earlier) > 1  # the camera gives many shots this name
        if other := same[-1] if same else None if reused else last:
            if not overwrite:
                raise ConflictError(
                    f"{other.name} is already its result, of another image or other settings. "
                    f"{REMEDY}"
                )
            return replace(new, name=other.name), "replace"
        return new, "add"


def _completes(old: Known, new: Known, shot: Shot) -> bool:
    """Whether a result came from the start of this very shot: its first rows, frame or files."""
    grew = old.unit == AS_STORED != new.unit or set() < set(old.stamps) < set(new.stamps)
    return grew or bool(old.fingerprint and old.fingerprint.begins(shot.image))


class Record:
    """The shots that have results, and those that failed.

    Each result stores its own shot. `file`, if given, keeps the rest between runs: the failures,
    and the paths and scan values that changed after a result was made.
    """

    def __init__(
        self, file: Path | None = None, image_of: Callable[[str], np.ndarray] | None = None
    ) -> None:
        """`image_of` loads the image of a result that stores no fingerprint."""
        self.shots: dict[str, Known] = {}
        self.reserved: set[str] = set()  # names that no result may take
        self._file, self._image_of = file, image_of
        self._names: dict[object, dict[str, None]] = defaultdict(dict)
        self._failures: dict[str, list[Failure]] = defaultdict(list)  # by each of their files
        self._revised: dict[str, dict[str, Any]] = {}
        self._real: dict[str, str] = {}
        if file and file.exists():
            stored = read_record(file, _KIND)
            self._revised = stored["revised"]
            for values in stored["failures"]:
                stamps = list(map(tuple, values["stamps"]))
                self._add_failure(Failure(**values | {"stamps": stamps}))

    def save(self) -> None:
        if self._file:
            failures = list(map(asdict, self.failures()))
            write_record(self._file, _KIND, failures=failures, revised=self._revised)

    def adopt_failures(self, table: Path) -> None:
        """Take the failures from a table of 0.1.0, whose reasons begin with the file's path."""
        with table.open(encoding="utf-8", errors="replace", newline="") as lines:
            for row in csv.DictReader(lines):
                if row.get("verdict") == "failed":
                    name, reason = row["file"].removeprefix("'"), row["reason"]
                    start, found, _ = reason.partition(os.sep + name)
                    self._add_failure(Failure([start + found if found else name], None, [], reason))

    def load(self, known: Known) -> None:
        """Take a result that is on disk."""
        self._add(replace(known, **self._revised.get(known.name, {})))

    def forget(self, name: str) -> None:
        self.shots.pop(name, None)
        self._revised.pop(name, None)
        for names in self._names.values():
            names.pop(name, None)

    def succeed(self, known: Known, action: Action, watched: bool) -> None:
        old = self.shots.get(known.name)
        if action != "keep":
            self._revised.pop(known.name, None)
        elif old:
            known = replace(known, variables=old.variables | known.variables)
            if (known.file, repr(known.variables)) != (old.file, repr(old.variables)):
                self._revised[known.name] = {"file": known.file, "variables": known.variables}
        self._add(known)
        files = map(str, known.source.paths) if known.source else [known.file]
        self._clear(files, known.index, known.stamps, watched)

    def revise(self, name: str, values: Values) -> bool:
        """Add scan values that came after the shot, and say whether any were new."""
        old = self.shots[name]
        if values.items() <= old.variables.items():
            return False
        self.succeed(replace(old, variables=values), "keep", watched=True)
        return True

    def fail(self, failure: Failure, watched: bool) -> None:
        """A shot that has a result keeps that as its line, unless its name has been used again."""
        self._clear(failure.files, failure.index, failure.stamps, watched)
        earlier = self._from(failure.files, failure.index)
        if not any(not watched or known.stamps in ([], failure.stamps) for known in earlier):
            self._add_failure(failure)

    def failures(self) -> list[Failure]:
        """Those whose shot has not since got a result, as it may in a run that was then killed."""
        listed = {id(failure): failure for each in self._failures.values() for failure in each}
        return [
            failure
            for failure in listed.values()
            if not any(
                known.stamps == failure.stamps for known in self._from(failure.files, failure.index)
            )
        ]

    def plan(self, sources: Sequence[Source], watched: bool) -> list[Task]:
        """A task for each source, with names that differ from each other and from all in use."""
        taken = {name.casefold() for name in (*self.shots, *self.reserved)}
        # So that a file of the same kind as its namesake is told from it by its folder.
        taken.update(f"{n}-{k.file.rpartition('.')[2]}".casefold() for n, k in self.shots.items())
        earlier = [self._from(map(str, s.paths), s.index, s.name) for s in sources]
        new = [source for source, found in zip(sources, earlier, strict=True) if not found]
        names = unique_names(new, taken)
        taken.update(name.casefold() for name in names)
        fresh, tasks = iter(names), []
        for source, found in zip(sources, earlier, strict=True):
            if found:
                numbered = (f"{found[0].name}-{number}" for number in count(2))
                name = next(name for name in numbered if name.casefold() not in taken)
                taken.add(name.casefold())
            else:
                name = next(fresh)
            own, moved = (list(map(self._with_fingerprint, k)) for k in (found, self._gone(source)))
            tasks.append(Task(source, name, own, moved, watched))
        return tasks

    def _add(self, known: Known) -> None:
        self.shots[known.name] = known
        # In a result of 0.1.0, only the name shows the place in a stack.
        numbers = [] if known.fingerprint else re.findall(r"-(\d{4,})", known.name)
        for index in ("any", known.index, *map(int, numbers)):
            for key in (self._resolved(known.file), Path(known.file).name, *known.stamps[:1]):
                self._names[key, index][known.name] = None

    def _from(self, files: Iterable[str], index: int | None, name: str = "") -> list[Known]:
        """The results from these files, oldest first. Without `name`, a stack counts as a whole."""
        paths = [self._resolved(file) for file in files]
        place = "any" if index is None and not name else index
        found = (self.shots[n] for path in paths for n in self._names.get((path, place), ()))
        return [
            known
            for known in found
            if self._resolved(known.file) in paths
            and (known.fingerprint or index is None or name in known.name)
        ]

    def _gone(self, source: Source) -> list[Known]:
        """The results that may be this shot's from before it was moved or renamed."""
        keys = (source.path.name, source.stamps()[0]) if self.shots else ()
        names = [name for key in keys for name in self._names.get((key, source.index), ())]
        names += [source.name] * (source.name in self.shots)
        found = (self.shots[name] for name in dict.fromkeys(names))
        return [known for known in found if not Path(known.file).is_file()]

    def _with_fingerprint(self, known: Known) -> Known:
        if known.fingerprint or not self._image_of:
            return known
        try:
            return replace(known, fingerprint=Fingerprint.of(self._image_of(known.name)))
        except InputError:
            return known

    def _add_failure(self, failure: Failure) -> None:
        for file in failure.files:
            self._failures[self._resolved(file)].append(failure)

    def _clear(
        self, files: Iterable[str], index: int | None, stamps: list[Stamp], watched: bool
    ) -> None:
        """Forget the failures of which a new attempt at these files takes the place."""
        for file in files:
            for failure in list(self._failures.get(self._resolved(file), ())):
                same_place = None in (index, failure.index) or index == failure.index
                if same_place and (not (watched and failure.whole) or failure.stamps == stamps):
                    for each in map(self._resolved, failure.files):
                        self._failures[each] = [f for f in self._failures[each] if f is not failure]

    def _resolved(self, file: str) -> str:
        if file not in self._real:
            self._real[file] = os.path.realpath(file)
        return self._real[file]
