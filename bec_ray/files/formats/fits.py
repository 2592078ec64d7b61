"""FITS images and cubes, with the header's cards as variables."""

import gzip
import io
import re
import warnings
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from astropy.io import fits

from bec_ray.core.errors import InputError
from bec_ray.files.formats.contents import Contents, Reading, Stored

_STRUCTURE = re.compile(
    r"|SIMPLE|XTENSION|BITPIX|NAXIS\d*|EXTEND|EXTNAME|[PG]COUNT|BZERO|BSCALE|BLANK|COMMENT|HISTORY"
    r"|CHECKSUM|DATASUM"
)


def read_gzipped(stream: BinaryIO, how: Reading) -> Contents:
    with gzip.GzipFile(fileobj=stream, mode="rb") as inner:
        if inner.read(7) != b"SIMPLE ":
            raise InputError("it is compressed, and not FITS. Unpack it.")
        inner.seek(0)
        # To find the end of a unit it must be unpacked, so its header is checked before that.
        with suppress(EOFError), warnings.catch_warnings(action="ignore"):
            while inner.peek(1):
                header = fits.Header.fromfile(inner)
                shape = [header[f"NAXIS{axis}"] for axis in range(header["NAXIS"], 0, -1)]
                how.limits.check(shape)
                inner.seek(header.data_size_padded, 1)
        inner.seek(0)
        whole = io.BytesIO(inner.read(8 * how.limits.values + 2**24))
    return read_fits(whole, how)


def read_fits(stream: BinaryIO, how: Reading) -> Contents:
    contents = Contents()
    how.stack.enter_context(warnings.catch_warnings())
    # Cameras' headers often break the standard. A file that was cut short is another matter.
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "File may have been truncated|Error validating header")
    units = fits.open(stream, memmap=False)
    how.stack.callback(units.close, closed=False)  # the stream is the caller's
    for number, unit in enumerate(units):
        if not unit.is_image:
            continue
        for card in unit.header.cards:
            with suppress(fits.VerifyError):
                if not _STRUCTURE.fullmatch(card.keyword):
                    contents.add_variables([(card.keyword, card.value)])
        if unit.shape:
            unique = unit.name and [other.name for other in units].count(unit.name) == 1
            name = unit.name if unique else str(number)
            contents.arrays.append(Stored(name, unit.shape, partial(getattr, unit, "data")))
    return contents
