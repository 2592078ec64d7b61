"""The file of a result: named arrays, and a header of JSON text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bec_ray.core.formats import make_header
from bec_ray.core.staging import Target, staged_file


def save_result(
    path: Target,
    kind: str,
    arrays: Mapping[str, Any],
    details: Mapping[str, Any],
    overwrite: bool,
) -> None:
    """Write an .npz file that `numpy.load` reads without unpickling."""
    with staged_file(path, overwrite=overwrite) as file:
        np.savez(file, header=make_header(kind, **details), **arrays)
