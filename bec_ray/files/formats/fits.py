"""FITS images and cubes, with the header's cards as variables."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO

from astropy.io import fits

from bec_ray.files.formats.contents import Contents, Stored

_STRUCTURE = re.compile(
    r"|SIMPLE|XTENSION|BITPIX|NAXIS\d*|EXTEND|EXTNAME|[PG]COUNT|BZERO|BSCALE|BLANK|COMMENT|HISTORY"
    r"|CHECKSUM|DATASUM"
)


@contextmanager
def read_fits(stream: BinaryIO, **_: Any) -> Iterator[Contents]:
    contents = Contents()
    with warnings.catch_warnings(), ExitStack() as stack:
        # Cameras' headers often break the standard. A file that was cut short is another matter.
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "File may have been truncated|Error validating header")
        units = fits.open(stream, memmap=False)
        stack.callback(units.close, closed=False)  # the stream is the caller's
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
        yield contents
