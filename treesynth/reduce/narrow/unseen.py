"""Stand-ins for rows that the model has not seen.

Training rows sit further from the decision boundary than new rows do, so agreement on them flatters.
A new row differs from the training set about as much as a training row differs from its neighbours.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from treesynth.ir.ensemble import Ensemble
from treesynth.ir.interpret import Interpreter

_SEEDS = 12_000
_NEIGHBOURS = 8
_SPREAD = 0.6  # of the gap to a neighbour
_SPREAD_RANGE = 0.8  # some rows stray much further, as those from a new source do
_CLOSE_SHARE = 0.04  # the share of rows within one temperature of another class
_LEAST_CHANCE = 0.02
_CHUNK = 20_000


@dataclass(frozen=True)
class Unseen:
    """Mostly rows near the boundary. The weights undo that choice, and sum to one."""

    x: np.ndarray
    weights: np.ndarray
    totals: np.ndarray


class Perturber:
    def __init__(self, model: Ensemble, rows: np.ndarray, seed: int) -> None:
        self._model, self._interpreter = model, Interpreter(model)
        self._random = np.random.default_rng(seed)
        self._rows = rows[self._random.permutation(len(rows))[:_SEEDS]]
        tested = list(model.cuts())
        self._seen = {
            index: np.unique(rows[np.isfinite(rows[:, index]), index])
            for index in tested
            if model.features[index].categories is None and np.isfinite(rows[:, index]).any()
        }
        ranks = rankdata(np.nan_to_num(self._rows[:, tested], nan=np.inf), axis=0)
        search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(ranks) - 1), algorithm="brute")
        self._neighbours = search.fit(ranks).kneighbors(return_distance=False)
        margins = model.margins(self._interpreter.totals(self._draw(_CHUNK))) / model.scale
        apart = margins[margins > 0]
        self.temperature = float(np.quantile(apart, _CLOSE_SHARE)) if len(apart) else 1.0
        """The margin, in totals, within which a row counts as close to the boundary."""

    def _draw(self, count: int) -> np.ndarray:
        random = self._random
        seeds = random.integers(len(self._rows), size=count)
        own = self._rows[seeds]
        other = self._rows[
            self._neighbours[seeds, random.integers(self._neighbours.shape[1], size=count)]
        ]
        # Categories and missing values cannot be jittered, so they are sometimes swapped.
        rows = np.where(random.random(own.shape) < _SPREAD / 2, other, own)
        spread = _SPREAD * random.lognormal(0, _SPREAD_RANGE, count)
        for index, seen in self._seen.items():
            with np.errstate(invalid="ignore"):
                moved = own[:, index] + (other[:, index] - own[:, index]) * random.normal(0, spread)
            # Sensors repeat values, and thresholds sit right on them, so rows keep to seen values.
            nearest = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, moved)]
            rows[:, index] = np.where(np.isfinite(moved), nearest, rows[:, index])
        return rows

    def sample(self, count: int) -> Unseen:
        """About so many rows, kept from many more."""
        parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        while sum(len(part[0]) for part in parts) < count:
            rows = self._draw(_CHUNK)
            totals = self._interpreter.totals(rows)
            distance = self._model.margins(totals) / self._model.scale / self.temperature
            chance = np.maximum(_LEAST_CHANCE, 1 / (1 + distance**2))
            kept = self._random.random(len(rows)) < chance
            parts.append((rows[kept], 1 / chance[kept], totals[kept]))
        x, weights, totals = map(np.concatenate, zip(*parts))
        return Unseen(x, weights / weights.sum(), totals)
