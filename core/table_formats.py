"""The library call that reads each kind of table other than separated text."""

import datetime
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reelseek.core.errors import ReelseekError, first_line


def workbook_sheets(path: Path) -> Iterator[tuple[str, list[list[str]]]]:
    """The name and rows of each sheet that Excel shows."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as workbook:
            for sheet in workbook.sheets_metadata:
                if sheet.visible == SheetVisibleEnum.Visible:
                    rows = workbook.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                    yield sheet.name, [[_as_typed(cell) for cell in cells] for cells in rows]
    except CalamineError as error:
        raise ReelseekError(f"Cannot read '{path}' as a spreadsheet: {first_line(error)}") from error


def _as_typed(cell: object) -> str:
    """Spreadsheets and pandas keep the id 7 as 7.0."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell).strip()


def parquet_records(path: Path) -> list[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        return pyarrow.parquet.read_table(path).to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise ReelseekError(f"Cannot read '{path}' as Parquet: {first_line(error)}") from error


def frame_records(frame: Any) -> list[Any]:
    """A pandas DataFrame's rows. An index with a name counts as a column."""
    import pandas

    if not isinstance(frame, pandas.DataFrame):
        raise ReelseekError(f"Expected a table's path or a DataFrame, not {type(frame).__name__}.")
    if any(name and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()

    def plain(cell: Any) -> Any:
        if pandas.api.types.is_list_like(cell):
            return list(cell)
        return None if pandas.isna(cell) else _as_typed(cell)

    return [{str(name): plain(cell) for name, cell in row.items()} for row in frame.to_dict("records")]


def json_values(path: Path, text: str) -> list[Any]:
    """The one value of a JSON file, or the many of JSON Lines."""
    # Numbers stay as they were typed: 1.10 is an id, not 1.1.
    decoder, next_value = json.JSONDecoder(parse_int=str, parse_float=str), re.compile(r"\S")
    values, start = [], next_value.search(text)
    try:
        while start:
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
            start = next_value.search(text, end)
    except (ValueError, RecursionError) as error:
        raise ReelseekError(f"'{path}' is not valid JSON: {error}.") from error
    return values
