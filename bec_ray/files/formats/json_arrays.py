"""JSON: an array, or an object of named arrays, with null for a missing value."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.files.formats.contents import Contents, check_size


@contextmanager
def read_json(stream: BinaryIO, limit: int, **_: Any) -> Iterator[Contents]:
    text, contents = stream.read(), Contents()
    check_size(max(map(text.count, (b",", b"[", b"{"))), limit)
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}.") from None
    for name, value in values.items() if isinstance(values, dict) else [("", values)]:
        what = repr(name[:40]) if name else "it"
        if not isinstance(value, list):
            raise InputError(f"{what} is not an array. Keywords go in the query, or in flags.")
        try:
            contents.add(name, np.array(value, float))
        except (ValueError, TypeError, OverflowError):
            raise InputError(f"{what} must hold numbers, in rows of one length.") from None
    yield contents
