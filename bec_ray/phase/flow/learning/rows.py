"""Examples whose arrays differ in shape, as rows of a table."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from bec_ray.training.task import Arrays


def to_table(examples: Iterable[Arrays]) -> pa.Table:
    """Each array becomes its bytes, beside its type and shape."""
    return pa.Table.from_batches(
        pa.RecordBatch.from_pylist([{name: _stored(value) for name, value in example.items()}])
        for example in examples
    )


def from_table(table: pa.Table) -> Arrays:
    """One array of objects, under "examples", with the arrays of each row by name."""
    examples = [
        {
            name: np.frombuffer(cell["bytes"], cell["type"]).reshape(cell["shape"])
            for name, cell in row.items()
        }
        for batch in table.to_batches()
        for row in batch.to_pylist()
    ]
    return {"examples": np.array(examples, object)}


def _stored(array: np.ndarray) -> dict[str, object]:
    return {"bytes": array.tobytes(), "type": array.dtype.name, "shape": list(array.shape)}
