"""Weighted stumps as an Ensemble."""

import math
from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from treesynth.ir.ensemble import LEAF, Ensemble, Test, Tree


def logistic_regression(bits: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """The published head: a row of weights per stump and one for the bias, a column per total."""
    # One row of each class with no stump set keeps every class in the model, however rare.
    rows = np.pad(bits, ((0, classes), (0, not bits.shape[1]))).astype(np.float32)
    shift = rows.mean(axis=0)  # centred, the solver needs far fewer steps
    rows -= shift
    weights = np.r_[np.ones(len(y)), np.full(classes, 1e-3)]
    model = LogisticRegression(solver="newton-cg", tol=1e-3)
    model.fit(rows, np.r_[y, np.arange(classes)], sample_weight=weights)
    table = np.vstack([model.coef_.T[: bits.shape[1]], model.intercept_ - model.coef_ @ shift])
    return table.astype(np.float64)


def stump_forest(
    forest: Ensemble,
    stumps: Sequence[Test],
    weights: np.ndarray,
    scale: float = 1.0,
    threshold: float | None = None,
) -> Ensemble:
    """All of a class's stumps on one feature become one step function, so one operand of its sum."""
    features, trees = np.array([stump.feature for stump in stumps], dtype=int), []
    for output, column in enumerate(weights[:-1].T):
        for feature in np.unique(features[column != 0]):
            members = np.flatnonzero((features == feature) & (column != 0))
            answers = regions([stumps[member] for member in members.tolist()])[1]
            trees.append(_step_function(members, answers, answers @ column[members], output))
    return forest.replace(
        signals=tuple(stumps),
        trees=tuple(trees),
        bias=tuple(weights[-1].tolist()),
        scale=scale,
        link="sigmoid" if weights.shape[1] == 1 else "softmax",
        cutoff=0.0 if threshold is None else math.log(threshold / (1 - threshold)) / scale,
        tie="low",
    )


def regions(stumps: Sequence[Test]) -> tuple[np.ndarray, np.ndarray]:
    """One feature's cuts, and each stump's answer up to each cut, past the last, and if missing."""
    cuts = np.unique([cut for stump in stumps for cut in stump.cuts])
    values = np.r_[cuts, np.inf, np.nan]
    return cuts, np.array([stump(values) for stump in stumps]).T


def _step_function(
    signals: np.ndarray, answers: np.ndarray, values: np.ndarray, output: int
) -> Tree:
    """A search for the value's region: each node asks the stump that best halves those left."""
    nodes, asked, first_child = [np.arange(len(values))], [], []
    for left in nodes:
        first_child.append(len(nodes))
        best = np.abs(answers[left].mean(axis=0) - 0.5).argmin()
        yes = answers[left, best]
        if np.ptp(values[left]) and 0 < yes.sum() < len(yes):
            nodes += left[yes], left[~yes]
            asked.append(signals[best])
        else:
            asked.append(LEAF)
    first = np.array(first_child)
    return Tree.of(asked, first, first + 1, [values[left[0]] for left in nodes], (output,))
