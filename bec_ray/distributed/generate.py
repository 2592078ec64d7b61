"""Datasets whose parts are written by Ray actors, and which resume where they stopped."""

import secrets
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import pyarrow as pa

from bec_ray.core.datasets import check_destination, has_part, new_dataset, write_part
from bec_ray.core.errors import BecRayError, InputError
from bec_ray.core.progress import Progress
from bec_ray.core.staging import STAGE_PREFIX, needing_space
from bec_ray.distributed.fan_out import Task, fan_out, uses_ray
from bec_ray.distributed.start import ray_session
from bec_ray.files.pool import in_processes

if TYPE_CHECKING:  # every actor imports this module, and needs only one of the two
    from bec_ray.pgpe import SimulationConfig
    from bec_ray.sine_gordon.scan import Scan

_BRIEF_VALUES = 2 * 10**8  # thermal phases that one core draws while Ray would start
# Ray retries for ever a task that exhausts the memory. Its own limit is of no use here, since the
# seconds before it notices a lost node use that up.
_TRIES = 4


class Running(TypedDict, total=False):
    """The keywords of `generate_dataset` on which no row depends."""

    ray: bool | None
    actors: int | None
    address: str | None
    overwrite: bool
    progress: Progress | None


def simulate(config: SimulationConfig, out: str | Path, **running: Unpack[Running]) -> None:
    """Store thermal trajectories of the projected GPE as the dataset `out`."""
    from bec_ray.pgpe import simulate_task, snapshots

    generate_dataset(
        partial(simulate_task, config), config.tasks, out, kind=snapshots.KIND,
        config=config.to_dict(), rows=config.rows, gpu=config.device == "cuda", **running,
    )  # fmt: skip


def sample_dataset(scan: Scan, out: str | Path, **running: Unpack[Running]) -> None:
    """Store a scan's sine-Gordon shots as the dataset `out`. A few are drawn without Ray."""
    from bec_ray.sine_gordon.dataset import KIND

    brief = scan.hold_ms is None and scan.rows * scan.pixels < _BRIEF_VALUES
    generate_dataset(
        scan.table, scan.tasks, out, kind=KIND, config=scan.stored_config(), rows=scan.rows,
        brief=brief, **running,
    )  # fmt: skip


def generate_dataset(
    task: Task,
    tasks: int,
    out: str | Path,
    *,
    kind: str,
    config: dict[str, Any],
    rows: int,
    ray: bool | None = True,
    actors: int | None = None,
    gpu: bool = False,
    brief: bool = False,
    address: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Run the tasks on Ray and store their `rows` rows as the dataset `out`.

    A call that repeats an interrupted one runs only the unfinished tasks, so `config` must hold
    everything that the rows depend on. On several nodes, `out` must be on storage that they share.
    Work that is `brief`, beside Ray's start, runs in this process unless Ray is asked for.
    With `ray=None`, any other work without a GPU then runs in a pool of processes. That starts
    sooner, but a script must call it under `if __name__ == "__main__"`.
    """
    check_destination(out, overwrite)
    here = not (gpu or uses_ray(None if brief else ray, actors, address))
    with (
        nullcontext() if here else ray_session(address, cpus=actors),
        new_dataset(out, kind, config, rows, overwrite=overwrite) as folder,
    ):
        missing = [number for number in range(tasks) if not has_part(folder, number)]
        if not missing:
            return
        stored = _Stored(task, folder)
        written = (
            in_processes(stored, missing, 1 if brief else actors, long=True)
            if here
            else fan_out(stored, missing, actors=actors, gpu=gpu, ordered=False).iter_rows()
        )
        for done, _ in enumerate(written, start=tasks - len(missing) + 1):
            if progress:
                progress(done, tasks)


class _Stored:
    """A task that writes its own table, so that no rows pass through the driver."""

    def __init__(self, task: Task, folder: Path) -> None:
        self.task, self.folder = task, folder
        self.tries = folder / f"{STAGE_PREFIX}tries-{secrets.token_hex(4)}"  # of this run alone

    def __call__(self, number: int) -> pa.Table:
        if not self.folder.is_dir():
            raise InputError(
                f"A node cannot see {self.folder}. Put the output on storage that all nodes share."
            )
        self._count_try(number)
        table = self.task(number)
        write_part(self.folder, number, table)
        return pa.table({"rows": [table.num_rows]})

    def _count_try(self, number: int) -> None:
        with needing_space(self.folder):
            self.tries.mkdir(exist_ok=True)
            for attempt in range(_TRIES):
                if not (mark := self.tries / f"{number}-{attempt}").exists():
                    mark.touch()
                    return
        raise BecRayError(
            f"A task's process died {_TRIES} times, as it does without enough memory. Finished "
            "tasks are kept. Run it again, with fewer --actors or more memory."
        )
