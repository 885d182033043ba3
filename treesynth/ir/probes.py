"""Rows built to sit on and beside a model's thresholds."""

import numpy as np

from treesynth.ir.ensemble import Ensemble
from treesynth.ir.ports import Float, carries_missing, last_rank


def probe_rows(ensemble: Ensemble, *, missing: bool = True, most: int | None = None) -> np.ndarray:
    """Rows in which each feature takes the value on and the value past every one of its cuts.

    Features vary at once and independently, so the rows also wander down many paths. A feature
    with a port also takes the port's two ends. With `most`, cuts beyond that many are sampled.
    """
    random = np.random.default_rng(0)
    choices = {}
    for index, cuts in ensemble.cuts().items():
        feature = ensemble.features[index]
        if feature.categories is not None:
            values = np.arange(len(feature.categories) + 1.0)
        else:
            port = feature.port or Float.of(ensemble.cast)
            ranks = last_rank(port, cuts if len(cuts) else np.zeros(1), ensemble.cast)
            ends = np.array(port.ranks if feature.port else (), dtype=np.int64)
            values = port.value(np.clip(np.r_[ranks, ranks + 1, ends], *port.ranks))
        if missing and (feature.port is None or carries_missing(feature.port)):
            values = np.r_[values, np.full(1 + len(values) // 16, np.nan)]
        choices[index] = values
    count = max([256, *map(len, choices.values())])
    rows = np.zeros((min(count, most or count), len(ensemble.features)))
    for index, values in choices.items():
        rows[:, index] = random.permutation(np.resize(values, count))[: len(rows)]
    return rows
