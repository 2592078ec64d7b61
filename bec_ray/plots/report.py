"""The report of a run: one HTML file that needs nothing else, and its table."""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bec_ray.core.errors import InputError, StorageError
from bec_ray.core.formats import plain
from bec_ray.core.progress import Progress
from bec_ray.core.staging import check_output_folder, refuse_existing, staged_together
from bec_ray.core.tables import write_csv
from bec_ray.files.formats.contents import listing
from bec_ray.files.paths import stamp_of
from bec_ray.phase.summary import result_files
from bec_ray.plots.curves import run_figures
from bec_ray.plots.pages import render, svg_address
from bec_ray.plots.thumbnails import thumbnail
from bec_ray.turbulence.decay import Decay, fit_decay
from bec_ray.turbulence.runs import Run, RunReader

PAGE, TABLE = "report.html", "summary.csv"
_TIME = re.compile(r"(^|[\W_])(t|hold|time|wait|delay|[mµun]?s)($|[\W_])|hold|time", re.IGNORECASE)
_PIXELS, _SIDES = 6e7, (96, 400)  # of all the pictures, and the limits of each one's side
_POLL_S = 1.0
_MOST_LINES = 20


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The statistics of a `run` against its variable `by`, which is None if there is none."""

    run: Run
    by: str | None

    @cached_property
    def table(self) -> pa.Table:
        """As summary.csv: a line for each value, in rising order."""
        return self.run.summary(self.by)

    @cached_property
    def decay(self) -> Decay | None:
        """The fit of the number, if the variable is named as a time, and the number falls."""
        if not (self.by and _TIME.search(self.by)) or pa.types.is_string(self.table[0].type):
            return None
        lines = [line for line in self.table.to_pylist() if line["shots"]]
        if len(lines) < 4 or lines[-1]["vortices_high"] >= lines[0]["vortices_low"]:
            return None
        return fit_decay(np.array(self.run.values(self.by), float), self.run)

    def lines(self) -> list[str]:
        """For a person: the number at each of a few values, and which shots were left out."""
        found, rows = [], self.table.to_pylist()
        for value, line in zip(self.run.groups(self.by), rows[:_MOST_LINES], strict=False):
            number = "{vortices:.1f} vortices ({vortices_low:.1f} to {vortices_high:.1f})"
            start = f"{self.by} = {value}: " if self.by else ""
            found.append(
                start
                + (
                    f"{number}, shots: {{shots}}".format(**line)
                    if line["shots"]
                    else "no usable shot"
                )
            )
        found = ["The mean number, with its 80% interval:", *found] * (len(rows) <= _MOST_LINES)
        unplaced = self.run.values(self.by).count(None) if self.by else 0
        lost = Counter(shot.verdict for shot in self.run if shot.vortices is None)
        lost[f"with no value of {self.by}"] = unplaced
        counts = ", ".join(f"{count} {cause}" for cause, count in lost.items() if count)
        if not self.by and self.run.variables:
            names = listing(list(map(repr, self.run.variables)))
            found.append(f"All shots were pooled. For curves, give `by` one of: {names}.")
        return found + [f"Left out: {counts}."] * bool(counts)

    def html(self, *, live: bool = False) -> str:
        """The whole page. One that is `live` loads itself again every few seconds."""
        values, settings = self.run.values(self.by), _settings(self.run)
        return render(
            "report.html",
            by=self.by,
            live=live,
            rounded=_rounded,
            totals=Counter(shot.verdict for shot in self.run),
            unplaced=values.count(None) if self.by else 0,
            figures=[
                (panel, svg_address(figure))
                for panel, figure in run_figures(self.table, self.by, self.decay)
            ],
            decay=self.decay,
            lines=self.table.to_pylist(),
            problems=[(n, shot) for n, shot in enumerate(self.run) if shot.vortices is None],
            settings=settings,
            methods=Counter(shot.method for shot in self.run if shot.vortices is not None),
            releases=sorted({shot.release for shot in self.run} - {""}),
            shots=[
                {name: getattr(shot, name) for name in ("name", "file", "verdict", "reason")}
                | {"value": value, "absolute": shot.vortices is not None and shot.vortices.absolute}
                | (shot.picture or {})
                for shot, value in zip(self.run, values, strict=True)
            ],
            values=list(self.run.groups(self.by)) if self.by else [],
        )

    def save(self, folder: str | Path, *, overwrite: bool = False, live: bool = False) -> None:
        """Write report.html and summary.csv."""
        check_folder(Path(folder), overwrite)
        page = self.html(live=live)
        with staged_together(Path(folder)) as drafts:
            (drafts / PAGE).write_text(page, "utf-8")
            write_csv(self.table, drafts / TABLE)

    def __repr__(self) -> str:
        return f"<Report: {len(self.run)} shots, by {self.by}>"


def report(
    results: Any,
    by: str | None = None,
    *,
    failures: Mapping[str, str] | None = None,
    progress: Progress | None = None,
    processes: int | None = 1,
) -> Report:
    """What `bec-ray report` writes: `.html()`, `.table`, and `.save(folder)` for both.

    Args:
        results: a folder that `reconstruct` wrote, result files or `Reconstruction`s; or any
            iterable of them. Only a small picture of each is kept.
        by: the scan's variable. By default it is the one that is varied, if any is.
        failures: shots that have no result, as the reason for each file's name.
        progress: called with (done, total) as a folder is read.
        processes: how many share a large folder, or None for one per core. With more than 1, a
            script must make this call under `if __name__ == "__main__"`.
    """
    run = read_pictured(results, failures, progress=progress, processes=processes)
    return Report(run, run.variable(by))


def read_pictured(results: Any, failures: Mapping[str, str] | None = None, **reading: Any) -> Run:
    """As `read_run`, with each shot's picture."""
    run = RunReader(_drawing(results), **reading).read(results, failures)
    if not any(shot.method for shot in run) and len(run) == len(run.damaged):
        raise InputError("There are no results here. Give the folder that reconstruct wrote.")
    return run


