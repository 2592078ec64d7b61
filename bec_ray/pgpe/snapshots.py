"""Simulated states as rows of a table: amplitudes, with the parameters that made them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from bec_ray.core.datasets import (
    dataset_files,
    from_list_column,
    read_dataset,
    read_manifest,
    read_rows,
    to_list_column,
)
from bec_ray.core.errors import InputError
from bec_ray.pgpe.basis import mode_mask

KIND = "pgpe"


@dataclass(frozen=True)
class Snapshot:
    """One row of a dataset."""

    row: int
    trajectory: int
    seed: int
    periods: float  # the time since the start, in trap periods
    energy: float  # per atom at the start, in ħω
    c_nl: float
    atoms: float
    e_cut: int
    modes: np.ndarray  # (e_cut − 1, e_cut − 1)


_SCALARS = [field.name for field in fields(Snapshot) if field.name != "modes"]


def to_table(snapshots: list[Snapshot]) -> pa.Table:
    """Rows for snapshots of one cutoff. `real` and `imag` list the kept modes, n_y fastest."""
    kept = np.stack([snapshot.modes[mode_mask(snapshot.e_cut)] for snapshot in snapshots])
    columns = {name: [getattr(snapshot, name) for snapshot in snapshots] for name in _SCALARS}
    return pa.table(
        columns | {"real": to_list_column(kept.real), "imag": to_list_column(kept.imag)}
    )


def from_table(table: pa.Table) -> Iterator[Snapshot]:
    """The snapshots in a table's rows, which may differ in cutoff."""
    for i, scalars in enumerate(table.select(_SCALARS).to_pylist()):
        real, imag = (from_list_column(table[part].slice(i, 1))[0] for part in ("real", "imag"))
        mask = mode_mask(scalars["e_cut"])
        modes = np.zeros(mask.shape, np.result_type(real, np.complex64))
        modes[mask] = real + 1j * imag
        yield Snapshot(**scalars, modes=modes)


def read_snapshots(path: str | Path) -> list[Snapshot]:
    """Every snapshot of a dataset that `bec-ray simulate` wrote, in order."""
    return list(from_table(read_dataset(path, KIND)))


def read_ensemble(path: str | Path, energy: float, limit: int | None = None) -> np.ndarray:
    """The amplitudes of a dataset's first `limit` rows at one energy, shape (rows, M, M)."""
    read_manifest(path, KIND)
    tables = (read_rows([f], filters=[("energy", "=", energy)]) for f in dataset_files(path))
    rows = [s.modes for s in islice((s for t in tables for s in from_table(t)), limit)]
    if not rows:
        raise InputError(f"{path} has no rows at energy {energy:g}. Choose one that it holds.")
    return np.stack(rows)
