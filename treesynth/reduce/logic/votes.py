"""The class that each tree gives each row, as if it had never seen that row."""

from dataclasses import dataclass

import numpy as np

from treesynth.errors import UserError
from treesynth.ir.ensemble import Ensemble, Tree
from treesynth.ir.interpret import Interpreter
from treesynth.reduce.search import Split
from treesynth.reduce.task import Task


@dataclass(frozen=True)
class Votes:
    node_classes: list[np.ndarray]
    """For each tree, the class at each node. Only those of leaves mean anything."""
    fitting: np.ndarray
    """As (rows, trees)."""
    labels: np.ndarray
    """Of the fitting rows."""
    judging: np.ndarray
    classes: int


def _node_classes(forest: Ensemble, tree: Tree, reached: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A boosted tree has no class of its own, so each leaf takes that of most rows in it."""
    if forest.link == "identity" and len(tree.outputs) == len(forest.bias):
        return forest.decide(tree.values * len(forest.trees) + forest.bias)
    counts = np.tile(np.bincount(y) / len(y), (len(tree.signal), 1))
    np.add.at(counts, (reached, y), 1)
    return counts.argmax(axis=1)


def _out_of_bag(votes: np.ndarray, y: np.ndarray, drawn: np.ndarray, seed: int) -> np.ndarray:
    """The votes, with the trees made as fallible on the rows that they drew as on the others.

    Deep trees are perfect on their own rows, which would make any one of them look enough. So a
    right vote there can give way to the wrong vote of a random tree that did not draw the row.
    """
    random = np.random.default_rng(seed)
    strangers = (~drawn).sum(axis=1, keepdims=True)
    places = (random.random(votes.shape) * strangers).astype(int)
    picked = np.take_along_axis(np.argsort(drawn, axis=1, kind="stable"), places, axis=1)
    stand_ins, right = np.take_along_axis(votes, picked, axis=1), votes == y[:, None]
    lucky = drawn & right & (stand_ins != y[:, None])

    # One rate for all trees: a rate for each would carry its luck over to the held-out rows.
    excess = right[drawn].sum() - right[~drawn].sum() * drawn.sum() / max(1, (~drawn).sum())
    return np.where(lucky & (random.random(votes.shape) * lucky.sum() < excess), stand_ins, votes)


def collect_votes(task: Task, split: Split) -> Votes:
    forest, (x, y), fitted = task.forest, task.labelled(), len(split.fitting)
    rows = split.fitting if split.held is None else np.r_[split.fitting, split.held]
    interpreter = Interpreter(forest)
    reached = interpreter.leaves(x[rows]).T
    node_classes = [
        _node_classes(forest, tree, leaves[:fitted], y[split.fitting])
        for tree, leaves in zip(forest.trees, reached)
    ]

    def votes_at(reached: np.ndarray) -> np.ndarray:
        return np.array([c[leaves] for c, leaves in zip(node_classes, reached)], np.int16).T

    votes = votes_at(reached)
    if task.bags is not None:
        votes = _out_of_bag(votes, y[rows], task.bags[:, rows].T > 0, task.options.seed)
    elif _memorised(votes, y[rows], forest):
        raise UserError(
            "every tree is right on every row of --data, which cannot tell the trees apart: give "
            "--data rows that the forest was not trained on, or train it with bootstrap samples"
        )
    judging = votes[fitted:]
    if split.held is None:
        judging = votes_at(interpreter.leaves(split.judges.x).T)
    return Votes(node_classes, votes[:fitted], y[split.fitting], judging, len(forest.classes or ()))


def _memorised(votes: np.ndarray, y: np.ndarray, forest: Ensemble) -> bool:
    """Small trees that are always right have an easy task, and large ones have learnt by heart."""
    trees = len(forest.trees)
    return trees > 1 and forest.nodes > 15 * trees and (votes == y[:, None]).mean() > 0.999
