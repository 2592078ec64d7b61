"""The one batch runner: a step for each shot, in any process, and then one over the ensemble."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from bec_ray.core.errors import BadShotError, BecRayError, InputError
from bec_ray.core.progress import Progress
from bec_ray.core.tables import printable
from bec_ray.files.folders import Source
from bec_ray.files.readers import Shot
from bec_ray.files.record import Action, ConflictError, Failure, Known, Record, Task
from bec_ray.files.watch import Watcher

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


def in_this_process(work: Callable[[Task], Any], tasks: Sequence[Task]) -> Generator[Any]:
    yield from map(work, tasks)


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


class Runner[Value]:
    """Takes shots through `step` into `ensemble`, and tells `report` of each as it ends."""

    def __init__(
        self,
        step: Step[Value],
        ensemble: Ensemble[Value],
        report: Callable[[Outcome[Value]], None] = lambda _: None,
        *,
        overwrite: bool = False,
        mapper: Mapper = in_this_process,
    ) -> None:
        self._work, self._mapper = partial(attempt, step, overwrite), mapper
        self._ensemble, self._record, self._report = ensemble, ensemble.record, report
        self._unstored, self._due, self._complaint = False, 0.0, ""

    def run(
        self,
        sources: Sequence[Source],
        progress: Progress | None = None,
        left_by: Watcher | None = None,
    ) -> None:
        """Do a batch, after the shots that a watch of the same files took and did not finish."""
        try:
            for ready in left_by.leftovers() if left_by else ():
                self._do(ready, watched=True)
            self._do(sources, watched=False, progress=progress)
        except BaseException:
            if self._ensemble.resumable:
                with suppress(OSError, BecRayError):  # the first error is the one to report
                    self._ensemble.store()
            raise
        self._ensemble.store()

    def watch(
        self, watcher: Watcher, begun: Callable[[], None], complain: Callable[[str], None]
    ) -> None:
        """Do each shot as it comes, until Ctrl-C. Output that cannot be stored is tried again."""
        with suppress(KeyboardInterrupt), closing(watcher.arrivals(begun)) as arrivals:
            for ready in arrivals:
                self._do(ready, watched=True)
                if watcher.logs_changed():
                    self._revise(watcher)
                if self._unstored and (ready or time.monotonic() > self._due):
                    self._try_to_store(complain)
        if self._unstored or self._ensemble.resumable:
            self._ensemble.store()

    def _do(
        self, sources: Sequence[Source], watched: bool, progress: Progress | None = None
    ) -> None:
        if not sources:
            return
        tasks = self._record.plan(sources, watched)
        with closing(self._mapper(self._work, tasks)) as outcomes:
            for done, (task, outcome) in enumerate(zip(tasks, outcomes, strict=True), start=1):
                self._take(task, outcome)
                if progress:
                    progress(done, len(tasks))
                # So that even a run that is killed leaves its tables.
                if self._ensemble.resumable and done < len(tasks) and time.monotonic() > self._due:
                    self._try_to_store(lambda _: None)

    def _take(self, task: Task, outcome: Outcome[Value]) -> None:
        self._unstored = True
        if outcome.known and outcome.value is not None:
            known = replace(outcome.known, source=task.source)
            self._record.succeed(known, outcome.action, task.watched)
            self._ensemble.add(known, outcome.value)
        elif outcome.failure and not outcome.conflict:
            self._record.fail(outcome.failure, task.watched)
        self._report(outcome)

    def _revise(self, watcher: Watcher) -> None:
        for name, known in list(self._record.shots.items()):
            if known.source and self._record.revise(name, watcher.layout.logged(known.source)):
                self._unstored = True

    def _try_to_store(self, complain: Callable[[str], None]) -> None:
        start = time.monotonic()
        try:
            self._ensemble.store()
            self._unstored, self._complaint = False, ""
        except (OSError, BecRayError) as error:
            self._unstored = isinstance(error, OSError)  # any other needs more shots to go away
            if str(error) != self._complaint:
                complain(str(error))
                self._complaint = str(error)
        # Storing takes at most 0.3% of a long batch, and is soon tried again if it was held up.
        took, held = time.monotonic() - start, bool(self._complaint)
        self._due = start + max(_RETRY_S, took * (10 if held else 300))
