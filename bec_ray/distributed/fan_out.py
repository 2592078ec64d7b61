"""Numbered tasks, spread over a pool of Ray actors."""

import math
import pickle
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from bec_ray.core.errors import InputError, check_integer
from bec_ray.core.machine import reuse_memory
from bec_ray.distributed.start import ray_requested, ray_session
from bec_ray.files.pool import Work, in_processes

if TYPE_CHECKING:
    import ray.data

# A task's table must depend on its number alone: Ray retries tasks, on any actor.
Task = Callable[[int], pa.Table]


class _Worker:
    def __init__(self, task: Task) -> None:
        self.task = task
        reuse_memory()

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        for number in batch["item"].to_pylist():
            yield self.task(number)


def fan_out(
    task: Task,
    tasks: int | Sequence[int],
    *,
    actors: int | None = None,
    gpu: bool = False,
    ordered: bool = True,
    cpus: int = 1,
) -> ray.data.Dataset:
    """A lazy Ray Dataset of the rows of task(0), …, task(tasks − 1). Needs a `ray_session`.

    `tasks` may also list the numbers. Each actor takes `cpus` CPUs, and one GPU if `gpu`. By
    default there are as many as fit.
    """
    import ray.data

    numbers = list(range(tasks) if isinstance(tasks, int) else tasks)
    size = min(count_actors(actors, "GPU" if gpu else "CPU"), len(numbers))
    # Listing the numbers takes no CPU, which leaves every one of them to the actors.
    blocks = ray.data.from_items(numbers, override_num_blocks=len(numbers))
    blocks.context.execution_options.preserve_order = ordered
    return blocks.map_batches(
        _Worker,
        fn_constructor_args=(task,),
        batch_size=None,
        batch_format="pyarrow",
        # A task that queued behind a long one would wait while other actors stood idle.
        compute=ray.data.ActorPoolStrategy(size=size, max_tasks_in_flight_per_actor=1),
        num_cpus=cpus,
        num_gpus=int(gpu),
    )


def count_actors(actors: int | None, resource: str = "CPU") -> int:
    """As many actors as asked for, or as fit. Refuses a number that could never be scheduled."""
    import ray

    available = int(ray.cluster_resources().get(resource, 0))
    actors = check_integer("actors", actors, at_least=1) if actors is not None else available
    if not 0 < actors <= available:
        raise InputError(
            f"{max(actors, 1)} actors need a {resource} each, and Ray has {available}. "
            "Ask for fewer actors, or join a larger cluster with --address."
        )
    return actors


def uses_ray(ray: bool | None, actors: int | None, address: str | None) -> bool:
    """For work that a pool of processes could do: as `ray` says, or else if Ray is asked for."""
    check_integer("actors", 1 if actors is None else actors, at_least=1)
    if address and ray is False:
        raise InputError("--address needs Ray. Remove it, or --no-ray.")
    return ray_requested(actors, address) if ray is None else ray


def map_tasks(
    work: Work,
    tasks: Sequence[Any],
    *,
    ray: bool | None = None,
    actors: int | None = None,
    address: str | None = None,
) -> Generator[Any]:
    """Yield what `work` gives for each of a batch's tasks, in order.

    Ray is used only when asked for: on one machine a pool does the same, and starts sooner. On a
    cluster of several nodes, the shots and the output must be on storage that they share.
    """
    if not uses_ray(ray, actors, address):
        yield from in_processes(work, tasks, actors)
        return
    with ray_session(address, cpus=actors):
        actors = count_actors(actors)
        # Every task costs the one driver some time, so more actors need longer tasks.
        # Each actor still gets several, so that all end together.
        size = min(max(8, actors), math.ceil(len(tasks) / (4 * actors)))
        groups = [tasks[first : first + size] for first in range(0, len(tasks), size)]
        task = partial(_run_group, work, groups)
        for row in fan_out(task, len(groups), actors=actors).iter_rows():
            yield from pickle.loads(row["outcomes"])


def _run_group(work: Work, groups: list[Sequence[Any]], number: int) -> pa.Table:
    # Scan variables differ from shot to shot, so outcomes fit no one schema.
    return pa.table({"outcomes": [pickle.dumps(list(map(work, groups[number])))]})
