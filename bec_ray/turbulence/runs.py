"""A run: the shots in folders of results, and their statistics at each value of a variable."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from bec_ray.core.errors import InputError
from bec_ray.core.formats import release
from bec_ray.core.progress import Progress
from bec_ray.core.tables import printable
from bec_ray.files.folders import natural_order
from bec_ray.files.formats.contents import Scalar, Values, listing
from bec_ray.files.paths import stamp_of
from bec_ray.files.pool import in_processes
from bec_ray.files.record import Known
from bec_ray.files.scans import find_column, values_in_name
from bec_ray.phase.result import Reconstruction
from bec_ray.phase.summary import result_files, stored_record
from bec_ray.turbulence.outline import Outline
from bec_ray.turbulence.shots import Configuration, image_outline
from bec_ray.turbulence.summary import measure_shot, summary_table

# Makes what is kept of a result's image, from its attributes and its cloud's outline in pixels
Draw = Callable[[Mapping[str, Any], Outline | None], Any]
type Loaded = tuple[object, Known | None, RunShot]  # a file's stamp, and what it held
_WORTH_A_POOL = 1000  # results


@dataclass(frozen=True, eq=False)
class RunShot:
    """What is kept of one shot. Its verdict may also be "failed"."""

    name: str
    verdict: str
    reason: str
    variables: Values = field(default_factory=dict)
    vortices: Configuration | None = None
    file: str = ""
    method: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    release: str = ""
    picture: Any = None
    stored: Path | None = None  # its result
    _kept: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, result: Mapping[str, Any], name: str = "", draw: Draw | None = None) -> Self:
        """From the attributes of a `Reconstruction`."""
        outline, file = image_outline(result), printable(result["shot"].get("file") or "")
        known = result["verdict"] != "undetermined"
        return cls(
            name,
            result["verdict"],
            printable(result["reason"]),
            _named(name) | _named(file) | result["shot"].get("variables", {}),
            Configuration.of_result(result, outline) if known else None,
            file,
            result["method"],
            result["settings"],
            result.get("release") or release(),
            draw and draw(result, outline),
        )

    @property
    def measures(self) -> dict[str, np.ndarray]:
        """Those of `measure_shot`, which a watch works out only once."""
        if self.vortices is not None and not self._kept:
            self._kept.update(measure_shot(replace(self.vortices)))
        return self._kept


@dataclass(frozen=True, eq=False, repr=False)
class Run(Sequence[RunShot]):
    """Shots in the order of their names, and then those that failed.

    Every statistic takes a run, or one of its `groups`. `damaged` names unreadable results.
    """

    shots: list[RunShot]
    damaged: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.shots)

    def __getitem__(self, index: Any) -> Any:
        return self.shots[index]

    def __repr__(self) -> str:
        return f"<Run: {len(self)} shots, which vary {listing(self.varied) or 'nothing'}>"

    @cached_property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for shot in self.shots for name in shot.variables))

    @cached_property
    def varied(self) -> list[str]:
        """The variables that take several values, each of them for two shots on average."""
        counts = {
            name: len({_tidy(shot.variables.get(name)) for shot in self.shots} - {None})
            for name in self.variables
        }
        return [name for name, count in counts.items() if 1 < count <= len(self) / 2]

    def variable(self, by: str | None = None) -> str | None:
        """The variable that `by` means. By default it is the one that is `varied`, if any is."""
        by = by if by is None else str(by)
        if by is None and len(self.varied) < 2:
            return next(iter(self.varied), None)
        if by is None:
            raise InputError(
                f"The variable is not clear. Give --by, as one of: {_quoted(self.varied)}."
            )
        if found := [name for name in self._keys(by).values() if name]:
            return next((name for name in found if name.casefold() == by.casefold()), by)
        start = f"The shots have no variable called {by!r}."
        if self.variables:
            raise InputError(
                f"{start} Give --by, as one of: {_quoted(self.varied or self.variables)}."
            )
        raise InputError(
            f"{start} Its values may be in the names of the shots or their folders, as in "
            "'hold_20ms', in the files, or in a CSV beside them."
        )

    def values(self, by: str | None = None) -> list[Scalar | None]:
        """Each shot's value of the variable, or None. They are all numbers, or else all text."""
        name = self.variable(by)
        return [None] * len(self) if name is None else self._column(name)

    def groups(self, by: str | None = None) -> dict[Any, Run]:
        """The shots at each value, in rising order. With no variable, all are under None."""
        if self.variable(by) is None:
            return {None: self}
        groups: dict[Any, list[RunShot]] = {}
        for value, shot in zip(self.values(by), self.shots, strict=True):
            if value is not None:
                groups.setdefault(value, []).append(shot)
        ranks = {
            v: natural_order(Path(v.replace("/", " "))) if isinstance(v, str) else v for v in groups
        }
        return {value: Run(groups[value]) for value in sorted(groups, key=ranks.__getitem__)}

    def summary(self, by: str | None = None) -> pa.Table:
        """The table of summary.csv: a line for each value, with every statistic of the vortices."""
        return summary_table(self.variable(by), self.groups(by))

    def _keys(self, name: str) -> dict[tuple[str, ...], str | None]:
        """Which it is among each shot's own variables, as "a_hold_ms" and "b_hold_ms" may be."""
        sets = dict.fromkeys(tuple(shot.variables) for shot in self.shots)
        return {names: find_column(name, names) for names in sets}

    def _column(self, name: str) -> list[Any]:
        keys = self._keys(name)
        values = [_tidy(s.variables.get(keys[tuple(s.variables)] or name)) for s in self.shots]
        given = [value for value in values if value is not None]
        # A few words among numbers, such as "n/a", stand for a value that is missing.
        if 2 * sum(not isinstance(value, str) for value in given) > len(given):
            return [None if isinstance(value, str) else value for value in values]
        return [None if value is None else str(value) for value in values]


