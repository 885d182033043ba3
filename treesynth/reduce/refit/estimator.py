"""Refitting as scikit-learn estimators."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from treesynth.ir.interpret import Interpreter
from treesynth.reduce import reduce
from treesynth.reduce.estimator import ForestEstimator, ReducedForestClassifier


class RefitClassifier(ReducedForestClassifier):
    """A network of LUT-sized tables, within `max_luts` or `max_loss` (by default one point).

    `class_weight` maps labels to weights, and `aim` is "accuracy" or "balanced-accuracy".
    """

    method = "refit"

    def __init__(
        self,
        forest: Any = None,
        *,
        max_luts: int | None = None,
        max_loss: float | None = None,
        family: str = "xilinx",
        class_weight: Mapping[Any, float] | None = None,
        aim: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.forest = forest
        self.max_luts = max_luts
        self.max_loss = max_loss
        self.family = family
        self.class_weight = class_weight
        self.aim = aim
        self.random_state = random_state


class RefitRegressor(RegressorMixin, ForestEstimator):
    """The same for values. A point of loss is 0.01 of R squared.

    Fitting sets `ensemble_` and `facts_`, and `treesynth.compile` takes the fitted estimator.
    """

    def __init__(
        self,
        forest: Any = None,
        *,
        max_luts: int | None = None,
        max_loss: float | None = None,
        family: str = "xilinx",
        random_state: Any = 0,
    ) -> None:
        self.forest = forest
        self.max_luts = max_luts
        self.max_loss = max_loss
        self.family = family
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        budget = {"max_luts": self.max_luts, "max_loss": self.max_loss, "family": self.family}
        reduction = reduce(self._task(X, y, method="refit", **budget))
        self.ensemble_, self.facts_ = reduction.ensemble, reduction.facts
        return self

    def predict(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return Interpreter(self.ensemble_).predict(rows)
