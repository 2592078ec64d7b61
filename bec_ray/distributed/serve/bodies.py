"""A request's body as a stream for the file readers. JSON becomes a NumPy file on the way."""

import io
import json
import re
import zipfile
from typing import Any

import numpy as np

from bec_ray.core.errors import InputError
from bec_ray.core.tables import printable
from bec_ray.imaging.files.contents import check_size

# A camera's text file may begin with a [Section], which is not JSON.
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*([-\d\[\]]|null|NaN))')


def open_body(body: bytes, limit: int) -> io.BytesIO:
    """JSON is an array, or an object of named arrays, with null for a missing value."""
    if not _JSON.match(body):
        return io.BytesIO(body)
    try:
        check_size(max(body.count(b","), body.count(b"["), body.count(b"{")), limit)
        values = json.loads(body)
    except InputError as error:
        raise type(error)(f"the JSON: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None
    stream = io.BytesIO()
    if isinstance(values, dict):
        with zipfile.ZipFile(stream, "w") as archive:
            for name, value in values.items():
                with archive.open(f"{printable(name[:200])}.npy", "w") as member:
                    np.save(member, _array(value, f"{name[:40]!r} in the JSON"))
    else:
        np.save(stream, _array(values, "The JSON"))
    stream.seek(0)
    return stream


def _array(value: Any, name: str) -> np.ndarray:
    if not isinstance(value, list):
        raise InputError(f"{name} is not an array. Keywords go in the query, as in ?pixel_um=2.")
    try:
        return np.array(value, float)
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"{name} must hold numbers, in rows of one length.") from None