def read_run(results: Any, failures: Mapping[str, str] | None = None) -> Run:
    """The shots in a folder of results, in result files or in `Reconstruction`s; or in several.

    `failures` adds shots that have no result: the reason for each file's name.
    """
    return RunReader().read(results, failures)


@dataclass
class RunReader:
    """Reads a run again and again, but each stored result only when it has changed."""

    draw: Draw | None = None
    progress: Progress | None = None
    processes: int | None = 1  # or None for one per core
    _known: dict[Path, Loaded] = field(default_factory=dict)

    def read(self, results: Any, failures: Mapping[str, str] | None = None) -> Run:
        shots: list[RunShot] = []
        self._damaged: list[str] = []
        self._seen: set[Path] = set()
        for each in results if _is_many(results) else [results]:
            if isinstance(each, Reconstruction):
                name = Path(each.shot.get("file") or f"shot {len(shots)}").name
                shots.append(RunShot.of(vars(each), printable(name), self.draw))
            elif isinstance(each, str | os.PathLike):
                shots += self._stored(Path(each))
            else:
                raise InputError(
                    "results must be a folder that `reconstruct` wrote, or reconstructions, got "
                    f"{type(each).__name__}."
                )
        shots += [_failed(file, reason, {}) for file, reason in (failures or {}).items()]
        return Run(sorted(shots, key=lambda shot: shot.verdict == "failed"), self._damaged)

    def _stored(self, path: Path) -> Iterator[RunShot]:
        folder = (path if path.is_dir() else path.parent).resolve()
        files = [f for f in result_files(path) if folder / f.name not in self._seen]
        record, named = stored_record(folder), values_in_name(folder.name)
        self._seen.update(folder / file.name for file in files)
        self._refresh(files)
        for file in files:
            _, known, shot = self._known[file]
            if known is None:
                self._damaged.append(shot.reason)
            else:
                record.load(known)
            later = record.shots[known.name].variables if known else {}
            yield replace(shot, variables=named | shot.variables | later)
        if path.is_dir() and folder not in self._seen:
            self._seen.add(folder)
            for failure in record.failures():
                yield _failed(failure.files[0], failure.reason, named | failure.variables)

    def _refresh(self, files: list[Path]) -> None:
        stale = [f for f in files if f not in self._known or self._known[f][0] != stamp_of(f)]
        processes = self.processes if len(stale) > _WORTH_A_POOL else 1
        with closing(in_processes(partial(_load, self.draw), stale, processes)) as loaded:
            for done, (file, each) in enumerate(zip(stale, loaded, strict=True), start=1):
                self._known[file] = each
                if self.progress:
                    self.progress(done, len(stale))


def _load(draw: Draw | None, file: Path) -> Loaded:
    stamp = stamp_of(file)
    try:
        result = Reconstruction.peek(file, images=True)
    except InputError as error:
        return stamp, None, _failed(str(file), str(error), {})
    shot = RunShot.of(result, printable(file.name), draw)
    return stamp, Known.from_header(file.stem, result["shot"]), replace(shot, stored=file)


def _is_many(results: Any) -> bool:
    return isinstance(results, Iterable) and not isinstance(results, str | np.ndarray | Mapping)


def _failed(file: str, reason: str, variables: Values) -> RunShot:
    file, reason = printable(file), printable(reason)
    return RunShot(Path(file).name, "failed", reason, _named(file) | variables, file=file)


def _named(file: str) -> Values:
    """A result that no batch made has its scan values only in its name."""
    return values_in_name(Path(file).stem)


def _tidy(value: Any) -> Scalar | None:
    """So that equal settings are equal, though one was a sum or was kept in single precision."""
    if isinstance(value, bool | str):
        return printable(str(value)) or None
    if isinstance(value, int) and abs(value) < 2**53:
        return value
    if value is None or not np.isfinite(value := float(value)):
        return None
    single = abs(value) < 1e7 and float(np.float32(value)) == value
    return float(str(np.float32(value)) if single else f"{value:.13g}")


def _quoted(names: list[str]) -> str:
    return listing(list(map(repr, names)))
