"""Sine-Gordon shots, drawn into a dataset: by Ray actors, unless they are few."""

from pathlib import Path

from bec_ray.core.progress import Progress
from bec_ray.distributed.fan_out import generate_dataset
from bec_ray.sine_gordon.dataset import KIND
from bec_ray.sine_gordon.scan import Scan

_BRIEF_VALUES = 2 * 10**8  # thermal phases that one core draws while Ray would start


def sample_dataset(
    scan: Scan,
    out: str | Path,
    *,
    actors: int | None = None,
    address: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Store the scan's shots as `out`. The rows do not depend on the number of actors."""
    config = scan.stored_config()
    brief = scan.hold_ms is None and scan.rows * scan.pixels < _BRIEF_VALUES
    generate_dataset(
        scan.table, scan.tasks, out, kind=KIND, config=config, rows=scan.rows, brief=brief,
        actors=actors, address=address, overwrite=overwrite, progress=progress,
    )  # fmt: skip
