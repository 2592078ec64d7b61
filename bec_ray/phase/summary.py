"""The two tables of a folder of results: a line for each shot, and one for each vortex."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bec_ray.core.errors import InputError
from bec_ray.core.staging import refuse_existing, staged_together
from bec_ray.core.tables import columns_of, printable, write_csv
from bec_ray.core.vortices import vortex_table
from bec_ray.files.folders import natural_order
from bec_ray.files.record import Known, Record
from bec_ray.phase.result import ABSOLUTE_NOTE, CHARGE_NOTE, Reconstruction, Verdict

_SHOTS, _VORTICES, _RECORD = "shots.csv", "vortices.csv", ".batch.json"
_COLUMNS = (
    "result",
    "file",
    "verdict",
    "method",
    "reason",
    "vortices",
    "unit",
    "masked_pixels",
    "folder",
    "absolute",
    "fidelity",
)
SIMULATED = "simulated"  # the unit of a dataset's row, and the role of its file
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
    absolute: bool
    fidelity: float | None  # the method's own estimate

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> Self:
        names = "verdict", "method", "reason", "vortices", "shot"
        absolute, fidelity = bool(attributes["absolute"]), attributes["details"].get("fidelity")
        known = fidelity is not None and np.isfinite(fidelity)
        own = {name: attributes[name] for name in names}
        return cls(**own, absolute=absolute, fidelity=float(fidelity) if known else None)

    def describe(self) -> str:
        """The verdict, and what a person should know of how the file was read."""
        count = "" if self.verdict == "undetermined" else f", {len(self.vortices)} vortices"
        masked = ", ".join(f"{n:,} {cause}" for cause, n in self.shot["masked"].items())
        unit = "" if self.shot["unit"] == SIMULATED else f"Input: {self.shot['unit']}."
        parts = f"{self.verdict}{count}. {self.reason}", unit, masked and f"Masked: {masked}."
        return " ".join(filter(None, [*parts, *self.shot["notes"]]))


class Summary:
    """A batch's step over the ensemble: tables of every result in a folder, earlier ones too."""

    resumable = True

    def __init__(self, out: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
        """Refuses, before any work, to replace tables that no batch wrote."""
        self._out = out
        self.shots = pa.table({name: [] for name in _COLUMNS})  # as it was last stored
        self._entries: dict[str, Entry | None] = {}  # None for somebody else's file
        first = not (out / _RECORD).exists()
        self.record = Record(out / _RECORD, lambda name: Reconstruction.load(self._npz(name)).image)
        for table in (out / _SHOTS, out / _VORTICES):
            unseen = FileNotFoundError if first else OSError  # a spreadsheet may hold it
            with suppress(unseen), table.open("rb") as file:
                ours = file.read(16) == _FIRST_COLUMNS
                refuse_existing(table, overwrite or ours)
                if ours and first and table.name == _SHOTS:
                    self.record.adopt_failures(table)
        folder, given = out.resolve(), (p for p in inputs if p.suffix.lower() in (".npz", ".png"))
        self.record.reserved = {p.stem for p in map(Path.resolve, given) if p.parent == folder}
        self._load_others()

    def add(self, known: Known, value: Entry) -> None:
        self._entries[known.name] = value

    def store(self) -> None:
        self._load_others()
        names = sorted(self._entries, key=lambda n: natural_order(self._npz(n)))
        results = {name: entry for name in names if (entry := self._entries[name])}
        failures = self.record.failures()
        if not results and not failures and not (self._out / _RECORD).exists():
            return
        known = [self.record.shots[name] for name in results]
        rows = [_line(shot, results[shot.name]) for shot in known]
        rows += [_place(f.files[0]) | {"verdict": "failed", "reason": f.reason} for f in failures]
        shots = columns_of([dict.fromkeys(_COLUMNS), *rows])
        shots = {name: column[1:] for name, column in shots.items()}
        vortices = pa.concat_tables(
            [vortex_table(), *(r.vortices for r in results.values())], promote_options="default"
        )
        scans = [shot.variables for shot in known] + [failure.variables for failure in failures]
        variables = columns_of(scans, [*shots, *vortices.column_names])
        self.shots = pa.table(shots | variables)

        if len(variables) > _MOST_REPEATED:
            variables = {k: v for k, v in variables.items() if len(v[: len(known)].unique()) > 1}
        counts = np.array([len(result.vortices) for result in results.values()], int)
        owner = np.repeat(np.arange(len(known)), counts)
        columns = {name: shots[name].take(owner) for name in ("result", "file")}
        for name in vortices.column_names:  # an empty cell, where a spreadsheet would show "nan"
            columns[name] = pc.if_else(pc.is_nan(vortices[name]), None, vortices[name])
        relative = ["no" if r.absolute else "within this shot" for r in results.values()]
        columns["charge_relative"] = pa.array(relative, pa.string()).take(owner)
        columns |= {name: column.take(owner) for name, column in variables.items()}
        self.record.save()
        with staged_together(self._out) as drafts:
            write_csv(self.shots, drafts / _SHOTS)
            write_csv(pa.table(columns), drafts / _VORTICES)

    def _npz(self, name: str) -> Path:
        return self._out / f"{name}.npz"

    def _load_others(self) -> None:
        """Take in the results that this run was not told of, and drop any that were removed."""
        names = {path.name[:-4] for path in self._out.glob("*.npz")}
        for name in self._entries.keys() - names:
            del self._entries[name]
            self.record.forget(name)
        for name in sorted(names - self._entries.keys(), key=lambda name: (len(name), name)):
            try:
                self._entries[name] = entry = Entry.of(Reconstruction.peek(self._npz(name)))
                self.record.load(Known.from_header(name, entry.shot))
            except InputError:
                self._entries[name] = None


def result_files(path: Path) -> list[Path]:
    """Those of a folder, in the order of their names; or one file."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give the folder that reconstruct wrote.")
    if not path.is_dir():
        return [path]
    # A Mac leaves a "._" twin of each file on a foreign disk.
    files = (file for file in path.glob("*.npz") if not file.name.startswith("._"))
    return sorted(files, key=natural_order)


def stored_record(folder: Path) -> Record:
    """What the batches into a folder know beyond its results: failures, and later scan values."""
    record = Record(folder / _RECORD)
    if not (folder / _RECORD).exists() and (folder / _SHOTS).exists():
        record.adopt_failures(folder / _SHOTS)
    return record


def charge_note(shots: pa.Table) -> str:
    """What the signs mean in those lines of shots.csv that have vortices; or empty, for none."""
    lines = shots.select(["vortices", "absolute"]).to_pylist()
    absolute = [line["absolute"] for line in lines if line["vortices"]]
    if not any(absolute):
        return CHARGE_NOTE * bool(absolute)
    if all(absolute):
        return ABSOLUTE_NOTE
    return (
        f"Charges are absolute in {sum(absolute)} of the {len(absolute)} shots with vortices: see "
        f"{_SHOTS}. In each of the others, all may be reversed together."
    )


def _line(known: Known, result: Entry) -> dict[str, Any]:
    # Names keep their extensions, or a spreadsheet would make 0012 a number and 1-4 a date.
    return _place(known.file) | {
        "result": printable(f"{known.name}.npz"),
        **{
            key: getattr(result, key)
            for key in ("verdict", "method", "reason", "absolute", "fidelity")
        },
        "vortices": None if result.verdict == "undetermined" else len(result.vortices),
        "unit": result.shot.get("unit"),
        "masked_pixels": sum(result.shot.get("masked", {}).values()),
    }


def _place(path: str) -> dict[str, Any]:
    folder, name = os.path.split(printable(path))
    return {"file": name, "folder": folder}
