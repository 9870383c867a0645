"""Tables and lists as people save them. Every cell stays a string."""

import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from reelseek.core.errors import ReelseekError, abridge
from reelseek.core.files import atomic
from reelseek.core.table_formats import frame_records, json_values, parquet_records, workbook_sheets

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_TEXT_BYTES = 2 << 30
_SEPARATORS = ",\t;|"
_HEADER_WITHIN_LINES = 30
_MOST_TITLE_LINES = 3
_RECORD_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

Table: TypeAlias = "Path | DataFrame"
Columns = Mapping[str, Sequence[str]]
"""Each wanted column, with the other headings that it goes by."""

VIDEO_HEADINGS = ("video", "video_name", "videoid", "vid", "clip", "clip_id", "file", "filename", "path", "id")
SPLIT_HEADINGS = ("subset", "set", "partition", "split_name", "data_split")
START_HEADINGS = ("start", "start_time", "start_s", "start_sec", "begin")
END_HEADINGS = ("end", "end_time", "end_s", "end_sec", "stop")


@dataclass(frozen=True)
class Row:
    """One record. ``place`` locates it for error messages, such as ``'a.csv', line 3``."""

    place: str
    cells: dict[str, str]

    def seconds(self, column: str) -> float | None:
        """A time written as ``12.5``, ``12,5``, ``1:02`` or ``0:01:02.5``, or ``None`` if the cell is empty."""
        cell = self.cells[column]
        if not cell:
            return None
        if not re.fullmatch(r"(\d+:){0,2}(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d\d?)?( ?s)?", cell, re.ASCII | re.IGNORECASE):
            raise ReelseekError(f"{self.place}: the {column} is '{cell}', not seconds, M:SS or H:MM:SS.")
        total = 0.0
        for part in cell.rstrip(" sS").replace(",", ".").split(":"):
            total = 60 * total + float(part)
        return total


def table_name(table: Table) -> str:
    """What an error message calls the table."""
    return f"'{table}'" if isinstance(table, Path) else "the DataFrame"


def read_text(path: Path) -> str:
    _check_file(path)
    if path.suffix.lower() in (*_WORKBOOK_SUFFIXES, ".numbers"):
        raise ReelseekError(f"'{path}' cannot be read as text. Give it a header row as .xlsx, or save it as CSV.")
    return as_text(path.read_bytes(), str(path))


def as_text(content: bytes, path: str) -> str:
    try:
        return re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ReelseekError(f"'{path}', line {line}: not UTF-8 text. Save the file as UTF-8.") from error


