"""The training loop on Ray Train: one TorchTrainer, with a Ray Data shard for each worker.

A shard is either stored rows, or a stream that a pool of actors simulates while the worker trains.
"""

import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

from bec_ray.core.errors import InputError, check_integer
from bec_ray.core.machine import cpu_count, environment
from bec_ray.core.progress import Progress
from bec_ray.distributed.fan_out import fan_out
from bec_ray.distributed.patches import trainer_class
from bec_ray.distributed.start import ray_session
from bec_ray.distributed.tracking import open_wandb, wandb_mode
from bec_ray.training.loop import Shard, fit, shard_rows
from bec_ray.training.run import CHECKPOINT_FILE, finished, open_run, publish
from bec_ray.training.step import Learner
from bec_ray.training.stream import Make, Stream
from bec_ray.training.task import Task

# Each report names the resources that the workers hold, for a sweep that stops the run to free.
PLACEMENT_KEY = "placement_group"
_AHEAD = 2**25  # bytes that a worker's actors may store ahead of it


@dataclass(frozen=True)
class _Plan:
    """What every worker is told."""

    task: Task
    folder: Path
    steps: int
    totals: dict[str, int]  # the rows of "train" and of "validation", over all workers
    stream: Stream | None  # in place of the rows of "train"
    actors: int | None
    stop_at: int | None
    wandb: str
    steps_taken: Any  # a Ray queue that moves the driver's progress bar, or None


def train_on_ray(
    task: Task,
    rows: pa.Table | Stream,
    validation: pa.Table | None,
    folder: str | Path,
    *,
    workers: int | None = 1,
    actors: int | None = None,
    cpus_per_worker: int | None = None,
    gpu: bool = False,
    address: str | None = None,
    wandb: str | None = None,
    stop_at: int | None = None,
    max_failures: int = 2,
    callbacks: Sequence[Any] = (),
    progress: Progress | None = None,
) -> Path | None:
    """Train on `workers` workers, each with a GPU if `gpu`, or resume the run in `folder`.

    The result does not depend on the number of workers, which may change between resumes. On
    several nodes, `folder` must be on storage that they share. A lost worker restarts from the
    last checkpoint, up to `max_failures` times. `callbacks` go to Ray Train, as Tune needs.

    With `workers=None` there is one for each core or GPU. A stream is simulated by `actors` actors,
    by default on the cores that the workers leave. If a node dies, fewer workers go on with it.

    Returns the path of the weights, or None if the run paused at step `stop_at` before its end.
    """
    folder = Path(folder).absolute()
    wandb = wandb_mode(wandb)
    stream = rows if isinstance(rows, Stream) else None
    tables: dict[str, pa.Table] = {} if stream else {"train": rows}
    tables |= {"validation": validation} if validation else {}
    limit = min([task.training.batch_size, *map(len, tables.values())])
    if workers is not None and check_integer("workers", workers, at_least=1) > limit > 0:
        raise InputError(
            f"{workers} workers need a row each of every batch and of the validation data, which "
            f"allows {limit}. Ask for fewer workers, or raise batch_size."
        )
    steps = open_run(task, rows, folder, stop_at)
    if finished(folder):
        return finished(folder)
    with ray_session(address, cpus=max(cpu_count(), (workers or 1) * (cpus_per_worker or 1))):
        import ray.data
        import ray.train

        if workers is None:
            fit_in = ray.cluster_resources().get("GPU" if gpu else "CPU", 0)
            workers = max(1, min(int(fit_in if gpu else fit_in / (cpus_per_worker or 1)), limit))
        scaling = scaling_config(workers, cpus_per_worker, gpu)
        if stream and workers > 1 and len(_nodes()) > 1:
            scaling = replace(scaling, num_workers=(1, workers))
        # Ray's own split hands rows to whichever worker asks first, which no rerun can repeat.
        shards = {
            f"{name}-{rank}": ray.data.from_blocks(  # from_arrow would need a free CPU
                [table.take(shard_rows(len(table), task.training.batch_size, rank, workers))]
            )
            for name, table in tables.items()
            for rank in range(0 if stream else workers)
        }
        # A stream's workers may change in number, so each takes its share of all the held-out rows.
        shards |= {name: ray.data.from_blocks([table]) for name, table in tables.items() if stream}
        totals = {name: len(table) for name, table in tables.items()}
        with _relay(progress, steps) as queue, _train_settings():
            plan = _Plan(task, folder, steps, totals, stream, actors, stop_at, wandb, queue)
            trainer = trainer_class()(
                partial(_work, plan),
                scaling_config=scaling,
                datasets=shards,
                dataset_config=ray.train.DataConfig(datasets_to_split=[]),
                run_config=ray.train.RunConfig(
                    name="ray",
                    storage_path=str(folder),
                    failure_config=ray.train.FailureConfig(max_failures=max_failures),
                    checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
                    callbacks=list(callbacks),
                    logging_config=ray.train.LoggingConfig(log_level="CRITICAL"),
                ),
            )
            trainer.fit()
    return finished(folder)


