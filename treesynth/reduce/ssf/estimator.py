"""Splitting Stump Forests as a scikit-learn classifier, and their encoding as a transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from treesynth.errors import UserError, suggest
from treesynth.ir.interpret import Interpreter
from treesynth.reduce.estimator import ForestEstimator, ReducedForestClassifier
from treesynth.reduce.ssf.stumps import distinct, moved, multi_hot, node_balances, stumps_at

_SELECTIONS = ("balanced", "random", "lowest")


class StumpForestClassifier(ReducedForestClassifier):
    """Logistic regression on stumps from a forest. The parameters are options of `--method ssf`."""

    method = "ssf"

    def __init__(
        self,
        forest: Any = None,
        *,
        balance: float | None = None,
        max_loss: float | None = None,
        max_luts: int | None = None,
        max_bytes: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.forest = forest
        self.balance = balance
        self.max_loss = max_loss
        self.max_luts = max_luts
        self.max_bytes = max_bytes
        self.random_state = random_state

    def predict_proba(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        chances = Interpreter(self.ensemble_).outputs(rows)
        return np.c_[1 - chances, chances] if chances.shape[1] == 1 else chances


class StumpEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ForestEstimator):
    """One bit for each distinct test among a forest's nodes that score at least `balance`.

    `decimals` rounds the thresholds first. For comparison, `selection` can take as many nodes at
    "random", or those that score "lowest". Fitting sets `stumps_`.
    """

    def __init__(
        self,
        forest: Any = None,
        *,
        balance: float = 0.3,
        decimals: int | None = None,
        selection: str = "balanced",
        random_state: Any = None,
    ) -> None:
        self.forest = forest
        self.balance = balance
        self.decimals = decimals
        self.selection = selection
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        if self.selection not in _SELECTIONS:
            hint = suggest(str(self.selection), _SELECTIONS)
            raise UserError(f"there is no selection {self.selection!r}; {hint}")
        task = self._task(X, y, method="ssf", balance=self.balance)
        signals, scores = node_balances(task.forest, task.labelled()[0])
        order = {
            "balanced": np.argsort(-scores, kind="stable"),
            "lowest": np.argsort(scores, kind="stable"),
            "random": np.random.default_rng(task.options.seed).permutation(len(scores)),
        }[self.selection]
        stumps = stumps_at(task.forest, signals[order[: (scores >= self.balance).sum()]])
        if self.decimals is not None:
            stumps = distinct(moved(stump, np.round(stump.cuts, self.decimals)) for stump in stumps)
        self._source, self.stumps_, self._n_features_out = task.forest, stumps, len(stumps)
        return self

    def transform(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return multi_hot(self._source, self.stumps_, rows).astype(np.uint8)
