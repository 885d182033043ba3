"""What every importer needs to turn a library's node arrays into an Ensemble."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from treesynth.errors import UserError
from treesynth.ir.ensemble import LEAF, Ensemble, Feature, Label, Signal, Test, Tree


@dataclass(frozen=True)
class Imported:
    """An Ensemble, with the source library's own answers to check it against."""

    ensemble: Ensemble
    library: str
    named: bool
    """Whether the model knows its features' names."""
    outputs: Callable[[np.ndarray], np.ndarray]
    """Probabilities (the second one alone for two classes) or values."""
    labels: Callable[[np.ndarray], np.ndarray] | None = None
    takes_missing: bool = True
    bags: Callable[[np.ndarray], np.ndarray | None] = lambda rows: None
    """How often each tree drew each of these rows, if they are the training rows of a bagged model."""


class Builder:
    """Collects trees, sharing equal tests between them."""

    def __init__(self) -> None:
        self._tests: dict[Test, int] = {}
        self.trees: list[Tree] = []

    @property
    def signals(self) -> tuple[Signal, ...]:
        return tuple(self._tests)

    def add_tree(
        self,
        test_at: Callable[[int], Test | None],
        yes: Sequence[int],
        no: Sequence[int],
        values: np.ndarray,
        outputs: Iterable[int],
    ) -> None:
        """Walk from node 0, so that unreachable nodes drop out. `test_at` is None at a leaf."""
        order, signals, first_child = [0], [], []
        for node in order:
            test = test_at(node)
            signals.append(self._tests.setdefault(test, len(self._tests)) if test else LEAF)
            first_child.append(len(order))
            if test:
                order += yes[node], no[node]
            if len(order) > len(values):
                raise UserError("the model is damaged: one of its trees has a cycle")
        first = np.array(first_child)
        self.trees.append(Tree.of(signals, first, first + 1, values[order], tuple(outputs)))


def at_most(feature: int, threshold: float, missing: bool) -> Test:
    """`x <= threshold`. An infinite threshold only tells missing from present."""
    if math.isinf(threshold):
        return Test(feature, (), missing, below=threshold > 0)
    return Test(feature, (threshold,), missing)


def just_under(value: float) -> float:
    return math.nextafter(value, -math.inf)


def whole_numbers(feature: int, members: Iterable[int], missing: bool, floor: float) -> Test:
    """True where a number, with its fraction dropped, is a member. Zero starts just past `floor`."""
    inside = set(members)
    edges = sorted(inside ^ {member + 1 for member in inside})
    return Test(feature, tuple(just_under(e) if e else floor for e in edges), missing, below=False)


def also_missing(test: Test, low: float, high: float) -> Test:
    """The test with the values from `low` to `high` treated as missing."""
    before, after = test(np.array([just_under(low), math.nextafter(high, math.inf)]))
    cuts = [cut for cut in test.cuts if cut < just_under(low)]
    cuts += [just_under(low)] * bool(before != test.missing) + [high] * bool(after != test.missing)
    cuts += [cut for cut in test.cuts if cut > high]
    return Test(test.feature, tuple(cuts), test.missing, test.below)


def plain(values: Iterable[Any]) -> tuple[Label, ...]:
    """Labels or categories as Python's own numbers and strings."""
    items = (value.item() if isinstance(value, np.generic) else value for value in values)
    return tuple(item if isinstance(item, Label) else str(item) for item in items)


def make_features(
    count: int, names: Sequence[str] | None, categories: dict[int, tuple[Label, ...]] | None = None
) -> tuple[Feature, ...]:
    given = [f"x{index}" for index in range(count)] if names is None else names
    return tuple(Feature(str(name), (categories or {}).get(i)) for i, name in enumerate(given))


def categorical_frame(features: Sequence[Feature], rows: np.ndarray) -> pd.DataFrame:
    """Rows as a library takes them. A category that the model does not know becomes missing."""
    columns: dict[str, Any] = {}
    for feature, values in zip(features, rows.T):
        columns[feature.name] = values
        if feature.categories is not None:
            codes = np.where(values < len(feature.categories), values, -1).astype(int)
            columns[feature.name] = pd.Categorical.from_codes(codes, pd.Index(feature.categories))
    return pd.DataFrame(columns)


def as_one_total(trees: Iterable[Tree]) -> tuple[Tree, ...]:
    """Two classes with a score each, as the second score less the first."""
    signs = np.array([-1.0, 1.0])
    return tuple(t.with_values(t.values @ signs[list(t.outputs)], (0,)) for t in trees)
