"""JSON: an array, or an object of named arrays, with null for a missing value."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.files.formats.contents import Contents, Limits

_NOT_MARKS = bytes(set(range(256)) - set(b",[]{"))


@contextmanager
def read_json(stream: BinaryIO, *, limits: Limits, **_: Any) -> Iterator[Contents]:
    _check_size(stream, limits)
    text, contents = stream.read(), Contents()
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
        except ValueError, TypeError, OverflowError:
            raise InputError(f"{what} must hold numbers, in rows of one length.") from None
    yield contents


def _check_size(stream: BinaryIO, limits: Limits) -> None:
    """By its punctuation, in which ]] ends each 2D array."""
    counts, last = dict.fromkeys((b",", b"[", b"{", b"]]"), 0), b""
    for block in iter(lambda: stream.read(2**22), b""):
        marks = block.translate(None, _NOT_MARKS)
        for mark in counts:
            counts[mark] += (last[: len(mark) - 1] + marks).count(mark)
        last = marks[-1:] or last
    stream.seek(0)
    limits.check_count(max(counts.values()))
    planes, rows = max(counts[b"]]"], 1), max(counts[b"["], 2)
    height = max(rows // planes - 1, 1)
    limits.check((height, (counts[b","] + 1) // planes // height))
