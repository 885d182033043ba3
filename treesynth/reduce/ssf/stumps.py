"""From a forest's nodes to stumps: the balance score, the selection, and the multi-hot encoding."""

from collections.abc import Iterable, Sequence

import numpy as np

from treesynth.ir.ensemble import LEAF, Ensemble, Test
from treesynth.ir.interpret import Interpreter


def node_balances(forest: Ensemble, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each test node's signal, and its smaller side's share of the rows that reach it."""
    signals, scores = [], []
    for tree, leaves in zip(forest.trees, Interpreter(forest).leaves(x).T):
        rows = np.bincount(leaves, minlength=len(tree.signal))
        inner = np.flatnonzero(tree.signal != LEAF)
        yes, no = tree.yes[inner], tree.no[inner]
        while not np.array_equal(rows[inner], both := rows[yes] + rows[no]):
            rows[inner] = both  # one level up with each pass
        signals.append(tree.signal[inner])
        scores.append(np.minimum(rows[yes], rows[no]) / np.maximum(both, 1))
    return np.concatenate(signals), np.concatenate(scores)


def stumps_at(forest: Ensemble, signals: np.ndarray) -> list[Test]:
    """The distinct tests among some nodes' signals."""
    tests = (forest.signals[signal] for signal in np.unique(signals))
    return distinct(test for test in tests if isinstance(test, Test))


def balanced_stumps(forest: Ensemble, x: np.ndarray, balance: float) -> list[Test]:
    signals, scores = node_balances(forest, x)
    return stumps_at(forest, signals[scores >= balance])


def distinct(stumps: Iterable[Test]) -> list[Test]:
    return sorted(set(stumps), key=lambda t: (t.feature, t.cuts, t.missing, t.below))


def moved(stump: Test, cuts: np.ndarray) -> Test:
    """The stump with its cuts somewhere else. Two that land together cancel."""
    places, counts = np.unique(cuts, return_counts=True)
    return Test(stump.feature, tuple(places[counts % 2 == 1].tolist()), stump.missing, stump.below)


def multi_hot(forest: Ensemble, stumps: Sequence[Test], x: np.ndarray) -> np.ndarray:
    """Each stump's answer for each row, on values as the forest sees them."""
    return Interpreter(forest.replace(signals=tuple(stumps), trees=())).signals(x)
