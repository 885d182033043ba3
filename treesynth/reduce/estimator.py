"""What the methods' scikit-learn estimators share: train a forest, reduce it, and predict."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_regressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from treesynth.errors import UserError
from treesynth.importers import import_model
from treesynth.importers.builder import make_features, plain
from treesynth.ir.interpret import Interpreter
from treesynth.options import Options
from treesynth.reduce import reduce
from treesynth.reduce.task import Task
from treesynth.rows.matching import Sample


class ForestEstimator(BaseEstimator):
    """Starts from `forest`: a random forest by default, or any model that treesynth imports.

    Wrap a forest in `FrozenEstimator` to use it as it was trained.
    """

    forest: Any
    random_state: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _task(self, X: Any, y: Any, **options: Any) -> Task:
        """Train the forest, and set `forest_` and any `classes_`."""
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        regresses = is_regressor(self)
        targets = y.astype(np.float64) if regresses else self._class_indices(y)
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)

        default = RandomForestRegressor if regresses else RandomForestClassifier
        forest = default() if self.forest is None else clone(self.forest)
        if isinstance(forest, FrozenEstimator):
            self.forest_ = forest.estimator
        else:
            if forest.get_params().get("random_state", seed) is None:
                forest.set_params(random_state=seed)
            self.forest_ = forest.fit(X, targets if regresses else y)
        imported = import_model(self.forest_)
        model = imported.ensemble
        classes = None if regresses else plain(self.classes_)
        if model.classes != classes or len(model.features) != X.shape[1]:
            raise UserError("the forest must be a model of the same columns and the same target")
        if any(feature.categories for feature in model.features):
            raise UserError("an estimator takes numbers only; treesynth.compile takes categories")
        features = make_features(X.shape[1], getattr(self, "feature_names_in_", None))
        return Task(
            model.replace(features=features),
            Sample(X, targets),
            bags=imported.bags(X),
            options=Options.of(options | {"seed": int(seed)}),
        )

    def _class_indices(self, y: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise UserError("the labels hold only one class, and there must be at least two")
        return indices

    def _rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")


class ReducedForestClassifier(ClassifierMixin, ForestEstimator):
    """A subclass names its `method`, and its other parameters are fields of `Options`.

    Fitting sets `ensemble_`, the reduced model, and `facts_`, what it gained and lost.
    `treesynth.compile` takes the fitted estimator.
    """

    method: str

    def fit(self, X: Any, y: Any) -> Self:
        options = self.get_params(deep=False)
        del options["forest"], options["random_state"]
        reduction = reduce(self._task(X, y, method=self.method, **options))
        self.ensemble_, self.facts_ = reduction.ensemble, reduction.facts
        return self

    def predict(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self.classes_[Interpreter(self.ensemble_).predict(rows)]
