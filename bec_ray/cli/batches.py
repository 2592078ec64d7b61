"""What `bec-ray reconstruct` prints while it works through a batch, or watches a folder."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from bec_ray.cli.progress import progress_bar
from bec_ray.core.tables import printable
from bec_ray.distributed.reconstruct import run_batch
from bec_ray.files.folders import Source
from bec_ray.files.sources import watch_sources
from bec_ray.phase.batch import SIMULATED, Batch, Outcome, name_shots
from bec_ray.phase.result import CHARGE_NOTE
from bec_ray.phase.summary import Entry, Summary

_MOST_LINES = 20  # a larger batch prints only its failures


class Reporter:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._summary = batch, Summary(batch.out, batch.overwrite)
        self._verdicts: dict[str, str] = {}
        self._failures: dict[str, str] = {}

    def run(self, shots: Sequence[Source], **placement: Any) -> None:
        count = len(shots)
        try:
            with (
                progress_bar("Reconstructing") as progress,
                closing(run_batch(self._batch, shots, **placement)) as outcomes,
            ):
                for done, outcome in enumerate(outcomes, start=1):
                    progress(done, count)
                    self._report(outcome, brief=count > _MOST_LINES)
        finally:
            self._summary.write(self._failures)

    def watch(self, inputs: Sequence[Path]) -> None:
        names: dict[Source, Source] = {}
        print(f"Watching {', '.join(map(str, inputs))}. Ctrl-C stops.", flush=True)
        with suppress(KeyboardInterrupt):
            for ready in watch_sources([path.absolute() for path in inputs], self._batch.lab):
                new = [source for source in ready if source not in names]
                taken = [source.name for source in names.values() if not source.problem]
                names |= zip(new, name_shots(new, self._batch.out, taken), strict=True)
                for outcome in run_batch(self._batch, [names[s] for s in ready], ray=False):
                    self._report(outcome, brief=False)
                if ready:
                    self._summary.write(self._failures)
        self._summary.write(self._failures)

    def finish(self, out: Path) -> int:
        """Print the totals, and return the exit status."""
        verdicts = Counter(self._verdicts.values())
        if verdicts["failed"] < verdicts.total():
            counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
            print(f"Results are in {out}: {counts}. {CHARGE_NOTE}")
        return 2 if verdicts["failed"] else 0

    def _report(self, outcome: Outcome, brief: bool) -> None:
        entry = outcome.entry
        self._verdicts[outcome.name] = entry.verdict if entry else "failed"
        if entry is None:
            self._failures[outcome.file] = outcome.failure
            print(f"bec-ray: {outcome.failure}", file=sys.stderr)
            return
        self._summary.add(outcome.name, entry)
        if self._batch.watching:  # it was half written when it failed
            self._failures.pop(outcome.file, None)
        if not brief:
            print(printable(f"{outcome.name}: {_describe(entry)}"), flush=True)


def _describe(entry: Entry) -> str:
    """The verdict, and what a person should know of how the file was read."""
    shot = entry.shot
    count = "" if entry.verdict == "undetermined" else f", {len(entry.vortices)} vortices"
    found = f"{entry.verdict}{count}. {entry.reason}"
    masked = ", ".join(f"{count:,} {cause}" for cause, count in shot["masked"].items())
    unit = "" if shot["unit"] == SIMULATED else f"Input: {shot['unit']}."
    return " ".join(filter(None, [found, unit, masked and f"Masked: {masked}.", *shot["notes"]]))
