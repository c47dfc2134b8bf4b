"""Reads the rows of a CSV manifest, as spreadsheets save it and as people type it."""

import csv
import re
from collections.abc import Iterator
from operator import eq
from pathlib import Path

from edgeid.errors import EdgeidError
from edgeid.speakers.names import strip_invisible

_DELIMITERS = ",;\t|"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
_QUOTES = ('"', "'", "“", "”", "„", "‘", "’")
_QUOTING_HINT = "put straight double quotes around a cell that contains the delimiter"


def read_rows(
    manifest: Path, required_columns: tuple[str, ...], optional_columns: tuple[str, ...]
) -> Iterator[dict[str, str]]:
    """Yield each row's stripped cells by lowercase column name. Blank rows are skipped."""
    try:
        with manifest.open(encoding="utf-8-sig", newline="") as file:
            yield from _parse_rows(manifest, file, required_columns, optional_columns)
    except UnicodeDecodeError:
        raise _create_error(f"{manifest} is not valid UTF-8", "save it as CSV UTF-8") from None


def _parse_rows(
    manifest: Path,
    lines: Iterator[str],
    required_columns: tuple[str, ...],
    optional_columns: tuple[str, ...],
) -> Iterator[dict[str, str]]:
    header_number, delimiter, columns = _read_header(manifest, lines, required_columns)
    for column in (*required_columns, *optional_columns):
        if columns.count(column) > 1:
            raise _create_error(f"{manifest} has the column '{column}' twice", "keep one")
    # The csv module skips the spaces before a quoted cell, but not those after it.
    padding = re.compile(rf'(?<=") +(?=[{delimiter}\r\n]|$)')
    lines = (padding.sub("", line) for line in lines)
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    row_number = header_number
    try:
        for row_number, raw_cells in enumerate(rows, start=header_number + 1):
            cells = _strip_cells(raw_cells)
            if not cells or _is_header(cells, columns):  # as in two manifests that were joined
                continue
            row, location = dict(zip(columns, cells, strict=False)), f"{manifest}, row {row_number}"
            if len(cells) > len(columns):
                counts = f"{len(cells)} cells, but the header has {len(columns)}"
                raise _create_error(f"{location}: it has {counts}", _QUOTING_HINT)
            if _CONTROL_CHARACTER.search("".join(cells)):
                raise _create_error(f"{location}: it has a control character", "delete it")
            if _has_split_cell(cells):
                raise _create_error(f"{location}: quotes span several cells", _QUOTING_HINT)
            for column in required_columns:
                if not row.get(column):
                    message = f"{location}: column '{column}' is empty"
                    raise _create_error(message, "fill in the cell or delete the row")
            yield row
    except csv.Error:
        raise _create_error(
            f"{manifest}, row {row_number + 1}: a quoted cell does not end at a delimiter",
            'close its quotes, and write a quote inside it as ""',
        ) from None


def _read_header(
    manifest: Path, lines: Iterator[str], required_columns: tuple[str, ...]
) -> tuple[int, str, list[str]]:
    """Consume `lines` up to the header, and return its line number, delimiter and columns.

    The header is the first line that names every required column, so a title may precede it.
    """
    for line_number, line in enumerate(lines, start=1):
        for delimiter in _DELIMITERS:
            header = line[: csv.field_size_limit()]
            cells = next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))
            columns = [_normalize_column(cell) for cell in _strip_cells(cells)]
            if set(required_columns) <= set(columns):
                return line_number, delimiter, columns
    raise _create_error(
        f"{manifest} has no header with the columns {' and '.join(map(repr, required_columns))}",
        f"add the line `{','.join(required_columns)}` above the first row",
    )


def _normalize_column(cell: str) -> str:
    return strip_invisible(cell).lower()


def _is_header(cells: list[str], columns: list[str]) -> bool:
    return len(cells) == len(columns) and all(map(eq, map(_normalize_column, cells), columns))


def _strip_cells(cells: list[str]) -> list[str]:
    """Strip each cell, and drop the empty cells with which a spreadsheet pads a row."""
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _has_split_cell(cells: list[str]) -> bool:
    """Detect quotes that CSV does not recognize, as in `'Smith, John'`."""
    return any(
        cell.startswith(_QUOTES)
        and not cell.endswith(_QUOTES)
        and any(later_cell.endswith(_QUOTES) for later_cell in cells[index + 1 :])
        for index, cell in enumerate(cells)
    )


def _create_error(message: str, hint: str) -> EdgeidError:
    return EdgeidError(f"manifest {message}", hint, code="invalid_file")
