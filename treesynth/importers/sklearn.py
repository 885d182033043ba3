"""scikit-learn's trees, forests and both kinds of gradient boosting."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble as ensembles
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.tree import BaseDecisionTree
from sklearn.utils import get_tags

from treesynth.errors import UserError
from treesynth.importers.builder import (
    Builder,
    Imported,
    at_most,
    categorical_frame,
    make_features,
    plain,
)
from treesynth.ir.ensemble import Ensemble, Feature, Label, Link, Test

_FORESTS = (
    ensembles.RandomForestClassifier,
    ensembles.RandomForestRegressor,
    ensembles.ExtraTreesClassifier,
    ensembles.ExtraTreesRegressor,
)
_BOOSTED = (ensembles.GradientBoostingClassifier, ensembles.GradientBoostingRegressor)
_HISTOGRAM = (ensembles.HistGradientBoostingClassifier, ensembles.HistGradientBoostingRegressor)
SUPPORTED = (BaseDecisionTree, *_FORESTS, *_BOOSTED, *_HISTOGRAM)

_LINKS: dict[str, tuple[Link, float]] = {
    "IdentityLink": ("identity", 1.0),
    "LogLink": ("exp", 1.0),
    "LogitLink": ("sigmoid", 1.0),
    "HalfLogitLink": ("sigmoid", 2.0),
    "MultinomialLogit": ("softmax", 1.0),
}


def _add_tree(builder: Builder, tree: Any, values: np.ndarray, outputs: Iterable[int]) -> None:
    left, feature = tree.children_left.tolist(), tree.feature.tolist()
    threshold, missing = tree.threshold.tolist(), tree.missing_go_to_left.astype(bool).tolist()

    def test_at(node: int) -> Test | None:
        return None if left[node] < 0 else at_most(feature[node], threshold[node], missing[node])

    builder.add_tree(test_at, left, tree.children_right.tolist(), values, outputs)


def _features(model: Any, categories: dict[int, Any] | None = None) -> tuple[Feature, ...]:
    return make_features(
        model.n_features_in_, getattr(model, "feature_names_in_", None), categories
    )


def _classes(model: Any) -> tuple[Label, ...] | None:
    return plain(model.classes_) if is_classifier(model) else None


def _averaged(model: Any) -> Ensemble:
    if model.n_outputs_ != 1:
        raise UserError(f"the model predicts {model.n_outputs_} targets; compile one per target")
    members, classes, builder = getattr(model, "estimators_", [model]), _classes(model), Builder()
    two = len(classes or ()) == 2
    for member in members:
        values = member.tree_.value[:, 0, int(two) :]
        _add_tree(builder, member.tree_, values, range(values.shape[1]))
    return Ensemble(
        features=_features(model),
        signals=builder.signals,
        trees=tuple(builder.trees),
        bias=(0.0,) * values.shape[1],
        classes=classes,
        scale=1 / len(members),
        cutoff=len(members) / 2 * two,
        cast="float32",
    )


def _summed(model: Any, builder: Builder, bias: np.ndarray, **rest: Any) -> Ensemble:
    name = type(model._loss.link).__name__
    if name not in _LINKS:
        raise UserError(f"the model's loss has the link {name}, which is not supported")
    link, scale = _LINKS[name]
    return Ensemble(
        signals=builder.signals,
        trees=tuple(builder.trees),
        bias=tuple(bias.ravel().tolist()),
        classes=_classes(model),
        link=link,
        scale=scale,
        **rest,
    )


def _boosted(model: Any) -> Ensemble:
    if not isinstance(model.init_, str | DummyClassifier | DummyRegressor):
        raise UserError(f"boosting from init={type(model.init_).__name__} is not supported")
    builder = Builder()
    for (_, output), member in np.ndenumerate(model.estimators_):
        _add_tree(builder, member.tree_, member.tree_.value[:, 0] * model.learning_rate, [output])
    bias = model._raw_predict_init(np.zeros((1, model.n_features_in_)))
    return _summed(model, builder, bias, features=_features(model), tie="high", cast="float32")


def _histogram(model: Any) -> Ensemble:
    columns, categories = list(range(model.n_features_in_)), {}
    if model._preprocessor is not None:
        # The model's own encoder moves the categorical columns to the front.
        columns = np.argsort(~model.is_categorical_, kind="stable").tolist()
        known = model._preprocessor.named_transformers_["encoder"].categories_
        categories = {f: plain(c for c in found if c == c) for f, found in zip(columns, known)}

    def test_at(predictor: Any, index: int) -> Test | None:
        node = predictor.nodes[index]
        if node["is_leaf"]:
            return None
        feature, missing = columns[node["feature_idx"]], bool(node["missing_go_to_left"])
        if not node["is_categorical"]:
            return at_most(feature, float(node["num_threshold"]), missing)
        words, count = predictor.raw_left_cat_bitsets[node["bitset_idx"]], len(categories[feature])
        members = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little")[:count])
        return Test.among(feature, members.tolist() + [count] * missing, missing)

    builder = Builder()
    for predictors in model._predictors:
        for output, predictor in enumerate(predictors):
            left, right = predictor.nodes["left"].tolist(), predictor.nodes["right"].tolist()
            values = predictor.nodes["value"]
            builder.add_tree(partial(test_at, predictor), left, right, values, [output])
    return _summed(
        model, builder, model._baseline_prediction, features=_features(model, categories)
    )


def _bags(model: Any, rows: np.ndarray) -> np.ndarray | None:
    if not getattr(model, "bootstrap", False) or getattr(model, "_n_samples", 0) != len(rows):
        return None
    counts = np.array([np.bincount(s, minlength=len(rows)) for s in model.estimators_samples_])
    # Other rows, or these in another order, would fill the first tree's leaves differently.
    tree = model.estimators_[0].tree_
    reached = tree.apply(rows[counts[0] > 0].astype(np.float32))
    filled, leaves = np.bincount(reached, minlength=tree.node_count), tree.children_left < 0
    return counts if np.array_equal(filled[leaves], tree.n_node_samples[leaves]) else None


def import_model(model: Any) -> Imported:
    if not any(hasattr(model, part) for part in ("tree_", "estimators_", "_predictors")):
        raise UserError(f"this {type(model).__name__} is not fitted; call its fit() first")
    if isinstance(model, _HISTOGRAM):
        ensemble = _histogram(model)
    else:
        ensemble = _boosted(model) if isinstance(model, _BOOSTED) else _averaged(model)

    def ask(method: Callable, rows: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # about feature names that it never had
            return method(categorical_frame(ensemble.features, rows))

    def outputs(rows: np.ndarray) -> np.ndarray:
        if ensemble.classes is None:
            return ask(model.predict, rows)
        return ask(model.predict_proba, rows)[:, -len(ensemble.bias) :]

    return Imported(
        ensemble,
        library="scikit-learn",
        named=hasattr(model, "feature_names_in_"),
        outputs=outputs,
        labels=partial(ask, model.predict),
        takes_missing=get_tags(model).input_tags.allow_nan,
        bags=partial(_bags, model),
    )
