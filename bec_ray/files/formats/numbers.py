"""Which of a table's commas and points mark decimals, and which thousands."""

import re
from collections.abc import Callable, Iterator, Sequence

from bec_ray.core.errors import InputError

PLAIN = r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)"
GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<mark>[,.' ’])\d{3}((?P=mark)\d{3}){0,2}((?!(?P=mark))[.,]\d+)?"
)
NUMBER = re.compile(f"{PLAIN}|{GROUPED.pattern}", re.IGNORECASE)
MISSING = ["", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "#N/A", "n/a", "null", "NULL", "None"]
MARKS = {"comma": ",", "point": "."}
_SPACED = re.compile(r" (?<=\d )\d{3}")
_ENOUGH = 50  # decimals of three places, none of them shorter, are then no chance

Cells = Callable[[str], list[str]]


def find_marks(
    rows: Sequence[str], separator: str, cells: Cells, decimal: str | None
) -> tuple[str, str]:
    """The decimal mark, and all marks of thousands. `decimal` states the first, if it is known."""

    def holding(mark: str) -> Iterator[str]:
        lines = (row for row in rows if mark in row and (mark != separator or '"' in row))
        return (
            cell for row in lines for cell in cells(row) if mark in cell and NUMBER.fullmatch(cell)
        )

    others = "".join(mark for mark in "'’" if any(holding(mark)))
    others += " " * (separator != " " and any(map(_SPACED.search, rows)))
    if decimal is not None:
        return MARKS[decimal], others + ",.".replace(MARKS[decimal], "")
    roles = {mark: _role(mark, holding(mark)) for mark in ",."}
    for mark, other in (",.", ".,"):
        if roles[mark] == "thousands" or (roles[mark] == "either" and roles[other] == "decimals"):
            return other, others + mark
        if roles[mark] == "either" and roles[other] is None and _beside_hundreds(mark, rows, cells):
            return other, others + mark
    if roles[","] == "either" and roles["."] != "thousands":
        raise InputError(
            f"the comma in {next(holding(','))} may mark decimals or thousands. Pass --decimal "
            "comma, or --decimal point."
        )
    return "," if roles[","] else ".", others


def _role(mark: str, numbers: Iterator[str]) -> str | None:
    """What the first number that can be read only one way says of a mark."""
    role = None
    for number in numbers:
        grouped = GROUPED.fullmatch(number)
        if not grouped or grouped["mark"] != mark:
            return "decimals"
        if len(re.findall("[,.]", number)) > 1:
            return "thousands"
        role = "either"
    return role


def _beside_hundreds(mark: str, rows: Sequence[str], cells: Cells) -> bool:
    """Whether many numbers such as 1,020 share their columns with whole ones such as 987."""
    marked: list[int] = []
    hundreds: set[int] = set()
    for row in rows:
        for column, cell in enumerate(cells(row)):
            if mark in cell:
                marked.append(column)
            elif cell.isdecimal() and len(cell) == 3:
                hundreds.add(column)
        if len(marked) >= _ENOUGH and len(hundreds.intersection(marked)) > 1:
            return True
    return False


def without_thousands(cell: str, marks: str) -> str:
    grouped = GROUPED.fullmatch(cell)
    return cell.replace(grouped["mark"], "") if grouped and grouped["mark"] in marks else cell
