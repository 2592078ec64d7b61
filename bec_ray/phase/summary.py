"""The two tables of a folder of results: a line for each shot, and one for each vortex."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from bec_ray.core.errors import InputError
from bec_ray.core.staging import refuse_existing
from bec_ray.core.tables import columns_of, printable, write_csv
from bec_ray.files.folders import natural_order
from bec_ray.files.formats import stamp_of
from bec_ray.phase.result import Reconstruction, Verdict
from bec_ray.phase.vortices import vortex_table

_SHOTS, _VORTICES = "shots.csv", "vortices.csv"
_FIRST_COLUMNS = b'"result","file",'
_MOST_REPEATED = 20  # with more scan variables, each vortex repeats only those that vary


@dataclass(frozen=True)
class Entry:
    """What the tables need of a `Reconstruction`, which is little to pass between processes."""

    verdict: Verdict
    method: str
    reason: str
    vortices: pa.Table
    shot: dict[str, Any]

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> Self:
        return cls(*(attributes[field.name] for field in fields(cls)))


class Summary:
    """Tabulates every result in a folder, those of earlier batches too."""

    def __init__(self, out: Path, overwrite: bool) -> None:
        """Refuses, before any work, to replace tables that no batch wrote."""
        self._out = out
        self._seen: dict[tuple[Path, object], Entry | None] = {}
        for table in (out / _SHOTS, out / _VORTICES):
            if table.exists():
                with table.open("rb") as file:
                    refuse_existing(table, overwrite or file.read(16) == _FIRST_COLUMNS)

    def add(self, name: str, entry: Entry) -> None:
        """Take a result that has just been stored, so that its file need not be read."""
        path = self._out / f"{name}.npz"
        self._seen[path, stamp_of(path)] = entry

    def write(self, failures: Mapping[str, str]) -> None:
        """`failures` gives the reason for each file that has no result."""
        results = self._results()
        if not results:
            return
        rows = [_line(name, result) for name, result in results.items()]
        rows += [{"file": _file(f), "verdict": "failed", "reason": r} for f, r in failures.items()]
        shots = columns_of(rows)
        vortices = pa.concat_tables(
            [vortex_table(), *(r.vortices for r in results.values())], promote_options="default"
        )
        scans = [result.shot.get("variables", {}) for result in results.values()]
        variables = columns_of(scans + [{}] * len(failures), [*shots, *vortices.column_names])
        write_csv(pa.table(shots | variables), self._out / _SHOTS, overwrite=True)

        if len(variables) > _MOST_REPEATED:
            variables = {k: v for k, v in variables.items() if len(v[: len(scans)].unique()) > 1}
        owner = np.repeat(np.arange(len(scans)), [len(r.vortices) for r in results.values()])
        columns = {name: shots[name].take(owner) for name in ("result", "file")}
        columns |= dict(zip(vortices.column_names, vortices.columns, strict=True))
        columns["charge_relative"] = pa.repeat("within this shot", len(owner))
        columns |= {name: column.take(owner) for name, column in variables.items()}
        write_csv(pa.table(columns), self._out / _VORTICES, overwrite=True)

    def _results(self) -> dict[str, Entry]:
        results = {}
        for path in sorted(self._out.glob("*.npz"), key=natural_order):
            key = path, stamp_of(path)
            if key not in self._seen:
                try:
                    self._seen[key] = Entry.of(Reconstruction.peek(path))
                except InputError:  # somebody else's file
                    self._seen[key] = None
            if (result := self._seen[key]) is not None:
                results[printable(path.name)] = result
        return results


def _line(name: str, result: Entry) -> dict[str, Any]:
    # Names keep their extensions, or a spreadsheet would make 0012 a number and 1-4 a date.
    shot, unknown = result.shot, result.verdict == "undetermined"
    return {
        "result": name,
        "file": _file(shot.get("file", "")),
        **{key: getattr(result, key) for key in ("verdict", "method", "reason")},
        "vortices": None if unknown else len(result.vortices),
        "unit": shot.get("unit"),
        "masked_pixels": sum(shot.get("masked", {}).values()),
    }


def _file(path: str) -> str:
    return printable(Path(path).name)