def _check_file(path: Path) -> None:
    if not path.exists() or path.is_dir():
        raise ReelseekError(f"No such file: '{path}'.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ReelseekError(f"'{path}' is over the {MAX_TEXT_BYTES >> 30} GiB limit for tables and lists.")


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    """The place and stripped text of each line that holds more than separators."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip().strip(_SEPARATORS + ' "'):
            yield f"'{path}', line {number}", line.strip()


def read_table(table: Table, required: Columns, optional: Columns | None = None) -> list[Row]:
    """Read CSV, TSV, Excel, JSON, JSON Lines, Parquet or a DataFrame. Absent optional columns read as ``""``."""
    rows = find_table(table, required, optional)
    if rows is None:
        raise ReelseekError(f"{table_name(table)} needs a header row with these columns: {', '.join(required)}.")
    return rows


def find_table(table: Table, required: Columns, optional: Columns | None = None) -> list[Row] | None:
    """Like ``read_table``, but ``None`` where the table has no such header."""
    columns, name = {**required, **(optional or {})}, table_name(table)
    if not isinstance(table, Path) or table.suffix.lower() in _RECORD_SUFFIXES:
        return _from_records(name, _records(table, required), columns, required)
    for header in _possible_headers(table):
        found = _match(name, header.cells, columns)
        if required.keys() <= found.keys():
            return list(_rows_below(header, found, columns))
    return None


def read_list(
    path: Path, column: str, headings: Sequence[str], is_entry: Callable[[str], bool] = lambda line: False
) -> list[str]:
    """The entries of a plain list, one a line, or of one column of a table.

    Args:
        is_entry: Whether a line is certainly an entry, as an existing path is, and so neither title nor heading.
    """
    if path.suffix.lower() in _RECORD_SUFFIXES:
        rows = find_table(path, {column: headings})
        if rows is None:
            raise ReelseekError(f"'{path}' needs a column named '{column}'.")
        return [row.cells[column] for row in rows if row.cells[column]]
    several_columns: list[str] = []
    for header in _possible_headers(path):
        if is_entry(header.line):
            several_columns = []
            break
        found = _match(table_name(path), header.cells, {column: headings})
        if found and _heads_the_list(header, header.cells[found[column]], column):
            return [row.cells[column] for row in _rows_below(header, found, {column: ()}) if row.cells[column]]
        if not several_columns and header.heads_columns and not header.is_prose:
            several_columns = header.cells
    if several_columns:
        raise ReelseekError(f"'{path}' has the columns {abridge(several_columns)}. Head the one to read '{column}'.")
    return _plain_entries(path)


def _plain_entries(path: Path) -> list[str]:
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        rows = next((rows for _, rows in workbook_sheets(path) if rows), [])
        return [cell for cells in rows for cell in cells if cell]
    entries = (line.rstrip(_SEPARATORS) for _, line in numbered_lines(path))
    # Spreadsheets quote a cell that holds a separator.
    return [e[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', e) else e for e in entries]


@dataclass(frozen=True)
class _Header:
    """A row near the top that may be the header.

    Attributes:
        above: How many rows with text stand above it.
        heads_columns: Whether it has several cells, as have most of the rows just below it.
        is_prose: Whether the separator is followed by a space or is missing somewhere, as in a list of sentences.
        body: Gives the place and cells of each row below.
    """

    line: str
    cells: list[str]
    above: int
    heads_columns: bool
    is_prose: bool
    body: Callable[[], Iterable[tuple[str, list[str]]]]


def _heads_the_list(header: _Header, heading: str, column: str) -> bool:
    """An entry may read like a heading, so below the top it takes the column's own name, or the shape of a table."""
    is_own_name = _plain(heading) == _plain(column)
    if _filled_count(header.cells) == 1:
        return header.above == 0 or (is_own_name and header.above <= _MOST_TITLE_LINES)
    return header.heads_columns and (header.above == 0 or is_own_name or ", " not in header.line)


def _possible_headers(path: Path) -> Iterator[_Header]:
    _check_file(path)
    return _sheet_headers(path) if path.suffix.lower() in _WORKBOOK_SUFFIXES else _text_headers(path)


def _text_headers(path: Path) -> Iterator[_Header]:
    lines = read_text(path).split("\n")
    filled = (number for number, line in enumerate(lines) if line.strip(_SEPARATORS + ' "') and line[:4] != "sep=")
    numbers = list(itertools.islice(filled, 2 * _HEADER_WITHIN_LINES))
    for above, number in enumerate(numbers[:_HEADER_WITHIN_LINES]):
        near = [lines[each][:10_000] for each in numbers[above:]]
        for separator in sorted(_SEPARATORS, key=near[0].count, reverse=True):
            cells, *below = (next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in near)
            is_prose = len(below) < 2 or any(len(row) != len(cells) for row in below) or f"{separator} " in near[0]

            def body(start: int = number + 1, by: str = separator if len(cells) > 1 else "\0") -> Any:
                return _split(path, lines, start, by)

            yield _Header(near[0].strip(), cells, above, _heads_columns(cells, below), is_prose, body)


def _sheet_headers(path: Path) -> Iterator[_Header]:
    for sheet, rows in workbook_sheets(path):
        filled = [(f"'{path}', sheet '{sheet}', row {n}", cells) for n, cells in enumerate(rows, 1) if any(cells)]
        for above, (_, cells) in enumerate(filled[:_HEADER_WITHIN_LINES]):

            def body(start: int = above + 1, rows: list[tuple[str, list[str]]] = filled) -> Any:
                return rows[start:]

            yield _Header("".join(cells), cells, above, _filled_count(cells) > 1, False, body)


def _filled_count(cells: Sequence[str]) -> int:
    return len([cell for cell in cells if cell])


def _heads_columns(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    with_several = [row for row in below if len(row) > 1]
    return _filled_count(cells) > 1 and 2 * len(with_several) > len(below)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading).casefold()


def _match(name: str, header: Sequence[str], columns: Columns) -> dict[str, int]:
    """The position in ``header`` of each column that it has."""
    plain = [_plain(heading) for heading in header]
    found = {}
    for column, others in columns.items():
        present = [heading for heading in map(_plain, (column, *others)) if heading in plain]
        if present:
            found[column] = plain.index(present[0])
            if plain.count(present[0]) > 1:
                raise ReelseekError(f"{name} has two columns named '{header[found[column]]}'.")
    return found


def _has_bare_quotes(text: str) -> bool:
    """Whether a tab-separated cell opens with a quote that does not close where the cell ends."""
    opening, closed_cell = r'(^|\t)"', r'([^"]|"")*+"(\t|$)'
    return bool(re.search(f"{opening}(?!{closed_cell})", text, re.MULTILINE))


def _split(path: Path, lines: list[str], start: int, separator: str) -> Iterator[tuple[str, list[str]]]:
    text = "\n".join(lines[start:])
    # Tab-separated files are often written with no quoting, so a quote there may be part of the text.
    quoting: Any = csv.QUOTE_NONE if separator in "\t\0" and _has_bare_quotes(text) else csv.QUOTE_MINIMAL
    reader = csv.reader(io.StringIO(text), delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield f"'{path}', line {line}", [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise ReelseekError(f"'{path}', line {line}: a quote is stray or not closed ({error}).") from error


def _rows_below(header: _Header, found: dict[str, int], columns: Columns) -> Iterator[Row]:
    headings = [heading.strip() for heading in header.cells]
    for place, cells in header.body():
        if not any(cells) or cells == headings:
            continue
        if any(cells[len(headings) :]):
            raise ReelseekError(
                f"{place}: {len(cells)} cells under {len(headings)} headings. Quote text that holds the separator."
            )
        cells += [""] * (len(headings) - len(cells))
        yield Row(place, {column: cells[found[column]] if column in found else "" for column in columns})


def _records(table: Table, required: Columns) -> list[Any]:
    if not isinstance(table, Path):
        return frame_records(table)
    if table.suffix.lower() == ".parquet":
        return parquet_records(table)
    values = json_values(table, read_text(table))
    return _unwrap(table_name(table), values[0], required) if len(values) == 1 else values


def _unwrap(name: str, value: Any, required: Columns) -> list[Any]:
    """The records in a JSON list, in a list under some key, or in a mapping of first column to second."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    for records in ([value], *value.values()):
        holds_records = isinstance(records, list) and records and isinstance(records[0], dict)
        if holds_records and len(_match(name, list(records[0]), required)) == len(required):
            return records
    return [dict(zip(required, pair, strict=False)) for pair in value.items()]


def _from_records(name: str, records: list[Any], columns: Columns, required: Columns) -> list[Row] | None:
    rows: list[Row] = []
    keys_by_header: dict[tuple[str, ...], dict[str, str]] = {}
    for number, item in enumerate(records, 1):
        record = item if isinstance(item, dict) else {next(iter(required)): item}
        header = tuple(record)
        if header not in keys_by_header:
            keys_by_header[header] = {column: header[at] for column, at in _match(name, header, columns).items()}
        keys = keys_by_header[header]
        if not rows and not required.keys() <= keys.keys():
            return None
        cells: dict[str, Any] = {column: record[keys[column]] if column in keys else None for column in columns}
        if any(isinstance(cell, dict) for cell in cells.values()):
            return None
        # A list in one cell, such as a video's captions, stands for a row each.
        listed = next((column for column, cell in cells.items() if isinstance(cell, list)), None)
        for each in [{**cells, listed: cell} for cell in cells[listed]] if listed else [cells]:
            strings = {column: "" if cell is None else str(cell).strip() for column, cell in each.items()}
            if any(strings.values()):
                rows.append(Row(f"{name}, record {number}", strings))
    return rows


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write rows so that a spreadsheet shows text as text and never runs it as a formula."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    with atomic(path) as aside, aside.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, rows[0] if rows else []))
        writer.writerows(map(inert, row.values()) for row in rows)
