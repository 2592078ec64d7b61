"""Numbered tasks, spread over a pool of Ray actors."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from bec_ray.core.datasets import check_destination, new_dataset
from bec_ray.core.errors import InputError, check_integer
from bec_ray.distributed.start import ray_session

if TYPE_CHECKING:
    import ray.data

# A task's table must depend on its number alone: Ray retries tasks, on any actor.
Task = Callable[[int], pa.Table]
Progress = Callable[[int, int], None]


class _Worker:
    def __init__(self, task: Task) -> None:
        self.task = task

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        for number in batch["id"].to_pylist():
            yield self.task(number)


def fan_out(
    task: Task, tasks: int, *, actors: int | None = None, gpu: bool = False
) -> "ray.data.Dataset":
    """A lazy Ray Dataset of the rows of task(0), …, task(tasks − 1). Needs a `ray_session`.

    Each actor takes one CPU, and one GPU if `gpu`. By default there are as many as fit.
    """
    import ray.data

    resource = "GPU" if gpu else "CPU"
    available = int(ray.cluster_resources().get(resource, 0))
    actors = check_integer("actors", actors, at_least=1) if actors is not None else available
    if not 0 < actors <= available:
        raise InputError(
            f"{max(actors, 1)} actors need a {resource} each, and Ray has {available}. "
            "Ask for fewer actors, or join a larger cluster with --address."
        )
    ray.data.DataContext.get_current().execution_options.preserve_order = True
    # Counting to `tasks` takes no CPU, which leaves every one of them to the actors.
    numbers = ray.data.from_arrow([pa.table({"id": [number]}) for number in range(tasks)])
    return numbers.map_batches(
        _Worker,
        fn_constructor_args=(task,),
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=min(actors, tasks)),
        num_cpus=1,
        num_gpus=int(gpu),
    )


def generate_dataset(
    task: Task,
    tasks: int,
    out: str | Path,
    *,
    kind: str,
    config: dict[str, Any],
    rows: int,
    actors: int | None = None,
    gpu: bool = False,
    address: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Run the tasks on Ray and store their `rows` rows as the dataset `out`.

    On a cluster of several nodes, `out` must be on storage that they share.
    """
    check_destination(out, overwrite)
    with (
        ray_session(address, cpus=actors),
        new_dataset(out, kind, config, rows, overwrite=overwrite) as folder,
    ):
        written = fan_out(_Stored(task, folder), tasks, actors=actors, gpu=gpu)
        for done, _ in enumerate(written.iter_rows(), start=1):
            if progress:
                progress(done, tasks)


class _Stored:
    """A task that writes its own table, so that no rows pass through the driver."""

    def __init__(self, task: Task, folder: Path) -> None:
        self.task, self.folder = task, folder

    def __call__(self, number: int) -> pa.Table:
        import pyarrow.parquet as pq

        table = self.task(number)
        # The name is the task's, so a retry replaces its file and never doubles rows.
        pq.write_table(table, self.folder / f"part-{number:06}.parquet", use_dictionary=False)
        return pa.table({"rows": [table.num_rows]})
