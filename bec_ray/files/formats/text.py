"""Numbers as text, as cameras, scripts and spreadsheets write them."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bec_ray.core.errors import InputError
from bec_ray.files.formats.contents import Contents, as_text, check_size
from bec_ray.files.formats.tables import is_text, starts_with_axis, table_contents

_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_COMMENT = re.compile(r"%|#(?!N/A|[A-Z]+(/0)?[!?])")  # a spreadsheet's errors start with # too
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})*")
_SUMMARY = re.compile(r"(grand )?totals?|sum|mean|average|median|std|stdev|min|max", re.IGNORECASE)
_MISSING = ["", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "#N/A", "n/a", "null", "NULL", "None"]
_SAMPLE = 300  # lines from which the separator and the title's end are told
_NO_NUMBERS = (
    "it holds no rows of real numbers. Save FITS, TIFF, PNG, .npy, .npz, MATLAB (-v7 or -v7.3), "
    "HDF5, or text with a line for each row."
)


@dataclass(frozen=True)
class _Dialect:
    separator: str  # a space stands for any run of blanks

    def cells(self, line: str) -> list[str]:
        if self.separator == " " and '"' not in line:
            return line.split()
        row = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        return [cell.strip() for cell in row]

    def numbers(self, line: str) -> int:
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in self.cells(line))

    def is_row(self, line: str, width: int) -> bool:
        """Whether a line is data, and not a title, a header or a footer."""
        cells, numbers = self.cells(line), self.numbers(line)
        words = sum(cell not in _MISSING for cell in cells) - numbers
        filled = numbers + sum(cell.lower() == "nan" for cell in cells)
        return filled > words and (filled > 1 or width == 1) and 2 * len(cells) > width


@contextmanager
def read_text(stream: BinaryIO, *, limit: int, labels: str | None) -> Iterator[Contents]:
    start = stream.read(512)
    stream.seek(0)
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if start.startswith(b"\x80"):
        raise InputError("it is a pickle, which is never loaded. Save numeric arrays.")
    if b"\0" in start and not wide:
        raise InputError(f"it is a binary file of an unknown kind, so {_NO_NUMBERS}")
    with as_text(stream) as text:
        sample = [line for _, line in islice(_lines(text), _SAMPLE)]
        comments = dict(islice(_lines(text, comments=True), _SAMPLE))
        dialect, width = _choose_dialect(sample)
        check_size(width * sum(1 for _ in _lines(text)), limit)
        lines = dict(_lines(text))
    yield _parse(lines, comments, dialect, width, labels)


def _lines(text: io.TextIOWrapper, comments: bool = False) -> Iterator[tuple[int, str]]:
    """Each line that holds something, by its number: the comments, or else all the others."""
    text.seek(0)
    for number, line in enumerate(text, start=1):
        line = line.replace("\N{MINUS SIGN}", "-").replace("\xa0", " ").strip(" \r\n\x1a")
        if line.strip(' \t,;|"') and bool(_COMMENT.match(line)) == comments:
            yield number, line.lstrip("#% ") if comments else line


def _choose_dialect(sample: list[str]) -> tuple[_Dialect, int]:
    """The separator that turns the most cells into numbers, and a row's usual number of cells."""
    shown = [line[:2000] for line in sample[:: 1 + len(sample) // 40]]

    def merit(dialect: _Dialect) -> float:
        """The share of the characters that lie in numbers, which a wrong separator spoils."""
        cells = [cell for line in shown for cell in dialect.cells(line)]
        parts = (cell for cell in cells if _NUMBER.fullmatch(cell))
        return sum(len(cell.replace(",", "")) for cell in parts)

    dialect = max(map(_Dialect, ";\t,| "), key=merit)
    if not merit(dialect):
        raise InputError(_NO_NUMBERS)
    return dialect, len(dialect.cells(max(sample[:: 1 + len(sample) // 40], key=dialect.numbers)))


def _parse(
    lines: dict[int, str],
    comments: dict[int, str],
    dialect: _Dialect,
    width: int,
    labels: str | None,
) -> Contents:
    numbers = list(lines)
    first = next((i for i, n in enumerate(numbers) if dialect.is_row(lines[n], width)), None)
    if first is None:
        raise InputError(_NO_NUMBERS)
    while len(numbers) > first + 1 and not _ends_data(lines[numbers[-1]], dialect):
        numbers.pop()
    header = _names([dialect.cells(lines[n]) for n in numbers[max(first - 2, 0) : first]])
    commented = comments.get(numbers[first] - 1, "")  # as numpy.savetxt writes its header
    if len(dialect.cells(commented)) == width and not dialect.numbers(commented):
        header = dialect.cells(commented)
    notes = []
    if len(numbers) > first + 1 and len(header) != width:
        top = [dialect.cells(lines[n]) for n in numbers[first : first + 2]]
        if labels in ("row", "both") or (labels is None and _is_header(*top)):
            header, first = top[0], first + 1
            notes = [] if labels else ["Its first row was taken as a header; --labels can differ."]
    table = _read_rows({n: lines[n] for n in numbers[first:]}, dialect, width)
    # Many programs end each line with the separator.
    while header and not header[-1]:
        header.pop()
    while table.num_columns > max(len(header), 1) and pa.types.is_null(table[-1].type):
        table = table.remove_column(table.num_columns - 1)
    if len(header) == table.num_columns - 1 and header:  # no corner above an index column
        header.insert(0, "")
    named = len(header) == table.num_columns
    contents = table_contents(table.rename_columns(header) if named else table, labels, named=named)
    contents.notes += notes
    return contents


def _names(above: list[list[str]]) -> list[str]:
    """The header, of up to two lines above the data. Units repeat, and names do not."""
    if len(above) == 2 and len(above[0]) == len(above[1]):
        return max(reversed(above), key=lambda cells: len(set(cells)))
    return above[-1] if above else []


def _ends_data(line: str, dialect: _Dialect) -> bool:
    """A spreadsheet's totals are no data. A row that was cut short is, so that it is reported."""
    cells = [cell for cell in dialect.cells(line) if cell not in _MISSING]
    if cells and _SUMMARY.fullmatch(cells[0].rstrip(":.")):
        return False
    return 2 * dialect.numbers(line) > len(cells) or not cells


def _is_header(first: list[str], second: list[str]) -> bool:
    """Whether a row of numbers names the columns, with or without a corner above an index."""
    if len(first) == len(second) - 1:
        first = ["", *first]
    if len(first) != len(second):
        return False
    pairs = [pair for pair in zip(first, second, strict=True) if all(map(_NUMBER.fullmatch, pair))]
    rows = np.array([[float(cell.replace(",", ".")) for cell in pair] for pair in pairs]).T
    return rows.size > 0 and (starts_with_axis(rows) or starts_with_axis(rows[:, 1:]))


def _read_rows(lines: dict[int, str], dialect: _Dialect, width: int) -> pa.Table:
    separator = dialect.separator
    rows = [
        " ".join(line.split())
        if separator == " "
        else line.replace(f'{separator} "', f'{separator}"')
        for line in lines.values()
    ]
    for row, (number, line) in enumerate(zip(lines, rows, strict=True)):
        if line.count('"') % 2:
            raise InputError(f"line {number} has an unclosed quote. Keep each cell on one line.")
        if '"' in line:
            found = len(dialect.cells(line))
        elif (found := line.count(separator) + 1) < width:  # trailing separators are optional
            ended = lines[next(iter(lines))].endswith(separator) and found == width - 1
            found, rows[row] = found + ended, line + separator * ended
        if found != width:
            raise InputError(
                f"line {number} has {found} values, and others have {width}. The file is "
                "truncated, or holds more than one table."
            )
    cells = [cell for line in rows[:: 1 + len(rows) // 50] for cell in dialect.cells(line)]
    table = pyarrow.csv.read_csv(
        io.BytesIO("\n".join([*rows, ""]).encode()),
        pyarrow.csv.ReadOptions(autogenerate_column_names=True, block_size=1 << 26),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(
            decimal_point=_decimal_mark([cell for cell in cells if _NUMBER.fullmatch(cell)]),
            null_values=[f"{space}{word}" for word in _MISSING for space in ("", " ")],
        ),
    )
    for column in filter(is_text, table.columns):
        _refuse_stray_text(list(lines), column.cast("string").to_pylist())
    return table


def _decimal_mark(numbers: list[str]) -> str:
    commas = [number for number in numbers if "," in number]
    if commas and len(commas) < len(numbers) and all(map(_GROUPED.fullmatch, numbers)):
        raise InputError(
            f"the comma in {commas[0]} may mark decimals or thousands. Save the numbers without "
            "thousands separators, or with decimal points."
        )
    return "," if commas else "."


def _refuse_stray_text(lines: list[int], cells: list[str | None]) -> None:
    """A column of names is a label, but one that is largely numbers has a mistake in it."""
    texts = [(cell or "").strip() for cell in cells]
    numeric = [bool(_NUMBER.fullmatch(text)) for text in texts]
    if any(numeric) or any(re.fullmatch(r"[-+]?\d{1,3}([,.' ]\d{3})+[.,]?\d*", t) for t in texts):
        odd = [row for row, text in enumerate(texts) if not numeric[row] and text not in _MISSING]
        row = odd[0] if odd else next((i for i, text in enumerate(texts) if "." in text), 0)
        raise InputError(
            f"line {lines[row]} holds {texts[row][:30]!r} where a number is needed. Write plain "
            "numbers with one kind of decimal mark, and NaN for a missing one."
        )
