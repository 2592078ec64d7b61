"""Scan values that lie outside a shot's own file: in its name, its folder's, or a log beside it."""

import csv
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from bec_ray.core.errors import InputError
from bec_ray.files.formats.contents import NUMBER, Scalar, Values, as_text, parse_value
from bec_ray.files.formats.numbers import MISSING, find_marks, without_thousands
from bec_ray.files.paths import SUFFIXES

LOG_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".parquet")
_NARROW = 12  # a table with fewer columns is neither an image nor phases
_LOG_BYTES = 2**26

# After a word, a hyphen only separates, unless the unit is one of a quantity with a sign.
_SIGNED_UNITS = r"[kMmG]?Hz|[kmg]?hz|m?G|m?V|mA|deg|rad|dBm?"
_UNITS = rf"[mµμun]?s|[mµμun]m|[mµμun]K|[mµμu]?W|a0|Er|{_SIGNED_UNITS}"
_DATE = re.compile(r"(?<!\d)20\d\d([-_.]?)[01]\d\1[0-3]\d(?!\d)([-_T ]\d\d([-_.:]?)\d\d\3\d\d)?")
_VALUE = re.compile(
    r"(?P<words>(?<![^\W_])[^\W\d_]+(?:[_ ][^\W\d_]+)*?)(?P<link>\s*=\s*|[-_ ]|)"
    r"(?P<number>[-+]?\d+(?:[.p]\d+)?(?:e[-+]?\d+)?)"
    rf"(?:[_ ]?(?P<unit>{_UNITS})(?![-_ =]*[\d.]+(?:{_UNITS})\b))?(?![^\W_])"
)
_COUNTERS = re.compile(r"^((shot|image|img|frame|picture|pic|data|file)s?(_|$))+", re.IGNORECASE)
_KEYS = re.compile(
    r"(file|image|img|shot|run|picture)([-_ ]?(name|path|id|index|number|num|no\.?|nr\.?|#))?"
    r"|name|path",
    re.IGNORECASE,
)


def values_in_name(name: str) -> Values:
    """The quantities that a file's or folder's name gives.

    >>> values_in_name("shot_0012_hold_2p5ms_J=40")
    {'hold_ms': 2.5, 'J': 40}
    """
    values: Values = {}
    for found in _VALUE.finditer(_DATE.sub("/", name)):
        words, link, number, unit = found.groups()
        key = _COUNTERS.sub("", words.replace(" ", "_"))
        if link == "-" and re.fullmatch(_SIGNED_UNITS, unit or "") and number[0].isdigit():
            number = f"-{number}"
        # Letters that run into digits are mostly a label, as in Rb87 or a checksum.
        alone = found[0] == name and "_" not in key
        if key and (link or unit or alone or not number.isdigit()):
            values[f"{key}_{unit}" if unit else key] = parse_value(number.replace("p", "."))
    return values


def _shot_number(name: str) -> list[int]:
    """The number in a name that is neither a date nor a quantity, if there is just one."""

    def unless_counter(found: re.Match[str]) -> str:
        return found[0] if _KEYS.fullmatch(found["words"].rpartition("_")[2]) else ""

    name = _DATE.sub("/", name)
    numbers = re.findall(r"\d+", _VALUE.sub(unless_counter, name))
    numbers = numbers or re.findall(r"^\D*(\d+)$", name)  # as in cloud_12
    return [int(numbers[0])] if len(numbers) == 1 else []


@dataclass(frozen=True)
class Log:
    """A table of scan values, whose column `key`, if any, holds the shots' names or numbers."""

    path: Path
    rows: list[dict[str, str]]
    key: str | None


def read_log(path: Path) -> Log | None:
    """The file as a log, or None if it is something else, such as an image."""
    suffix = path.suffix.lower()
    with suppress(OSError, ValueError, csv.Error, RecursionError):
        if suffix in LOG_SUFFIXES and path.stat().st_size <= _LOG_BYTES:
            read = {".json": _json_rows, ".parquet": _parquet_rows}.get(suffix, _text_rows)
            if (rows := read(path)) is not None:
                return Log(path, rows, _key_of(rows))
    return None


def _is_header(names: Sequence[str]) -> bool:
    """Whether these are the names of a log's columns, and not of pixels."""
    series = Counter(re.sub(r"[-+]?[\d.,]+", "#", name) for name in names)
    named = any(names) and not any(map(NUMBER.fullmatch, names))
    keyed = any(map(_KEYS.fullmatch, names))
    numbered = max((count for name, count in series.items() if name), default=0)
    return named and numbered < (_NARROW if keyed else 6) and (keyed or len(names) < _NARROW)


