"""The file of a result: named arrays, and a header of JSON text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bec_ray.core.formats import make_header
from bec_ray.core.staging import staged


def save_result(
    path: str | Path,
    kind: str,
    arrays: Mapping[str, Any],
    details: Mapping[str, Any],
    overwrite: bool,
) -> None:
    """Write an .npz file that `numpy.load` reads without unpickling."""
    with staged(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        np.savez(file, header=make_header(kind, **details), **arrays)
