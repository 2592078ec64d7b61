"""What a command prints while it works through a batch of shots, or watches a folder."""

import signal
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from bec_ray.cli.progress import complain, progress_bar, say
from bec_ray.core.progress import Progress
from bec_ray.files.paths import Paths
from bec_ray.files.runner import Listener, Outcome
from bec_ray.imaging.lab import Lab

_MOST_LINES = 20  # a larger batch prints only its failures


class Printer(Listener, ExitStack):
    """Prints each failure, and whatever `describe` says of a shot. `verdict` sorts the totals.

    Within it as a context, SIGTERM ends a run as Ctrl-C does: with the tables written.
    """

    def __init__(
        self,
        activity: str,
        describe: Callable[[Any], str] | None = None,
        verdict: Callable[[Any], str] = lambda _: "done",
    ) -> None:
        super().__init__()
        self._activity, self._describe, self._verdict = activity, describe, verdict
        self._verdicts: dict[object, str] = {}
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        self.callback(signal.signal, signal.SIGTERM, before)
        return self

    def note(self, line: str) -> None:
        say([line])

    def complain(self, line: str) -> None:
        complain([line])

    def progress(self, done: int, total: int) -> None:
        self._describe = None if total > _MOST_LINES else self._describe
        self._bar = self._bar or self.enter_context(progress_bar(self._activity))
        self._bar(done, total)

    def shot(self, outcome: Outcome[Any]) -> None:
        super().shot(outcome)
        if failure := outcome.failure:
            self._verdicts[failure.files[0], failure.index] = "failed"
        elif known := outcome.known:
            self._verdicts.pop((known.file, known.index), None)  # it was half written
            self._verdicts[known.name] = self._verdict(outcome.value)
            if self._describe:
                self.note(f"{known.name}: {self._describe(outcome.value)}")

    @property
    def totals(self) -> Counter[str]:
        return Counter(self._verdicts.values())


def run_fringes(inputs: Paths, lab: Lab, out: Path, *, origin: str | float, **flags: Any) -> int:
    """Print what `sine_gordon.fit_files` does, and return the exit status."""
    from bec_ray.sine_gordon.batch import fit_files

    with suppress(ValueError):
        origin = float(origin)
    with Printer("Fitting") as printer:
        fitted = fit_files(inputs, out, lab, origin=origin, listener=printer, **flags)
    if skipped := printer.totals["failed"] + len(fitted.failures if fitted else ()):
        complain([f"files skipped: {skipped}."])
    return 2 if skipped else 0
