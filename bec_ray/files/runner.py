"""The one batch runner: a step for each shot, in any process, and then one over the ensemble."""

import logging
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self

from bec_ray.core.errors import BadShotError, BecRayError, InputError
from bec_ray.core.staging import check_output_folder, locked_folder
from bec_ray.core.tables import printable
from bec_ray.files.folders import Source
from bec_ray.files.pool import in_processes
from bec_ray.files.readers import Shot
from bec_ray.files.record import Action, ConflictError, Failure, Known, Record, Task
from bec_ray.files.sources import Found, find_sources
from bec_ray.files.watch import Watcher
from bec_ray.imaging.lab import Lab

# Applies a function to tasks and yields the outcomes in order: here, in a pool or on Ray.
Mapper = Callable[[Callable[[Task], Any], Sequence[Task]], Generator[Any]]
_RETRY_S = 1.0


class Step[Made](Protocol):
    """The work on one shot. It may be sent to other processes."""

    def read(self, source: Source) -> Shot: ...

    def process(self, shot: Shot, known: Known, action: Action) -> Made: ...


class Ensemble[Taken](Protocol):
    """The work on all shots together, such as their tables. It stays in the runner's process."""

    record: Record
    resumable: bool  # whether a part of a batch is worth storing

    def add(self, known: Known, value: Taken) -> None: ...

    def store(self) -> None: ...


@dataclass(frozen=True)
class Outcome[Value]:
    """What became of one shot: its value, or its failure."""

    known: Known | None = None
    action: Action = "add"
    value: Value | None = None
    failure: Failure | None = None
    conflict: bool = False  # it has a result already, so the failure is this run's alone


class Listener:
    """Hears what a batch does. This one logs it, and a subclass may print it or act on it."""

    def note(self, line: str) -> None:
        logging.getLogger("bec_ray").info(line)

    def complain(self, line: str) -> None:
        logging.getLogger("bec_ray").warning(line)

    def progress(self, done: int, total: int) -> None:
        """Called before a batch's first shot and after each, and never by a watch."""

    def shot(self, outcome: Outcome[Any]) -> None:
        if outcome.failure:
            self.complain(outcome.failure.reason)


def attempt[Value](step: Step[Value], overwrite: bool, task: Task) -> Outcome[Value]:
    source, stamps, shot = task.source, task.source.stamps(), None
    try:
        shot = step.read(source)
        known, action = task.place(shot, stamps, overwrite)
        return Outcome(known, action, step.process(shot, known, action))
    except Exception as error:  # whatever one shot does, the rest are finished
        cause = str(error) if isinstance(error, InputError | OSError) else repr(error)
        cause = "there is not enough memory for it." if isinstance(error, MemoryError) else cause
        where = source.path if source.index is None else f"{source.path}, shot {source.index}"
        reason = printable(cause if cause.startswith(str(source.path)) else f"{where}: {cause}")
        variables = shot.variables if shot else source.named | source.logged
        whole = shot is not None or isinstance(error, BadShotError)
        files = list(map(str, source.paths))
        failure = Failure(files, source.index, stamps, reason, variables, whole)
        return Outcome(failure=failure, conflict=isinstance(error, ConflictError))


@dataclass
class Batch:
    """The shots in `inputs`, or with `watch` also those that come until Ctrl-C.

    As a context, it keeps other runs out of the folder `out`.
    """

    inputs: Sequence[Path]
    lab: Lab
    out: Path
    watch: bool = False
    listener: Listener = field(default_factory=Listener)
    mapper: Mapper = in_processes
    find: Callable[[Sequence[Path], Lab, Path], Found] = find_sources

    def __enter__(self) -> Self:
        check_output_folder(self.inputs, self.out)
        self.found = Found([], []) if self.watch else self.find(self.inputs, self.lab, self.out)
        self._lock = locked_folder(self.out)
        self._lock.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._lock.__exit__(*error)

    def run[Value](
        self, step: Step[Value], ensemble: Ensemble[Value], *, overwrite: bool = False
    ) -> None:
        """Take each shot through `step` into `ensemble`, and store that."""
        self._work, self._ensemble = partial(attempt, step, overwrite), ensemble
        self._unstored, self._due, self._complaint = False, 0.0, ""
        watcher = Watcher(self.inputs, self.lab, self.out)
        if self.watch:
            self._watch(watcher)
            return
        for line in self.found.notes:
            self.listener.note(line)
        try:
            for ready in watcher.leftovers():  # which an earlier watch took, and did not finish
                self._do(ready, watched=True)
            self._do(self.found.sources, watched=False)
        except BaseException:
            if ensemble.resumable:
                with suppress(OSError, BecRayError):  # the first error is the one to report
                    ensemble.store()
            raise
        ensemble.store()

    def _watch(self, watcher: Watcher) -> None:
        """Output that cannot be stored is tried again."""
        record, note = self._ensemble.record, self.listener.note
        with suppress(KeyboardInterrupt), closing(watcher.arrivals(note)) as arrivals:
            for ready in arrivals:
                self._do(ready, watched=True)
                for name, known in list(record.shots.items()) if watcher.logs_changed() else ():
                    if known.source and record.revise(name, watcher.layout.logged(known.source)):
                        self._unstored = True
                if self._unstored and (ready or time.monotonic() > self._due):
                    self._try_to_store()
        if self._unstored or self._ensemble.resumable:
            self._ensemble.store()
        if watcher.unfinished:
            note(f"Files taken but not yet done: {watcher.unfinished}. The next run does them.")

    def _do(self, sources: Sequence[Source], watched: bool) -> None:
        if not sources:
            return
        record = self._ensemble.record
        tasks = record.plan(sources, watched)
        progress = (lambda *_: None) if watched else self.listener.progress
        progress(0, len(tasks))
        with closing(self.mapper(self._work, tasks)) as outcomes:
            for done, (task, outcome) in enumerate(zip(tasks, outcomes, strict=True), start=1):
                self._unstored = True
                if outcome.known and outcome.value is not None:
                    known = replace(outcome.known, source=task.source)
                    record.succeed(known, outcome.action, watched)
                    self._ensemble.add(known, outcome.value)
                elif outcome.failure and not outcome.conflict:
                    record.fail(outcome.failure, watched)
                self.listener.shot(outcome)
                progress(done, len(tasks))
                # So that even a run that is killed leaves its tables.
                if self._ensemble.resumable and done < len(tasks) and time.monotonic() > self._due:
                    self._try_to_store()

    def _try_to_store(self) -> None:
        start = time.monotonic()
        try:
            self._ensemble.store()
            self._unstored, self._complaint = False, ""
        except (OSError, BecRayError) as error:
            self._unstored = isinstance(error, OSError)  # any other needs more shots to go away
            if self.watch and str(error) != self._complaint:  # a batch reports it at its end
                self.listener.complain(str(error))
            self._complaint = str(error)
        # Storing takes at most 0.3% of a long batch, and is soon tried again if it was held up.
        took, held = time.monotonic() - start, bool(self._complaint)
        self._due = start + max(_RETRY_S, took * (10 if held else 300))