def _text_rows(path: Path) -> list[dict[str, str]] | None:
    def cells(lines: Iterable[str], separator: str) -> list[list[str]]:
        lines = (line.strip(" \r\n\x1a").replace("\N{MINUS SIGN}", "-") for line in lines)
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]

    with path.open("rb") as stream, as_text(stream) as text:
        start = list(islice(iter(lambda: text.readline(2**14), ""), 40))
        # The header is the first line that is as wide as the table. Titles above it are narrower.
        for separator in "\t;,| ":
            rows = cells(start, separator)
            widths = [max(n for n, cell in enumerate(row, 1) if cell) for row in rows]
            if widths and (width := sorted(widths)[len(widths) * 3 // 4]) > 1:
                break
        else:
            separator, width, rows = ",", 1, cells(start, ",")
            widths = [1] * len(rows)
        first = next((place for place, found in enumerate(widths) if found >= width), None)
        if first is None:
            return None
        header = [name.lstrip("#% ") for name in rows[first]]
        if len(header) > 1 and rows[first][0] in ("#", "%") and separator == " ":
            header = header[1:]
        if max(widths) >= _NARROW > len(header) or not _is_header(header):
            return None
        text.seek(0)
        body = [row for row in cells(text, separator)[first + 1 :] if not row[0].startswith("#")]
    has_numbers = [any(re.search(r"\d", cell) for cell in row) for row in body[:2]]
    body = body[has_numbers == [False, True] :]  # a line of units
    return [
        dict(_with_unit(k, v) for k, v in zip(header, row, strict=False) if k and v not in MISSING)
        for row in _with_points(body)
    ]


def _with_points(rows: list[list[str]]) -> list[list[str]]:
    """The cells, with decimal points and no thousands. An ambiguous comma stays, as text."""
    lines = [re.sub(r"[\xa0\u202f]", " ", "\0".join(row)) for row in rows]
    try:
        mark, thousands = find_marks(lines, "\0", lambda line: line.split("\0"), None)
    except InputError:
        return rows
    rows = [[without_thousands(cell, thousands) for cell in line.split("\0")] for line in lines]
    return [[c.replace(mark, ".") if NUMBER.fullmatch(c) else c for c in row] for row in rows]


def _with_unit(name: str, cell: str) -> tuple[str, str]:
    """A column `hold` of cells like 5 ms is one `hold_ms` of numbers."""
    if not (found := re.fullmatch(rf"([-+]?[\d.]+) ?({_UNITS})", cell)):
        return name, cell
    return name if re.search(rf"[\W_]{found[2]}\W?$", name) else f"{name}_{found[2]}", found[1]


def _json_rows(path: Path) -> list[dict[str, str]] | None:
    """One shot's values as an object, or many as a list of objects."""
    with path.open("rb") as stream, as_text(stream) as text:
        start = text.read(2**20)
    if re.search(r"\[\s*\[", start) or not re.match(r"\s*(\[\s*)?\{", start):
        return None
    values = json.loads(start)
    return [_flat(row) for row in (values if isinstance(values, list) else [values])]


def _flat(values: object, name: str = "") -> dict[str, str]:
    if not isinstance(values, dict):
        return {name: str(values)} if isinstance(values, Scalar) else {}
    parts = (_flat(value, f"{name}.{key}" if name else key) for key, value in values.items())
    return {key: value for part in parts for key, value in part.items()}


def _parquet_rows(path: Path) -> list[dict[str, str]] | None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        schema, count = file.schema_arrow, file.metadata.num_rows * file.metadata.num_columns
        if any(map(pa.types.is_nested, schema.types)) or not _is_header(schema.names):
            return None
        return list(map(_flat, file.read().to_pylist())) if count <= 10**6 else None


def _key_of(rows: list[dict[str, str]]) -> str | None:
    """The column of file names; else the first that is called shot, run or the like."""
    for name, cell in rows[0].items() if rows else ():
        if cell.lower().endswith(SUFFIXES):
            return name
    names = (name for row in rows[:1] for name in row if _KEYS.fullmatch(name))
    return max(names, key=lambda name: len({row.get(name) for row in rows}), default=None)


class FolderLogs:
    """The logs of one folder, indexed by the shots that they describe."""

    def __init__(self, logs: Iterable[Log]) -> None:
        self.used: set[Path] = set()
        self._logs = list(logs)
        self._by_stem: dict[str, list[Log]] = defaultdict(list)
        self._rows: dict[str | int, list[tuple[Log, dict[str, str]]]] = defaultdict(list)
        for log in self._logs:
            self._by_stem[log.path.stem.casefold()].append(log)
            for row in log.rows if log.key else ():
                cell = re.split(r"[/\\]", row.get(log.key or "", ""))[-1].casefold()
                self._rows[int(cell) if cell.isdecimal() else cell].append((log, row))

    def values(self, names: Sequence[str], index: int | None = None, count: int = 1) -> Values:
        """Those of the shot that has any of `names`, and is at `index` of a stack of `count`."""
        if not self._logs:
            return {}
        keys: list[str | int] = [*(_shot_number(names[0]) if index is None else ())]
        keys += (names := list(dict.fromkeys(name.casefold() for name in names)))
        found: dict[Path, list[dict[str, str]]] = defaultdict(list)
        for key in keys:
            for log, row in self._rows.get(key, ()):
                found[log.path].append({k: v for k, v in row.items() if k != log.key})
        # A log with a line for each shot of this one file needs no names.
        fitting = [log for name in names for log in self._by_stem.get(name, ())]
        if index is not None and not fitting and not found:
            fitting = [log for log in self._logs if not _names_files(log)]
        found |= {log.path: log.rows for log in fitting if len(log.rows) == count}
        values: Values = {}
        for path, rows in found.items():
            if index is not None and len(rows) == count:
                rows = rows[index : index + 1]
            self.used.add(path)
            for name, cell in rows[0].items():
                if all(row.get(name) == cell for row in rows):  # lines that disagree give nothing
                    values[name] = cell if "," in cell else parse_value(cell)
        return values


def _names_files(log: Log) -> bool:
    return log.key is not None and not log.rows[0][log.key].isdecimal()


def find_column(name: str, columns: Sequence[str]) -> str | None:
    """The column that a user means by `name`: in any letter case, or after a prefix."""

    def plain(text: str) -> str:
        return re.sub(r"[\W_]+", "_", text).strip("_").casefold()

    for found in (
        [column for column in columns if column == name],
        [column for column in columns if plain(column) == plain(name)],
        [column for column in columns if plain(column).endswith(f"_{plain(name)}")],
    ):
        if len(found) > 1:
            raise InputError(f"{name!r} may be any of {', '.join(found)}. Name one of them.")
        if found:
            return found[0]
    return None
