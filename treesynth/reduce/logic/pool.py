"""Which trees work well together: their order of merit, and their partition into groups."""

import numpy as np

from treesynth.reduce.logic.votes import Votes

_CHUNK_CELLS = 1 << 23
_RIDGE = 1e-6


class Pool:
    """A linear model of the labels given the votes, from which any subset of trees can be judged.

    A tree's *hint* about a row is how far the class shares, among all rows on which it votes
    alike, are from the overall shares.
    """

    def __init__(self, votes: Votes) -> None:
        self.votes, (rows, trees) = votes, votes.fitting.shape
        self._shares = np.bincount(votes.labels, minlength=votes.classes) / rows
        counts = np.tile(self._shares, (trees, votes.classes, 1))
        np.add.at(counts, (np.arange(trees), votes.fitting, votes.labels[:, None]), 1)
        self._hints = counts / counts.sum(axis=2, keepdims=True) - self._shares
        self._accuracy = (votes.fitting == votes.labels[:, None]).mean(axis=0)

        # The products of all hints with each other and, in the last place, with the labels.
        hints = np.concatenate([self._hints, [np.eye(votes.classes) - self._shares]])
        columns, step = np.c_[votes.fitting, votes.labels].T, _CHUNK_CELLS // hints[:, 0].size + 1
        self._products = _RIDGE * np.eye(trees + 1)
        for start in range(0, rows, step):
            part = hints[np.arange(trees + 1)[:, None], columns[:, start : start + step]]
            self._products += (flat := part.reshape(trees + 1, -1)) @ flat.T / rows

    def ranked(self, members: np.ndarray, most: int) -> list[int]:
        """Each next tree is the one that best explains what those before it left unexplained."""
        left, order = self._products[np.ix_(np.r_[members, -1], np.r_[members, -1])], list[int]()
        for _ in range(min(most, len(members))):
            merit = left[-1, :-1] * np.abs(left[-1, :-1]) / (np.diag(left)[:-1] + _RIDGE)
            merit[order] = -np.inf
            order.append(best := int(merit.argmax()))
            left = left - np.outer(left[best], left[best]) / left[best, best]
        return members[order].tolist()

    def expected(self, trees: list[int], votes: np.ndarray) -> np.ndarray:
        """Rough class probabilities for each row of these trees' votes."""
        weights = np.linalg.solve(self._products[np.ix_(trees, trees)], self._products[trees, -1])
        hints = (w * self._hints[tree, column] for w, tree, column in zip(weights, trees, votes.T))
        return sum(hints, self._shares)

    def partition(self, count: int, strategy: str, seed: int) -> list[np.ndarray]:
        """Groups whose sizes differ by one at most."""
        trees = len(self._accuracy)
        laps, seats = np.divmod(np.arange(trees), count)
        turns = np.where(laps % 2, count - 1 - seats, seats)  # there and back, so no group leads
        if strategy == "random":
            order = np.random.default_rng(seed).permutation(trees)
        elif strategy == "balanced":
            order = np.argsort(-self._accuracy, kind="stable")
        else:
            order = self._draft(turns)
        return [np.sort(order[turns == group]) for group in range(count)]

    def _draft(self, turns: np.ndarray) -> np.ndarray:
        """In its turn, a group takes the tree whose errors overlap least with its own."""
        products = self._products
        overlap = products[:-1, :-1] - products[-1, :-1] - products[:-1, -1:]
        costs, order = np.tile(np.diag(overlap), (turns.max() + 1, 1)), []
        for group in turns:
            order.append(best := costs[group].argmin())
            costs[group] += 2 * overlap[best]
            costs[:, best] = np.inf
        return np.array(order)
