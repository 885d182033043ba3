"""What a table's columns are, when there is no model to say."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from treesynth.errors import UserError, suggest
from treesynth.ir.ensemble import Feature, Label
from treesynth.rows.matching import distinct_labels, loose, named_column
from treesynth.rows.table import Rows

MOST_CLASSES = 256
MOST_CATEGORIES = 1000
_MOST_NUMBERED_CLASSES = 50  # more whole numbers than this are quantities
_TASKS = ("classification", "regression")
_ROW_NAME = re.compile(r"|unnamed: 0|index|(.*[ _])?(id|timestamp)", re.I)


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]
    classes: tuple[Label, ...] | None
    label: str | None


def _spelled_once(rows: Rows, column: pd.Series) -> tuple[Label, ...]:
    """The column's values. `Low` beside `low` may be a slip or a difference, so it is refused."""
    values, first = distinct_labels(rows, column), dict[str, str]()
    for value in values:
        if (
            isinstance(value, str)
            and len(value) > 1
            and first.setdefault(loose(value), value) != value
        ):
            raise UserError(
                f"column {column.name!r} has both {first[loose(value)]!r} and {value!r}: "
                "spell them alike if they mean the same, and further apart if not"
            )
    return values


def _feature(rows: Rows, column: pd.Series) -> Feature:
    name, advice = str(column.name), "remove it, or pass --ignore with its name"
    if rows.is_numeric(column):
        values = rows.numbers(column)
        counts_up = len(values) > 20 and (np.diff(values) == 1).all()
        if (
            rows.named
            and (counts_up or _ROW_NAME.fullmatch(name))
            and len(np.unique(values)) == len(values)
        ):
            raise UserError(
                f"column {name!r} looks like a row number or a time, not a feature: {advice}"
            )
        return Feature(name)
    categories = _spelled_once(rows, column)
    if len(categories) > min(MOST_CATEGORIES, max(20, len(column) // 2)):
        raise UserError(
            f"column {name!r} has {len(categories)} different texts, such as {categories[0]!r}, "
            f"so it looks like a name or a time, not a feature: {advice}"
        )
    return Feature(name, categories)


def _classes(rows: Rows, column: pd.Series, task: str | None) -> tuple[Label, ...] | None:
    if task not in (None, *_TASKS):
        raise UserError(f"there is no task {task!r}; {suggest(task, _TASKS)}")
    labels = _spelled_once(rows, column)
    if task is None and rows.is_numeric(column) and len(labels) > 2:
        if len(labels) > _MOST_NUMBERED_CLASSES or (rows.numbers(column) % 1 > 0).any():
            return None
    if task == "regression":
        return None
    if not 2 <= len(labels) <= MOST_CLASSES:
        raise UserError(
            f"the label column {column.name!r} has {len(labels)} different values, and there must "
            f"be 2 to {MOST_CLASSES} classes; name another column with --label"
        )
    return labels


def infer_schema(
    rows: Rows, label: str | None, task: str | None, ignore: tuple[str, ...]
) -> Schema:
    skipped = {named_column(rows, name) for name in ignore}
    if skipped and not rows.named:
        raise UserError(f"--ignore needs column names, and {rows.origin} has no header")
    labels = rows.labels
    if labels is None:
        position = len(rows.names) - 1 if label is None else named_column(rows, label)
        labels, label = rows.column(position), rows.names[position]
        skipped.add(position)
    features = [_feature(rows, rows.column(i)) for i in range(len(rows.names)) if i not in skipped]
    if not features:
        raise UserError(f"{rows.origin} has no column besides the label")
    return Schema(tuple(features), _classes(rows, labels, task), label)
