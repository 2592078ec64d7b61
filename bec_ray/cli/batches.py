"""What `bec-ray reconstruct` prints while it works through a batch, or watches a folder."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bec_ray.cli.progress import progress_bar
from bec_ray.distributed.reconstruct import run_batch
from bec_ray.imaging.folders import Source
from bec_ray.imaging.sources import watch_sources
from bec_ray.phase.batch import Batch, name_shots
from bec_ray.phase.result import CHARGE_NOTE
from bec_ray.phase.summary import Summary

_MOST_LINES = 20  # a larger batch prints only its failures


class Reporter:
    def __init__(self, batch: Batch) -> None:
        self._batch, self._summary = batch, Summary(batch.out, batch.overwrite)
        self._verdicts: dict[str, str] = {}
        self._failures: dict[str, str] = {}

    def run(self, **placement: Any) -> None:
        count = len(self._batch.shots)
        try:
            with (
                progress_bar("Reconstructing") as progress,
                closing(run_batch(self._batch, **placement)) as rows,
            ):
                for done, row in enumerate(rows, start=1):
                    progress(done, count)
                    self._report(row, brief=count > _MOST_LINES)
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
                batch = replace(self._batch, shots=[names[source] for source in ready])
                for row in run_batch(batch, ray=False):
                    self._report(row, brief=False)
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

    def _report(self, row: dict[str, Any], brief: bool) -> None:
        self._verdicts[row["name"]] = row["verdict"]
        if row["verdict"] == "failed":
            self._failures[row["file"]] = row["reason"]
            print(f"bec-ray: {row['reason']}", file=sys.stderr)
            return
        if self._batch.watching:  # it was half written when it failed
            self._failures.pop(row["file"], None)
        if not brief:
            line = "{name}: {verdict}, {vortices} vortices. {reason} {about}".format(**row)
            print(line.strip(), flush=True)
