"""Numbers as text, as cameras, scripts and spreadsheets write them."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bec_ray.core.errors import InputError, LimitError
from bec_ray.files.formats.contents import Contents, Reading, as_text
from bec_ray.files.formats.numbers import MISSING, NUMBER, PLAIN, find_marks, without_thousands
from bec_ray.files.formats.tables import is_text, starts_with_axis, table_contents

_PLAIN = re.compile(PLAIN, re.IGNORECASE)
_COMMENT = re.compile(r"%|#(?!N/A|[A-Z]+(/0)?[!?])")  # a spreadsheet's errors start with # too
_NARROW_SPACE = re.compile(r"(?<=\d)[\xa0\u2009\u202f\ufffd](?=\d{3}(?!\d))")  # between thousands
_SUMMARY = re.compile(r"(grand )?totals?|sum|mean|average|median|std|stdev|min|max", re.IGNORECASE)
_SAMPLE = 300  # lines from which the separator and the title's end are told
_LONGEST_LINE = 2**23  # bytes
_NO_NUMBERS = (
    "it holds no rows of real numbers. Save FITS, TIFF, PNG, .npy, .npz, MATLAB (-v7 or -v7.3), "
    "HDF5, or text with a line for each row."
)


@dataclass(frozen=True)
class _Dialect:
    separator: str  # a space stands for any run of blanks
    decimal: str | None = None

    def cells(self, line: str) -> list[str]:
        if self.separator == " " and '"' not in line:
            return line.split()
        row = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        return [cell.strip() for cell in row]

    def numbers(self, line: str) -> int:
        return sum(bool(NUMBER.fullmatch(cell)) for cell in self.cells(line))

    def is_row(self, line: str, width: int) -> bool:
        """Whether a line is data, and not a title, a header or a footer."""
        cells, numbers = self.cells(line), self.numbers(line)
        words = sum(cell not in MISSING for cell in cells) - numbers
        filled = numbers + sum(cell.lower() == "nan" for cell in cells)
        return filled > words and (filled > 1 or width == 1) and 2 * len(cells) > width


def read_text(stream: BinaryIO, how: Reading) -> Contents:
    start = stream.read(512)
    stream.seek(0)
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if start.startswith(b"\x80"):
        raise InputError("it is a pickle, which is never loaded. Save numeric arrays.")
    if b"\0" in start and not wide:
        raise InputError(f"it is a binary file of an unknown kind, so {_NO_NUMBERS}")
    lengths = _line_lengths(stream)
    with as_text(stream) as text:
        count = min(_SAMPLE, max(2 * _LONGEST_LINE // len(lengths), 2))
        sample = dict(islice(_lines(text), count))
        dialect, width = _choose_dialect(list(sample.values()))
        dialect = replace(dialect, decimal=how.decimal)
        rows = int(lengths[width:].sum())  # shorter lines cannot be rows
        comments = dict(_lines(text, until=max(sample), comments=True))
        try:
            how.limits.check((rows, width))
        except LimitError:  # unless a title, a header and an index make the difference
            first = next((i for i, n in enumerate(sample) if dialect.is_row(sample[n], width)), 0)
            top = dict(islice(sample.items(), first + 10))
            shape = rows, width
            with suppress(InputError, IndexError):
                height, columns = _parse(top, comments, dialect, width, how.labels).arrays[0].shape
                above = [line for n, line in (top | comments).items() if n <= max(top)]
                shape = rows + height - sum(len(line) >= width for line in above), columns
            how.limits.check(shape)
        lines = dict(_lines(text))
    return _parse(lines, comments, dialect, width, how.labels)


def _line_lengths(stream: BinaryIO) -> np.ndarray:
    """How many lines there are of each length, in bytes, counted without holding them."""
    counts, run = np.zeros(1, np.int64), 0
    for block in chain(iter(lambda: stream.read(2**20), b""), [b"\n"]):
        codes = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero((codes == 10) | (codes == 13) if b"\r" in block else codes == 10)
        lengths = np.diff(ends, prepend=-1 - run) - 1
        run = len(block) - 1 - int(ends[-1]) if len(ends) else run + len(block)
        if max(run, lengths.max(initial=0)) > _LONGEST_LINE:
            raise LimitError("it has a line of more than 8 MB. Save it as .npy or HDF5.")
        counts = np.pad(counts, (0, max(lengths.max(initial=0) + 1 - len(counts), 0)))
        np.add.at(counts, lengths, 1)
    stream.seek(0)
    return counts


def _lines(
    text: io.TextIOWrapper, until: int | None = None, comments: bool = False
) -> Iterator[tuple[int, str]]:
    """Each line that holds something, by its number: the comments, or else all the others."""
    text.seek(0)
    for number, line in enumerate(islice(text, until), start=1):
        if not line.isascii():
            line = _NARROW_SPACE.sub("", line) if re.search("[\t;,| ]", line) else line
            line = line.replace("\N{MINUS SIGN}", "-").replace("\xa0", " ")
        line = line.strip(" \r\n\x1a")
        if line.strip(' \t,;|"') and bool(_COMMENT.match(line)) == comments:
            yield number, line.lstrip("#% ") if comments else line


def _choose_dialect(sample: list[str]) -> tuple[_Dialect, int]:
    """The separator that turns the most cells into numbers, and a row's usual number of cells."""
    shown = [line[:2000] for line in sample[:: 1 + len(sample) // 40]]

    def merit(dialect: _Dialect) -> float:
        """The share of the characters that lie in numbers, which a wrong separator spoils."""
        rows = map(dialect.cells, shown)
        # A line that stays in one piece is no number with thousands, but many numbers.
        parts = (c for row in rows for c in row if (NUMBER if row[1:] else _PLAIN).fullmatch(c))
        return sum(len(re.sub("[, ]", "", cell)) for cell in parts)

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
            notes = [] if labels else ["Its first row was taken as a header; `labels` can differ."]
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
    # With no index to start again, empty lines may part the frames.
    starts = np.flatnonzero(np.diff(numbers[first:], prepend=-1) > 1)
    heights = np.diff(starts, append=table.num_rows)
    if len(heights) > 2 and heights.min() == heights.max() >= 16:
        contents.arrays = [replace(stored, frames=len(heights)) for stored in contents.arrays]
    contents.notes += notes
    return contents


def _names(above: list[list[str]]) -> list[str]:
    """The header, of up to two lines above the data. Units repeat, and names do not."""
    if len(above) == 2 and len(above[0]) == len(above[1]):
        return max(reversed(above), key=lambda cells: len(set(cells)))
    return above[-1] if above else []


def _ends_data(line: str, dialect: _Dialect) -> bool:
    """A spreadsheet's totals are no data. A row that was cut short is, so that it is reported."""
    cells = [cell for cell in dialect.cells(line) if cell not in MISSING]
    if cells and _SUMMARY.fullmatch(cells[0].rstrip(":.")):
        return False
    return 2 * dialect.numbers(line) > len(cells) or not cells


def _is_header(first: list[str], second: list[str]) -> bool:
    """Whether a row of numbers names the columns, with or without a corner above an index."""
    if len(first) == len(second) - 1:
        first = ["", *first]
    if len(first) != len(second):
        return False
    pairs = [pair for pair in zip(first, second, strict=True) if all(map(_PLAIN.fullmatch, pair))]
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
    mark, thousands = find_marks(rows, separator, dialect.cells, dialect.decimal)
    if thousands:
        cells = ([without_thousands(c, thousands) for c in dialect.cells(row)] for row in rows)
        csv.writer(plain := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(
            cells
        )
        rows = plain.getvalue().splitlines()
    table = pyarrow.csv.read_csv(
        io.BytesIO("\n".join([*rows, ""]).encode()),
        pyarrow.csv.ReadOptions(autogenerate_column_names=True, block_size=1 << 26),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(
            decimal_point=mark,
            null_values=[f"{space}{word}" for word in MISSING for space in ("", " ")],
        ),
    )
    for column in filter(is_text, table.columns):
        _refuse_stray_text(list(lines), column.cast("string").to_pylist())
    return table


def _refuse_stray_text(lines: list[int], cells: list[str | None]) -> None:
    """A column of names is a label, but one that is largely numbers has a mistake in it."""
    texts = [(cell or "").strip() for cell in cells]
    numeric = [bool(NUMBER.fullmatch(text)) for text in texts]
    if any(numeric):
        odd = [row for row, text in enumerate(texts) if not numeric[row] and text not in MISSING]
        row = odd[0] if odd else next((i for i, text in enumerate(texts) if "." in text), 0)
        raise InputError(
            f"line {lines[row]} holds {texts[row][:30]!r} where a number is needed. Write plain "
            "numbers with one kind of decimal mark, and NaN for a missing one."
        )
