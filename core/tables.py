"""Tables and lists as people save them. Every cell stays a string."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.files import atomic

MAX_TEXT_BYTES = 2 << 30
_SEPARATORS = ",\t;|"
_HEADER_WITHIN_LINES = 30

Columns = Mapping[str, Sequence[str]]
"""Each wanted column, with the other headings that it goes by."""

VIDEO_HEADINGS = ("video", "video_name", "videoid", "vid", "clip", "clip_id", "file", "filename", "path", "id")


@dataclass(frozen=True)
class Row:
    """One record. ``place`` locates it for error messages, such as ``'a.csv', line 3``."""

    place: str
    cells: dict[str, str]


def read_text(path: Path) -> str:
    if not path.exists() or path.is_dir():
        raise ReelseekError(f"No such file: '{path}'.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ReelseekError(f"'{path}' is over the {MAX_TEXT_BYTES >> 30} GiB limit for text files.")
    if path.suffix.lower() in (".xls", ".xlsx", ".ods", ".numbers"):
        raise ReelseekError(f"'{path}' is a spreadsheet. Save it as 'CSV UTF-8'.")
    content = path.read_bytes()
    try:
        return re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ReelseekError(f"'{path}', line {line}: not UTF-8 text. Save the file as UTF-8.") from error


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    """The place and stripped text of each line that holds more than separators."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip().strip(_SEPARATORS + ' "'):
            yield f"'{path}', line {number}", line.strip()


def read_table(path: Path, required: Columns, optional: Columns | None = None) -> list[Row]:
    """Read CSV, TSV, JSON, JSON Lines or Parquet. Optional columns that are absent read as ``""``."""
    rows = find_table(path, required, optional)
    if rows is None:
        raise ReelseekError(f"'{path}' needs a header row with these columns: {', '.join(required)}.")
    return rows


def find_table(path: Path, required: Columns, optional: Columns | None = None) -> list[Row] | None:
    """Like ``read_table``, but ``None`` where the file has no such header."""
    columns = {**required, **(optional or {})}
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson", ".parquet"):
        return _from_records(path, _records(path, required), columns, required)
    lines = read_text(path).split("\n")
    for start, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            header = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            found = _match(path, header, columns)
            if required.keys() <= found.keys():
                body = _split(path, lines, start + 1, separator if len(header) > 1 else "\0")
                return list(_from_cells(body, header, found, columns))
    return None


def read_list(path: Path, column: str, headings: Sequence[str]) -> list[str]:
    """The entries of a plain list, one a line, or of one column of a table."""
    rows = find_table(path, {column: headings})
    if rows is not None:
        return [row.cells[column] for row in rows if row.cells[column]]
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson", ".parquet"):
        raise ReelseekError(f"'{path}' needs a column named '{column}'.")
    entries = (line.rstrip(_SEPARATORS) for _, line in numbered_lines(path))
    # Spreadsheets quote a cell that holds a separator.
    return [e[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', e) else e for e in entries]


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading).casefold()


def _match(path: Path, header: Sequence[str], columns: Columns) -> dict[str, int]:
    plain = [_plain(heading) for heading in header]
    found = {}
    for column, others in columns.items():
        if name := next((name for name in map(_plain, (column, *others)) if name in plain), None):
            if plain.count(name) > 1:
                raise ReelseekError(f"'{path}' has two columns named '{header[plain.index(name)]}'.")
            found[column] = plain.index(name)
    return found


def _split(path: Path, lines: list[str], start: int, separator: str) -> Iterator[tuple[str, list[str]]]:
    text = "\n".join(lines[start:])
    # Tab-separated files are often written with no quoting, so a quote there may be part of the text.
    literal = separator in "\t\0" and re.search(r'(^|\t)"(?!([^"]|"")*+"(\t|$))', text, re.MULTILINE)
    quoting: Any = csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL
    reader = csv.reader(io.StringIO(text), delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield f"'{path}', line {line}", [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise ReelseekError(f"'{path}', line {line}: a quote is stray or not closed ({error}).") from error


def _from_cells(
    body: Iterator[tuple[str, list[str]]], header: list[str], found: dict[str, int], columns: Columns
) -> Iterator[Row]:
    header = [heading.strip() for heading in header]
    for place, cells in body:
        if not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]):
            raise ReelseekError(
                f"{place}: {len(cells)} cells under {len(header)} headings. Quote text that holds the separator."
            )
        cells += [""] * (len(header) - len(cells))
        yield Row(place, {column: cells[found[column]] if column in found else "" for column in columns})


def _records(path: Path, required: Columns) -> list[Any]:
    if path.suffix.lower() == ".parquet":
        import pyarrow
        import pyarrow.parquet

        try:
            return pyarrow.parquet.read_table(path).to_pylist()
        except (pyarrow.ArrowException, OSError) as error:
            raise ReelseekError(f"Cannot read '{path}' as Parquet: {first_line(error)}") from error
    # Numbers stay as they were typed: 1.10 is an id, not 1.1.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    text, values, position = read_text(path), [], 0
    next_value = re.compile(r"\S")
    try:
        while start := next_value.search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise ReelseekError(f"'{path}' is not valid JSON: {error}.") from error
    return _unwrap(path, values[0], required) if len(values) == 1 else values


def _unwrap(path: Path, value: Any, required: Columns) -> list[Any]:
    """The records in a JSON list, in a list under some key, or in a mapping of first column to second."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    for records in ([value], *value.values()):
        holds_records = isinstance(records, list) and records and isinstance(records[0], dict)
        if holds_records and len(_match(path, list(records[0]), required)) == len(required):
            return records
    return [dict(zip(required, pair, strict=False)) for pair in value.items()]


def _from_records(path: Path, records: list[Any], columns: Columns, required: Columns) -> list[Row] | None:
    rows: list[Row] = []
    keys_by_header: dict[tuple[str, ...], dict[str, str]] = {}
    for number, item in enumerate(records, 1):
        record = item if isinstance(item, dict) else {next(iter(required)): item}
        header = tuple(record)
        if header not in keys_by_header:
            keys_by_header[header] = {name: header[at] for name, at in _match(path, header, columns).items()}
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
                rows.append(Row(f"'{path}', record {number}", strings))
    return rows


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write rows so that a spreadsheet shows text as text and never runs it as a formula."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    with atomic(path) as aside, aside.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, rows[0] if rows else []))
        writer.writerows(map(inert, row.values()) for row in rows)
