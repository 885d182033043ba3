"""A table's columns and labels, as a model's features and classes."""

import logging
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from treesynth.errors import UserError, suggest
from treesynth.ir.ensemble import Feature, Label
from treesynth.rows.table import Rows

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sample:
    """Rows as a model sees them: a float64 column per feature, and class indices or values."""

    x: np.ndarray
    y: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: np.ndarray | slice) -> "Sample":
        return Sample(self.x[rows], None if self.y is None else self.y[rows])


def loose(text: str) -> str:
    """LightGBM turns spaces into underscores, and people vary letter case and final full stops."""
    return (
        re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", text).strip()).casefold().rstrip(".")
    )


def find_columns(names: Sequence[str], wanted: Sequence[str]) -> list[int | None]:
    """Each wanted name's column: the one so named, or else the only spare one that is nearly so."""
    exact, taken = {name: index for index, name in enumerate(names)}, set(wanted)
    near: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        if name not in taken:
            near.setdefault(loose(name), []).append(index)
    spare = {name: found[0] for name, found in near.items() if len(found) == 1}
    return [exact[name] if name in exact else spare.pop(loose(name), None) for name in wanted]


def named_column(rows: Rows, name: str) -> int:
    (index,) = find_columns(rows.names, [name])
    if index is None:
        raise UserError(f"{rows.origin} has no column {name!r}; {suggest(name, rows.names)}")
    return index


def locate(
    rows: Rows, features: Sequence[Feature], named: bool, label: str | None
) -> tuple[list[int | None], pd.Series | None]:
    """Each feature's column, and the labels: by default the last column, unless it is a feature."""
    count = len(rows.names)
    label_column = None if label is None or rows.labels is not None else named_column(rows, label)
    if named and rows.named:
        columns = find_columns(rows.names, [feature.name for feature in features])
        if label_column is not None and label_column in columns:
            raise UserError(f"the label column {label!r} is one of the model's features")
        if label_column is None and count - 1 not in columns:
            label_column = count - 1
    else:
        if label_column is None and rows.labels is None and count == len(features) + 1:
            label_column = count - 1
        columns = [index for index in range(count) if index != label_column]
        if len(columns) != len(features):
            lacking = "the model's features" if rows.named else "its columns"
            raise UserError(
                f"{rows.origin} has {count} columns, and the model has {len(features)} features. "
                f"Since {lacking} have no names, give just the features in order, and the label if any"
            )
    if rows.labels is not None or label_column is None:
        return columns, rows.labels
    return columns, rows.column(label_column)


def _indices(rows: Rows, column: pd.Series, known: Sequence[Label]) -> np.ndarray:
    """Each cell's index among the known values: their count for another value, NaN for none."""
    by_text: dict[str, int] = {str(value).strip(): index for index, value in enumerate(known)}
    by_number: dict[float | None, int] = {}
    by_case: dict[str, list[int]] = {}
    for index, value in enumerate(known):
        by_number.setdefault(rows.number(value), index)
        by_case.setdefault(loose(str(value)), []).append(index)

    def find(cell: Any) -> float:
        text, number = str(cell).strip(), rows.number(cell)
        if text in by_text:
            return by_text[text]
        if number is not None:
            return number if np.isnan(number) else by_number.get(number, len(known))
        alike = by_case.get(loose(text), [])
        return alike[0] if len(alike) == 1 else len(known)

    codes, distinct = pd.factorize(column)
    return np.array([*map(find, distinct.tolist()), np.nan])[codes]


def feature_matrix(
    rows: Rows, features: Sequence[Feature], columns: Sequence[int | None], needed: Collection[int]
) -> np.ndarray:
    """The needed features' values. Other columns are not read, and are zero here."""
    matrix = np.zeros((len(rows), len(features)), order="F")
    for index in needed:
        feature, position = features[index], columns[index]
        column = rows.column(named_column(rows, feature.name) if position is None else position)
        if feature.categories is None:
            matrix[:, index] = rows.numbers(column)
        else:
            matrix[:, index] = _indices(rows, column, feature.categories)
    return matrix


def _composed(cell: Any) -> str:
    return unicodedata.normalize("NFC", str(cell).strip())


def distinct_labels(rows: Rows, column: pd.Series) -> tuple[Label, ...]:
    """The labels in sorted order: as numbers if all are numbers, and otherwise as written."""
    cells = column.dropna().unique().tolist()
    cells = [cell for cell in cells if str(cell).strip() not in ("", "?")]
    numbers = [rows.number(cell) for cell in cells]
    present = [number for number in numbers if number is not None and not np.isnan(number)]
    if None in numbers or any(
        str(cell).strip().isalpha() for cell, n in zip(cells, numbers) if n == n
    ):
        return tuple(
            sorted({cell if isinstance(cell, bool) else _composed(cell) for cell in cells})
        )
    whole = all(number.is_integer() for number in present)
    return tuple(sorted({int(number) if whole else number for number in present}))


def label_names(
    rows: Rows, column: pd.Series, classes: Sequence[Label], known: Sequence[Label] | None = None
) -> tuple[Label, ...]:
    """What the table calls each class. Numbered classes match other labels in sorted order."""
    for names in (known or classes, classes):
        if not (_indices(rows, column, names) == len(names)).any():
            return tuple(names)
    found = distinct_labels(rows, column)
    numbered = list(classes) == list(range(len(classes)))
    return found if numbered and len(found) == len(classes) else tuple(known or classes)


def label_vector(rows: Rows, column: pd.Series, names: Sequence[Label] | None) -> np.ndarray:
    """Class indices, or values when there are no classes."""
    labels = rows.numbers(column) if names is None else _indices(rows, column, names)
    wrong = ~np.isfinite(labels) if names is None else ~(labels < len(names))
    if wrong.any():
        row = int(wrong.argmax())
        cell = str(column.iloc[row])
        problem = "the label is missing"
        if names is not None and not np.isnan(labels[row]):
            problem = (
                f"{cell!r} is not one of the model's classes; {suggest(cell, map(str, names))}"
            )
        raise UserError(f"{rows.origin}, row {row + 1}, column {column.name!r}: {problem}")
    return labels if names is None else labels.astype(np.int64)


def labels_if_any(
    rows: Rows, column: pd.Series, names: Sequence[Label] | None, guessed: bool
) -> np.ndarray | None:
    """A last column that was only guessed to hold the labels may hold something else."""
    try:
        return label_vector(rows, column, names)
    except UserError as error:
        if not guessed or rows.labels is not None:
            raise
        logger.warning("Not using the last column as labels: %s", error)
        return None