def scaling_config(workers: int, cpus_per_worker: int | None, gpu: bool) -> Any:
    """What to ask Ray for, unless it could never be granted. Needs a `ray_session`.

    By default CPU workers share out the smallest node's cores, and a GPU worker takes one core.
    """
    import ray.train

    nodes = _nodes()
    if cpus_per_worker is None:
        smallest = min((int(node["CPU"]) for node in nodes), default=1)
        per_node = -(-workers // max(len(nodes), 1))
        cpus_per_worker = 1 if gpu else max(1, smallest // per_node)
    wanted = {"CPU": check_integer("cpus_per_worker", cpus_per_worker, at_least=1)}
    wanted |= {"GPU": 1} if gpu else {}
    room = sum(int(min(node.get(r, 0) // n for r, n in wanted.items())) for node in nodes)
    if room < workers:
        each = " and ".join(f"{count} {resource}" for resource, count in wanted.items())
        raise InputError(
            f"Ray has room for {room} workers with {each} each, not {workers}. Ask for "
            f"{'no GPU' if gpu and not room else 'less'}, or join a larger cluster with --address."
        )
    return ray.train.ScalingConfig(num_workers=workers, use_gpu=gpu, resources_per_worker=wanted)


def _nodes() -> list[dict[str, float]]:
    import ray

    return [n["Resources"] for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")]


def _work(plan: _Plan) -> None:
    import ray.train.torch

    context = ray.train.get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    torch.set_num_threads(int(ray.get_runtime_context().get_assigned_resources()["CPU"]))
    learner = Learner(plan.task, plan.steps, ray.train.torch.get_device(), rank, workers)
    latest = plan.folder / CHECKPOINT_FILE  # unlike Ray's copy, it follows steps taken without Ray
    if latest.exists():
        learner.load(latest)
    shards = {name: _shard(plan, name, rank, workers) for name in plan.totals}
    fetch = partial(_simulated, plan, workers)
    rows = plan.stream.batches(learner, fetch) if plan.stream else shards["train"]
    progress = _throttled(plan.steps_taken) if plan.steps_taken is not None and rank == 0 else None
    records = fit(learner, rows, shards.get("validation"), stop_at=plan.stop_at, progress=progress)
    if rank > 0:
        for record in records:
            ray.train.report(record)  # a barrier, which every worker must reach
        return
    held = {PLACEMENT_KEY: ray.util.get_current_placement_group().id.hex()}
    settings = plan.task.describe() | {"training": plan.task.training.to_dict()}
    with open_wandb(plan.wandb, plan.folder, plan.folder.name, plan.task.kind, settings) as log:
        for record in records:
            learner.save(latest)
            with tempfile.TemporaryDirectory() as saved:
                shutil.copy(latest, saved)
                ray.train.report(record | held, ray.train.Checkpoint.from_directory(saved))
            log.log(record, step=learner.step)
            publish(learner, plan.folder)
    publish(learner, plan.folder)  # for a run that was killed just after its last checkpoint


def _simulated(plan: _Plan, workers: int, make: Make, numbers: Sequence[int]) -> Iterator[pa.Table]:
    """A worker's parts of the stream, from its own pool of actors.

    The pool starts where the worker does, so a restart simulates nothing that was trained on.
    Actors reserve only cores that are free, or they could wait for ever on a sweep's workers.
    """
    import ray

    assert plan.stream
    spare = 0 if plan.actors else int(ray.available_resources().get("CPU", 0) / workers)
    actors = max(1, spare, (plan.actors or 0) // workers)
    parts = fan_out(make, numbers, actors=actors, cpus=min(spare, 1))
    options = parts.context.execution_options
    options.resource_limits = options.resource_limits.copy(object_store_memory=actors * _AHEAD)
    lanes = -(-plan.task.training.batch_size // workers)
    yield from parts.iter_batches(
        batch_size=plan.stream.depth, batch_format="pyarrow", prefetch_batches=lanes
    )


def _shard(plan: _Plan, name: str, rank: int, workers: int) -> Shard:
    total, size = plan.totals[name], plan.task.training.batch_size
    if plan.stream:
        return Shard(_read(name).take(shard_rows(total, size, rank, workers)), total)
    return Shard(_read(f"{name}-{rank}"), total)


def _read(name: str) -> pa.Table:
    import ray.train

    batches = ray.train.get_dataset_shard(name).iter_batches(
        batch_size=None, batch_format="pyarrow"
    )
    return pa.concat_tables(batches)


def _throttled(queue: Any) -> Progress:
    last = 0.0

    def send(step: int, steps: int) -> None:
        nonlocal last
        if time.monotonic() - last > 0.5 or step == steps:
            last = time.monotonic()
            queue.put(step)

    return send


@contextmanager
def _relay(progress: Progress | None, steps: int) -> Iterator[Any]:
    """Yield a queue whose entries reach `progress` while this thread waits for the trainer."""
    if progress is None:
        yield None
        return
    import ray
    from ray.util.queue import Queue

    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}  # another node may die
    queue = Queue(actor_options={"num_cpus": 0, "label_selector": here})

    def forward() -> None:
        for step in iter(queue.get, None):
            progress(step, steps)

    thread = threading.Thread(target=forward, daemon=True)
    thread.start()
    try:
        yield queue
    finally:
        queue.put(None)
        thread.join()


@contextmanager
def _train_settings() -> Iterator[None]:
    """Adjust Ray Train's process-wide settings for one fit, and undo its own."""
    # A report waits until the controller has fetched the last one, by default every 2 s.
    polling = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25"}
    polling["RAY_TRAIN_ENABLE_PREEMPTION_WATCHER"] = "0"  # a process that only logs
    with environment(polling | dict(os.environ)), ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        yield
