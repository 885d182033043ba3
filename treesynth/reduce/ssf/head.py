"""Logistic regression with few weights, each a small whole number.

Each class in turn is a two-class problem against the others as they stand, solved by Newton's
method. Its Hessian also tells which stump to add next, and how to make up for a rounded weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from treesynth.ir.ensemble import Ensemble, Test
from treesynth.ir.ports import cast_values
from treesynth.reduce.ssf.model import regions

_RIDGE = 0.3
_BIAS_RIDGE = 1e-2
_LONGEST_STEP = 3.0  # in any one weight; Newton's method overshoots where the loss is flat
_SHORT_STEP = 0.5  # after which the weights are near enough
_NEWTON_STEPS = 6
_SETTLED = 1e-3  # a row this close to its label has no say in the next stump
_SHARED = 1.3  # the preference for a comparator that another class already pays for
_LEAST_GAIN = 2.0  # nats; less is what the best of many useless stumps gains
_ROUNDING_SWEEPS = 3


class Answers:
    """Every stump's answer for every row, kept as the region that each value falls in.

    Stumps are sorted by feature. One more, which is always true, carries the bias.
    """

    def __init__(self, forest: Ensemble, stumps: Sequence[Test], x: np.ndarray) -> None:
        self._tables, self._regions = [], []
        for feature in dict.fromkeys(stump.feature for stump in stumps):
            cuts, table = regions([stump for stump in stumps if stump.feature == feature])
            port, values = forest.features[feature].port, x[:, feature]
            values = cast_values(port.carry(values) if port else values, forest.cast)
            self._tables.append(table.T.astype(np.float32))
            self._regions.append(np.searchsorted(cuts, values) + np.isnan(values))
        self._tables.append(np.ones((1, 1), np.float32))
        self._regions.append(np.zeros(len(x), int))
        self._places = [(i, row) for i, table in enumerate(self._tables) for row in table]
        self._starts = np.cumsum([0] + [table.shape[1] for table in self._tables])
        cells = (np.array(self._regions).T + self._starts[:-1]).ravel()
        layout = np.ones(len(cells), np.float32), cells, np.arange(len(x) + 1) * len(self._tables)
        self._one_hot = sparse.csr_array(layout, shape=(len(x), self._starts[-1]))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, stump: int) -> np.ndarray:
        feature, answers = self._places[stump]
        return answers[self._regions[feature]]

    def sums(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each stump, the sum of `values` over those of some rows on which it is true."""
        parts = np.split(self._one_hot[rows].T @ values, self._starts[1:-1])
        return np.vstack([table @ part for table, part in zip(self._tables, parts)])


@dataclass
class _Total:
    """One class's stumps, with the bias first, and their answers as (stumps, rows)."""

    stumps: list[int]
    answers: np.ndarray
    weights: np.ndarray