def follow(
    folders: Sequence[Path], out: Path, by: str | None, tell: Callable[[str], None]
) -> Report | None:
    """Keep the report in `out` up to date until a KeyboardInterrupt, and give the last one.

    Whatever later shots may put right, such as a variable that none has yet, is only told.
    """
    reader, made, seen, told = RunReader(), None, None, ""

    def update(*, live: bool) -> str:
        nonlocal made
        reader.draw = _drawing(present := [folder for folder in folders if folder.exists()])
        if not (run := reader.read(present)):
            return "There are no results yet."
        made = Report(run, run.variable(by))
        made.save(out, overwrite=True, live=live)
        return f"{out / PAGE} has {len(run)} shots."

    with suppress(KeyboardInterrupt):
        while True:
            start, line = time.monotonic(), told
            if (stamps := [_stamps(folder) for folder in folders]) != seen:
                try:
                    line, seen = update(live=True), stamps
                except (InputError, StorageError) as error:
                    line, seen = str(error), stamps if isinstance(error, InputError) else None
            if line != told:
                tell(told := line)
            time.sleep(max(_POLL_S, 3 * (time.monotonic() - start) * (made is not None)))
    update(live=False)
    return made


def check_folder(out: Path, overwrite: bool) -> None:
    """Refuse, before any work, to replace a report unasked."""
    check_output_folder([], out)
    for name in (PAGE, TABLE):
        refuse_existing(out / name, overwrite)


def _stamps(folder: Path) -> list[Any]:
    """A batch writes its tables after any change. A result from elsewhere has a new name."""
    files = [file.name for file in result_files(folder)] if folder.exists() else []
    return [files, stamp_of(folder / "shots.csv")]


def _drawing(results: Any) -> Callable[..., Any]:
    """The more shots there are, the smaller is each one's picture."""
    given = results if isinstance(results, list | tuple) else [results]
    count = sum(
        len(result_files(Path(r))) if isinstance(r, str | os.PathLike) else 1 for r in given
    )
    return partial(thumbnail, side=int(np.clip(np.sqrt(_PIXELS / max(count, 1)), *_SIDES)))


def _rounded(value: float, low: float, high: float) -> list[str]:
    """To the digits that the interval leaves worth giving."""
    width = np.ptp([each for each in (value, low, high) if each < np.inf] or [0]) or abs(low) or 1
    digits = int(np.clip(np.ceil(0.7 - np.log10(width)), 0, 12))
    texts = ("∞" if each == np.inf else f"{each:z.{digits}f}" for each in (value, low, high))
    return [text.replace("-", "−") for text in texts]


def _settings(run: Run) -> list[tuple[str, list[tuple[str, int]]]]:
    """For each key that was set, its values, with the number of shots that had each."""
    kinds = Counter(json.dumps(shot.settings, default=plain) for shot in run if shot.method)
    parsed = [(json.loads(text), count) for text, count in kinds.items()]
    found = []
    for key in dict.fromkeys(key for settings, _ in parsed for key in settings):
        counts: Counter[str] = Counter()
        for settings, count in parsed:
            counts["not set" if settings.get(key) is None else str(settings[key])] += count
        if set(counts) != {"not set"}:
            found.append((key, counts.most_common()))
    return found
