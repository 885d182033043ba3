"""Cutting trees short, for a budget that even a few whole trees would exceed."""

from collections.abc import Iterator

import numpy as np

from treesynth.ir.ensemble import LEAF, Ensemble, Tree
from treesynth.ir.interpret import Interpreter

_LUTS_PER_NODE = 0.5  # from a quarter to two, by the width of the ports
_TREE_COUNTS = (48, 12, 3)


def forests_for(budget: int, forest: Ensemble, x: np.ndarray) -> Iterator[Ensemble]:
    """The forest at the depths at which many, several and a few of its trees might fit."""
    levels = [node_levels(tree) for tree in forest.trees]
    luts = np.cumsum(np.bincount(np.concatenate(levels))) / len(levels) * _LUTS_PER_NODE
    reached = Interpreter(forest).leaves(x).T
    for depth in sorted(
        {max(1, int((luts * count <= budget).sum()) - 1) for count in _TREE_COUNTS}
    ):
        trees = (_cut(*each, depth) for each in zip(forest.trees, levels, reached))
        yield forest.replace(trees=tuple(trees))


def node_levels(tree: Tree) -> np.ndarray:
    levels, inner = np.zeros(len(tree.signal), int), np.flatnonzero(tree.signal != LEAF)
    for node, yes, no in zip(inner.tolist(), tree.yes[inner].tolist(), tree.no[inner].tolist()):
        levels[yes] = levels[no] = levels[node] + 1
    return levels


def _cut(tree: Tree, levels: np.ndarray, reached: np.ndarray, depth: int) -> Tree:
    """A new leaf is the mean of the leaves below it, weighted by the rows that reach them."""
    rows = np.bincount(reached, minlength=len(levels)) + 1e-6 * (tree.signal == LEAF)
    values = tree.values.copy()
    for level in range(levels.max() - 1, depth - 1, -1):
        nodes = np.flatnonzero((levels == level) & (tree.signal != LEAF))
        yes, no = tree.yes[nodes], tree.no[nodes]
        rows[nodes] = rows[yes] + rows[no]
        share = (rows[yes] / rows[nodes])[:, None]
        values[nodes] = share * values[yes] + (1 - share) * values[no]
    kept = levels <= depth
    signal, numbers = np.where(levels < depth, tree.signal, LEAF), np.cumsum(kept) - 1
    yes, no = numbers[tree.yes[kept]], numbers[tree.no[kept]]
    return Tree.of(signal[kept], yes, no, values[kept], tree.outputs)
