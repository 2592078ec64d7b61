"""A batch of reconstructions, in this process if it is small and on Ray if it is large."""

from collections.abc import Generator
from typing import Any

from bec_ray.core.machine import cpu_count
from bec_ray.distributed.fan_out import fan_out
from bec_ray.distributed.start import ray_session
from bec_ray.phase.batch import Batch

# Starting Ray and its actors takes about as long as this many shots do.
RAY_THRESHOLD = 40


def run_batch(
    batch: Batch, *, actors: int | None = None, address: str | None = None
) -> Generator[dict[str, Any], None, None]:
    """Yield the row of `Batch.run` for each shot, in order, and then write the tables.

    On a cluster of several nodes, the shots and the output must be on storage that they share.
    """
    count = len(batch.shots)
    batch.prepare()
    if address or actors is not None or (count > RAY_THRESHOLD and cpu_count() > 1):
        with ray_session(address, cpus=actors):
            yield from fan_out(batch.run, count, actors=actors).iter_rows()
    else:
        for index in range(count):
            yield from batch.run(index).to_pylist()
    batch.write_tables()
