"""The one reader of rows. Cells stay as they were written until a model says what it needs."""

import os
import re
import zipfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treesynth.errors import UserError
from treesynth.rows.text import is_title, read_text

MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "null", "none")
_LABEL_NAMES = ("label", "class", "target")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?|true|false", re.I)
_FIGURE = "[-+(]?[0-9][0-9.,' \u00a0\u202f]*[0-9][-)%]?"  # a number as accountants write it
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a thousand and more, or three decimals


@dataclass(frozen=True)
class Rows:
    """A table. Without a header, columns are matched by position."""

    frame: pd.DataFrame | np.ndarray
    names: tuple[str, ...]
    named: bool
    origin: str = "the rows"
    decimal_comma: bool = False
    labels: pd.Series | None = None
    """Labels that came apart from the table, as in `(X, y)`."""

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, index: int) -> pd.Series:
        if isinstance(self.frame, np.ndarray):
            return pd.Series(self.frame[:, index], name=self.names[index], copy=False)
        return self.frame.iloc[:, index].rename(self.names[index])

    def _parse(self, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """The numbers in a column, and which cells hold other text."""
        if pd.api.types.is_numeric_dtype(column.dtype):
            return column.to_numpy(np.float64, na_value=np.nan), np.zeros(len(column), dtype=bool)
        cells = pa.array(column.astype(pd.StringDtype("pyarrow")))
        if not self.decimal_comma:
            try:
                return pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False), np.zeros(
                    len(column), bool
                )
            except pa.ArrowInvalid:
                pass
        codes, distinct = pd.factorize(column)
        values, other = np.full(len(distinct) + 1, np.nan), np.zeros(len(distinct) + 1, dtype=bool)
        for index, cell in enumerate(distinct.tolist()):
            value = self.number(cell)
            values[index], other[index] = np.nan if value is None else value, value is None
        return values[codes], other[codes]

    def number(self, cell: Any) -> float | None:
        """A cell's value: NaN if it is missing, and None if it is not a number."""
        text = str(cell).strip().lower().replace("\N{MINUS SIGN}", "-")
        if text in MISSING:
            return np.nan
        foreign_mark = ("." if self.decimal_comma and isinstance(cell, str) else ",") in text
        if foreign_mark or not _NUMBER.fullmatch(text):
            return None
        return float(text == "true") if text in ("true", "false") else float(text.replace(",", "."))

    def numbers(self, column: pd.Series) -> np.ndarray:
        values, other = self._parse(column)
        if other.any():
            row = int(other.argmax())
            cell = str(column.iloc[row])
            hint = "; write numbers with one decimal mark and no thousands separator"
            raise UserError(
                f"{self.origin}, row {row + 1}, column {column.name!r}: {cell[:40]!r} is not a number"
                + hint * bool(re.search(r"\d[.,' ]\d", cell))
            )
        return values

    def is_numeric(self, column: pd.Series) -> bool:
        """Mostly numbers. A stray word is then an error, not a reason to take them for categories."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            return False
        values, other = self._parse(column.iloc[:10_000])
        figures = column.iloc[:10_000][other].astype(str).str.fullmatch(_FIGURE).sum()
        return bool(other.sum() - figures <= np.count_nonzero(~np.isnan(values)) + figures)


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    def numeric(cell: str) -> bool:
        return cell.lower() in MISSING or bool(_NUMBER.fullmatch(cell))

    if first[-1].lower() in _LABEL_NAMES or (
        len(first) > 2 and first[:-1] == [str(i) for i in range(len(first) - 1)]
    ):
        return True
    columns = [
        i for i in range(len(first)) if 2 * sum(numeric(row[i]) for row in below) >= len(below)
    ]
    return 2 * sum(numeric(first[i]) for i in columns) <= len(columns)


def _uses_decimal_comma(cells: list[str]) -> bool:
    clear = [cell for cell in cells if _NUMBER.fullmatch(cell) and not _GROUPED.fullmatch(cell)]
    return any("," in cell for cell in clear) and not any("." in cell for cell in clear)


def _from_cells(cells: pd.DataFrame, origin: str) -> Rows:
    """A grid of text, with or without a header."""
    cells = cells.apply(lambda column: column.str.strip())
    filled = (cells != "").to_numpy(dtype=bool)
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0) | _between(filled.any(axis=0))]
    if cells.empty:
        raise UserError(f"{origin} holds no table")
    first, *below = cells.head(1000 if cells.shape[1] < 100 else 50).to_numpy(dtype=object).tolist()
    named = _is_header(first, below)
    names = tuple(first) if named else tuple(f"x{i}" for i in range(len(first)))
    comma = _uses_decimal_comma([cell for row in below + [first] * (not named) for cell in row])
    return Rows(cells.iloc[int(named) :], names, named, origin, comma)


def _between(filled: np.ndarray) -> np.ndarray:
    """Empty columns at the edges are padding; one between others is a column of missing values."""
    return np.maximum.accumulate(filled) & np.maximum.accumulate(filled[::-1])[::-1]


def _read_sheet(path: Path) -> pd.DataFrame:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, keep_default_na=False)
    filled = {name: sheet for name, sheet in sheets.items() if not sheet.empty}
    if len(filled) != 1:
        raise UserError(
            f"{path} has {len(filled)} sheets with data; save the table in a file of its own"
        )
    (sheet,) = filled.values()
    rows = (i for i, row in enumerate(sheet.to_numpy()) if not is_title(list(row), sheet.shape[1]))
    return sheet.iloc[next(rows, 0) :]


def _from_file(path: Path) -> Rows:
    path.open("rb").close()  # for the system's own words on a file that cannot be read
    try:
        match path.suffix.lower():
            case ".parquet":
                return _from_object(pd.read_parquet(path), str(path))
            case ".npy":
                return _from_object(np.load(path), str(path))
            case ".xlsx":
                return _from_cells(_read_sheet(path), str(path))
        return _from_cells(read_text(path), str(path))
    except UserError:
        raise
    except (ValueError, OSError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is damaged or is not a table: {error}") from error


def _from_object(table: Any, origin: str) -> Rows:
    if not isinstance(table, pd.DataFrame) and hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if isinstance(table, pd.DataFrame):
        if any(isinstance(name, str) for name in table.columns):
            return Rows(table, tuple(map(str, table.columns)), True, origin)
    else:
        table = np.asarray(table)
    if table.ndim != 2:
        raise UserError(
            f"{origin} must be a table with a row per sample, not of shape {table.shape}"
        )
    return Rows(table, tuple(f"x{i}" for i in range(table.shape[1])), False, origin)


def read_rows(source: Any) -> Rows:
    """From a path, a DataFrame, an array, or a pair `(X, y)`."""
    if isinstance(source, Rows):
        return source
    if (
        isinstance(source, tuple)
        and len(source) == 2
        and np.ndim(source[1]) == 1
        and np.ndim(source[0]) != 1
    ):
        rows, labels = read_rows(source[0]), pd.Series(np.asarray(source[1]), name="label")
        if len(labels) != len(rows):
            raise UserError(f"there are {len(rows)} rows but {len(labels)} labels")
        return Rows(rows.frame, rows.names, rows.named, rows.origin, rows.decimal_comma, labels)
    is_path = isinstance(source, str | os.PathLike)
    rows = _from_file(Path(source)) if is_path else _from_object(source, "the rows")
    if repeated := [name for name, count in Counter(rows.names).items() if count > 1]:
        raise UserError(f"{rows.origin} has more than one column named {repeated[0]!r}")
    if not len(rows):
        raise UserError(f"{rows.origin} has no rows")
    return rows
