"""Delimited text as spreadsheets and scripts save it."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError

MAX_TABLE_BYTES = 1 << 26
_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?|[+-]?(nan|inf)", re.I)


@dataclass
class Row:
    place: str  # the file and line, for messages
    cells: dict[str, str]  # by `column_key`

    def number(self, column: str) -> float:
        """The cell's value, with a decimal point or comma; NaN if it is empty."""
        text = self.cells.get(column, "").replace("\N{MINUS SIGN}", "-")
        if text.lower() in ("", "na", "n/a", "#n/a", "null", "none", "-"):
            return float("nan")
        if not _NUMBER.fullmatch(text):
            raise InputError(
                f"{self.place}: '{text[:40]}' in column '{column}' is not a number. Write it "
                "without units or thousands separators."
            )
        return float(text.replace(",", "."))


def column_key(heading: str) -> str:
    """'Pos X (mm)' as 'posxmm'."""
    return re.sub(r"[\W_]", "", heading.lower())


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> tuple[list[str], list[Row]]:
    """The column keys and the rows under the first line that `is_header` accepts, if any does."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(
            f"{path.name} is over {MAX_TABLE_BYTES >> 20} MB, so it is no table of ours. Split it."
        )
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    try:
        for start, line in enumerate(lines[:50]):
            for delimiter in ",;\t| ":
                heading = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                keys = [column_key(cell) for cell in heading]
                if len(keys) > 1 and is_header(keys):
                    return keys, _rows(path, lines, start + 1, delimiter, keys)
    except csv.Error as error:
        raise InputError(f"{path.name} is not a table ({error}). Save it as CSV.") from error
    return [], []


def _rows(path: Path, lines: list[str], start: int, delimiter: str, keys: list[str]) -> list[Row]:
    if repeated := [key for key in keys if key and keys.count(key) > 1]:
        raise InputError(f"{path.name} has two columns named '{repeated[0]}'. Remove one.")
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    rows = []
    for record in reader:
        cells = [cell.strip() for cell in record]
        place = f"{path.name}, line {start + reader.line_num}"
        if not any(cells) or cells[0].startswith("#") or list(map(column_key, cells)) == keys:
            continue
        if any(cells[len(keys) :]):
            raise InputError(
                f"{place} has {len(cells)} cells under {len(keys)} headings. If its numbers have "
                "decimal commas, separate the cells with semicolons."
            )
        rows.append(Row(place, dict(zip(keys, cells, strict=False))))
    return rows


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    def inert(value: Any) -> Any:
        """A spreadsheet would run a name that starts like a formula."""
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(
            [columns, *([inert(row.get(column)) for column in columns] for row in rows)]
        )