class Head:
    def __init__(self, answers: Answers, y: np.ndarray, classes: int) -> None:
        self._answers, self._y, self._classes = answers, y, classes
        bias, shares = len(answers) - 1, np.log(np.bincount(y, minlength=classes) + 0.5)
        # Of two classes, the first has no total: its score stays at zero.
        self._totals = {
            k: _Total([bias], answers[bias][None], shares[[k]] - shares[0])
            for k in range(classes == 2, classes)
        }
        self._current = self._scores({k: total.weights for k, total in self._totals.items()})
        self._gains = dict.fromkeys(self._totals, np.inf)

    def add_weight(self) -> bool:
        """Give a stump to the class that gained most from its last. False once none would gain."""
        while self._gains[k := max(self._gains, key=self._gains.__getitem__)] > _LEAST_GAIN:
            total = self._totals[k]
            stump, self._gains[k] = self._best_stump(k, self._current)
            if self._gains[k] > _LEAST_GAIN:
                total.stumps.append(stump)
                total.answers = np.vstack([total.answers, self._answers[stump]])
                total.weights = np.r_[total.weights, 0]
                for _ in range(_NEWTON_STEPS):
                    before = total.weights
                    total.weights = self._newton(k, before, self._current)[0]
                    self._current[k] = total.weights.astype(np.float32) @ total.answers
                    if np.abs(total.weights - before).max() < _SHORT_STEP:
                        break
                return True
        return False

    def whole(self, limit: int) -> tuple[np.ndarray, float]:
        """Weights from `-limit` to `limit`, as (stumps and bias, totals), and what one is worth."""
        real = {k: total.weights for k, total in self._totals.items()}
        sizes = np.abs(np.concatenate([[1e-3], *(weights[1:] for weights in real.values())]))
        tries = [self._rounded(real, limit, size / limit) for size in np.quantile(sizes, (0.7, 1))]
        _, weights, step = min(tries, key=lambda tried: tried[0])
        table = np.zeros((len(self._answers), self._classes))
        for k, total in self._totals.items():
            table[total.stumps, k] = np.rint(weights[k] / step)
        return table[:, list(self._totals)], step

    def _rounded(
        self, real: dict[int, np.ndarray], limit: int, step: float
    ) -> tuple[float, dict[int, np.ndarray], float]:
        """Newton's method on the grid. Once a class is on it, only steps that help are kept."""
        weights, scores = dict(real), self._scores(real)
        for sweep in range(_ROUNDING_SWEEPS):
            for k, total in self._totals.items():
                margins = self._margins(k, scores)
                trial = _nearest(*self._newton(k, weights[k], scores), limit, step)
                score = trial.astype(np.float32) @ total.answers
                if not sweep or self._loss(k, margins + score - scores[k]) < self._loss(k, margins):
                    weights[k], scores[k] = trial, score
        loss = logsumexp(scores, axis=0) - scores[self._y, np.arange(len(self._y))]
        return float(loss.sum()), weights, step

    def _scores(self, weights: dict[int, np.ndarray]) -> np.ndarray:
        scores = np.zeros((self._classes, len(self._y)), np.float32)
        for k, total in self._totals.items():
            scores[k] = weights[k].astype(np.float32) @ total.answers
        return scores

    def _margins(self, k: int, scores: np.ndarray) -> np.ndarray:
        """The log odds of a class against all others."""
        others = np.delete(scores, k, axis=0)
        top = others.max(axis=0)
        return scores[k] - top - np.log(np.exp(others - top).sum(axis=0))

    def _loss(self, k: int, margins: np.ndarray) -> float:
        return float(np.logaddexp(0, np.where(self._y == k, -margins, margins)).sum())

    def _slopes(self, k: int, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        """The rows that still matter, and on each the loss's first and second derivative."""
        chances = expit(self._margins(k, scores))
        errors = chances - (self._y == k)
        rows = np.flatnonzero(np.abs(errors) > _SETTLED)
        return rows, errors[rows], (chances * (1 - chances))[rows]

    def _newton(
        self, k: int, weights: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights after one step, and the inverse Hessian."""
        rows, errors, curves = self._slopes(k, scores)
        answers, ridge = self._totals[k].answers[:, rows], _ridge(len(weights))
        inverse = np.linalg.inv((answers * curves) @ answers.T + np.diag(ridge))
        step = inverse @ (answers @ errors + ridge * weights)
        return weights - step / max(1, np.abs(step).max() / _LONGEST_STEP), inverse

    def _best_stump(self, k: int, scores: np.ndarray) -> tuple[int, float]:
        """The stump that would gain most once all of the class's weights had adapted to it."""
        total, (rows, errors, curves) = self._totals[k], self._slopes(k, scores)
        sums = self._answers.sums(rows, np.vstack([errors, total.answers[:, rows] * curves]).T)
        slopes, cross, ridge = sums[:, 0], sums[:, 1:], _ridge(len(total.stumps))
        explained = cross @ np.linalg.inv(cross[total.stumps] + np.diag(ridge))
        slopes = slopes - explained @ (slopes[total.stumps] + ridge * total.weights)
        curvature = np.maximum(cross[:, 0] - (explained * cross).sum(axis=1), 0) + _RIDGE
        gains = slopes**2 / curvature / 2
        gains[total.stumps] = 0
        merits = gains.copy()
        merits[[stump for other in self._totals.values() for stump in other.stumps]] *= _SHARED
        return (best := int(merits.argmax())), float(gains[best])


def _ridge(count: int) -> np.ndarray:
    return np.r_[_BIAS_RIDGE, np.full(count - 1, _RIDGE)]


def _nearest(weights: np.ndarray, inverse: np.ndarray, limit: int, step: float) -> np.ndarray:
    """Round the weights one by one, largest first, while those still free make up for each error."""
    weights = weights.copy()
    for index in [*(1 + np.argsort(-np.abs(weights[1:]), kind="stable")), 0]:
        whole = np.rint(weights[index] / step)
        error = weights[index] - step * (np.clip(whole, -limit, limit) if index else whole)
        pull = inverse[index] / inverse[index, index]
        weights -= error * pull
        inverse = inverse - np.outer(pull, inverse[index])
    return weights
