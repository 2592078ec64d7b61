"""What a command prints while it works through a batch of shots, or watches a folder."""

import signal
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bec_ray.cli.progress import complain, progress_bar, say
from bec_ray.core.staging import check_output_folder, locked_folder
from bec_ray.files.runner import Outcome, Runner
from bec_ray.files.sources import Found
from bec_ray.files.watch import Watcher

MOST_LINES = 20  # a larger batch prints only its failures


@contextmanager
def writing_to(out: Path, inputs: Sequence[Path]) -> Iterator[None]:
    """Keep other runs out of a folder, and end on SIGTERM as on Ctrl-C: with the tables written."""
    check_output_folder(inputs, out)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with locked_folder(out):
            yield
    finally:
        signal.signal(signal.SIGTERM, before)


class Printer:
    """Prints each failure, and whatever `describe` says of a shot. `verdict` sorts the totals."""

    def __init__(
        self,
        describe: Callable[[Any], str] | None = None,
        verdict: Callable[[Any], str] = lambda _: "done",
    ) -> None:
        self._describe, self._verdict = describe, verdict
        self._verdicts: dict[object, str] = {}

    def __call__(self, outcome: Outcome[Any]) -> None:
        if failure := outcome.failure:
            self._verdicts[failure.files[0], failure.index] = "failed"
            complain([failure.reason])
        elif known := outcome.known:
            self._verdicts.pop((known.file, known.index), None)  # it was half written
            self._verdicts[known.name] = self._verdict(outcome.value)
            if self._describe:
                say([f"{known.name}: {self._describe(outcome.value)}"])

    @property
    def totals(self) -> Counter[str]:
        return Counter(self._verdicts.values())


def run_or_watch(runner: Runner[Any], watcher: Watcher, found: Found | None, activity: str) -> None:
    """Do the shots that were `found`; or with None, those that come."""
    if found is not None:
        say(found.notes)
        with progress_bar(activity) as progress:
            runner.run(found.sources, progress, left_by=watcher)
        return
    notes = [
        *watcher.passed_over(),
        f"Watching {', '.join(map(str, watcher.inputs))}. Ctrl-C stops.",
    ]
    runner.watch(watcher, lambda: say(notes), lambda line: complain([line]))
    if watcher.unfinished:
        say([f"Files taken but not yet done: {watcher.unfinished}. The next run does them."])
