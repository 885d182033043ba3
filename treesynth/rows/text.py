"""Delimited text as people save it: any common separator, a title above the header, blank rows."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from treesynth.errors import UserError

_SAMPLE_ROWS = 200
_SEPARATORS = "\t;|,"


def _records(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first records that hold anything, each with the number of lines before it."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    records, lines = [], 0
    for cells in islice(reader, _SAMPLE_ROWS):
        if any(cell.strip() for cell in cells):
            records.append((lines, cells))
        lines = reader.line_num
    return records


def _common_width(records: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """How many records have the commonest width, and that width."""
    widths = Counter(len(cells) for _, cells in records)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def is_title(cells: list[str], width: int) -> bool:
    """A title or a note fills a cell or two, where a header fills most."""
    return sum(bool(cell.strip()) for cell in cells) <= min(2, width // 2)


def _layout(head: str, path: Path) -> tuple[str, int, int]:
    """The separator, the number of columns, and the number of lines above the table."""
    parses = {separator: _records(head, separator) for separator in _SEPARATORS}
    shapes = {separator: _common_width(records) for separator, records in parses.items()}
    separator = max(shapes, key=lambda s: shapes[s][0] * (shapes[s][1] > 1))
    width = shapes[separator][1]
    for lines, cells in parses[separator]:
        if not is_title(cells, width) and not re.match(
            r"#|sep=", cells[0] if len(cells) != width else ""
        ):
            return separator, width, lines
    raise UserError(f"{path} holds no table")


def read_text(path: Path) -> pd.DataFrame:
    """Every cell from the header down, as text."""
    with pa.input_stream(path, compression="detect") as stream:
        content = stream.read()
    try:
        text = content.decode("utf-8-sig")
        separator, width, skipped = _layout(text[: 1 << 21], path)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}: not UTF-8 text; save the file as UTF-8 CSV"
        ) from None
    except csv.Error as error:
        raise UserError(f"{path} is not a table: {error}") from None
    ragged = []

    def judge(row: pa.csv.InvalidRow) -> str:
        if row.text.strip(separator + " \t\x1a"):
            ragged.append(row)
        return "error" if ragged else "skip"

    names = [str(index) for index in range(width)]
    try:
        table = pa.csv.read_csv(
            pa.BufferReader(content),
            pa.csv.ReadOptions(
                use_threads=False, block_size=1 << 24, skip_rows=skipped, column_names=names
            ),
            pa.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=judge
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise UserError(f"{path} is not a table: {error}") from None
        row = ragged[0]
        raise UserError(
            f"{path}, line {row.number}: {row.actual_columns} cells where the other rows have "
            f"{width}: {row.text[:60]!r}"
        ) from None
    return table.to_pandas(types_mapper=pd.ArrowDtype)
