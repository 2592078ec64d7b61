"""Rows that are simulated as training needs them, and used once.

As in `training.loop`, a batch takes one row from each of its lanes, and a worker has whole lanes.
Part number `turn × batch_size + lane` holds that lane's rows for `depth` steps. So a batch depends
on its step alone, and a worker holds one turn of its own lanes, however long the run is.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import pyarrow as pa

from bec_ray.training.step import Learner
from bec_ray.training.task import Arrays

type Make = Callable[[int], pa.Table]


@dataclass(frozen=True)
class Stream:
    """`make` gives the `depth` rows of a part, from its number alone. A run takes `rows` in all.

    The task's `describe` must hold everything that they depend on.
    """

    make: Make
    depth: int
    rows: int

    def __len__(self) -> int:
        return self.rows

    def batches(
        self, learner: Learner, fetch: Callable[[Make, Sequence[int]], Iterable[pa.Table]] = map
    ) -> Iterator[Arrays]:
        """This worker's part of each batch, from its step on. `fetch` makes parts, in order."""
        size = learner.task.training.batch_size
        lanes = range(learner.rank, size, learner.workers)
        first, skip = divmod(learner.step, self.depth)
        turns = range(first, -(-learner.steps // self.depth))
        parts = fetch(self.make, [turn * size + lane for turn in turns for lane in lanes])
        for tables in batched(parts, len(lanes), strict=True):
            arrays = learner.task.unpack(pa.concat_tables(tables))
            for row in range(skip, self.depth):
                yield {name: array[row :: self.depth] for name, array in arrays.items()}
            skip = 0
