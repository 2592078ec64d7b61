"""The stored form of phases, simulated or measured: a dataset of the kind "phases".

Every such dataset has the columns `row`, `setting`, `phase`, `jump` and `faint_rows`, and a config
that says how the phases were imaged. Its source adds columns of its own.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bec_ray.core.datasets import from_list_column, read_dataset, read_manifest, to_list_column
from bec_ray.sine_gordon.phases import has_jump

KIND = "phases"


@dataclass(frozen=True)
class PhaseSet:
    phase: np.ndarray  # (shots, pixels), float32 unwrapped radians; NaN where a row was faint
    setting: np.ndarray  # (shots,); shots with one number were taken at one setting
    pixel_um: float
    psf_um: float | None  # None for an ideal field, or where the blur was not given
    simulated: bool
    table: pa.Table  # every column
    config: dict[str, Any]


def read_phases(path: str | Path) -> PhaseSet:
    """Load a dataset that `bec-ray sample` or `bec-ray fringes` wrote."""
    config = read_manifest(path, KIND)["config"]
    table = read_dataset(path, KIND)
    return PhaseSet(
        phase=from_list_column(table["phase"]),
        setting=table["setting"].to_numpy(),
        pixel_um=config["pixel_um"],
        psf_um=config["psf_um"],
        simulated=config["source"] == "sample",
        table=table,
        config=config,
    )


def phase_table(
    phase: np.ndarray, setting: np.ndarray | int, first_row: int = 0, **extra: Any
) -> pa.Table:
    """The rows of a dataset: the columns that all have, then `extra`."""
    shared = {
        "row": first_row + np.arange(len(phase), dtype=np.int64),
        "setting": np.full(len(phase), setting, np.int32),
        "phase": float_lists(phase),
        "jump": has_jump(phase),
        "faint_rows": np.isnan(phase).sum(axis=1, dtype=np.int32),
    }
    return pa.table(shared | extra)


def float_lists(values: np.ndarray) -> pa.Array:
    return to_list_column(values.astype(np.float32))
