"""Splitting Stump Forests, after Alkhoury and Welke (2024).

A forest's balanced nodes become stumps, and logistic regression weighs them. `--balance` gives that
as published. Otherwise a search keeps the few stumps that matter, with weights of a few bits.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile, tee

import numpy as np
from threadpoolctl import threadpool_limits

from treesynth.errors import UserError
from treesynth.ir.ensemble import Ensemble, Test
from treesynth.ir.interpret import Interpreter
from treesynth.reduce.search import (
    Candidate,
    Search,
    Split,
    all_rows,
    split_rows,
    with_declared_ports,
)
from treesynth.reduce.ssf.grid import on_grids
from treesynth.reduce.ssf.head import Answers, Head
from treesynth.reduce.ssf.model import logistic_regression, stump_forest
from treesynth.reduce.ssf.stumps import balanced_stumps, multi_hot
from treesynth.reduce.task import Reduction, Task

logger = logging.getLogger(__name__)

DEFAULT_LOSS = 2.0
_LEAST_BALANCE = 0.05  # the lowest that the paper tries
_PORT_BITS = (6, 9)  # a test of six bits is one LUT; skewed features need more
_WEIGHT_LIMITS = (1, 3, 7)
_GROWTH = 1.25  # in the count of weights, from one design to the next
_MOST_WEIGHTS = 4096
_MOST_CELLS = 1 << 29  # in the published form's table of rows by stumps

_Weights = tuple[np.ndarray, float]


@threadpool_limits.wrap(1)  # the matrices are small, and sums must not depend on the count of cores
def reduce(task: Task) -> Reduction:
    split, options = split_rows(task), task.options
    forest, search = with_declared_ports(task), Search(task, split, DEFAULT_LOSS)
    x, y = (column[split.fitting] for column in task.labelled())
    classes = len(forest.classes or ())
    stumps = balanced_stumps(forest, x, options.balance or _LEAST_BALANCE)

    def fits(candidate: Candidate) -> bool:
        return options.max_bytes is None or candidate.facts["bytes"] <= options.max_bytes

    if options.balance is not None:
        if len(stumps) * len(x) > _MOST_CELLS:
            raise UserError(
                f"--balance {options.balance:g} keeps {len(stumps):,} stumps, too many to weigh: "
                "raise it, start from a smaller forest, or leave it out to search"
            )
        weights = logistic_regression(multi_hot(forest, stumps, x), y, classes)
        search.follow(filter(fits, [_candidate(task, split, forest, stumps, (weights, 1.0))]))
    else:
        for bits in _PORT_BITS:
            logger.info("Weighing stumps on ports of up to %d bits", bits)
            ported, rounded = on_grids(forest, stumps, all_rows(task), bits)
            heads = _growing(Head(Answers(ported, rounded, x), y, classes))
            for limit, copy in zip(_WEIGHT_LIMITS, tee(heads, len(_WEIGHT_LIMITS))):
                path = (_candidate(task, split, ported, rounded, head[limit]) for head in copy)
                search.follow(takewhile(fits, path))
    if not search.started:
        raise UserError(
            f"no design fits in --max-bytes {options.max_bytes}: "
            f"each stump takes {stump_bytes(classes)} bytes"
        )
    return search.result()


def stump_bytes(classes: int) -> int:
    """The memory for one node, as the paper counts it."""
    return 17 + 4 * classes


def _growing(head: Head) -> Iterator[dict[int, _Weights]]:
    """Ever more weights, each time trained for every limit on their size."""
    count = shown = 0
    while count < _MOST_WEIGHTS and head.add_weight():
        count += 1
        if count >= shown * _GROWTH:
            shown = count
            yield {limit: head.whole(limit) for limit in _WEIGHT_LIMITS}
    if count > shown or not count:
        yield {limit: head.whole(limit) for limit in _WEIGHT_LIMITS}


def _candidate(
    task: Task, split: Split, forest: Ensemble, stumps: Sequence[Test], weighted: _Weights
) -> Candidate:
    weights, scale = weighted
    used = np.flatnonzero(weights[:-1].any(axis=1))
    kept = [stumps[index] for index in used.tolist()]
    ensemble = stump_forest(forest, kept, weights[np.r_[used, -1]], scale, task.options.threshold)
    facts = {
        "stumps": {"kept": len(kept), "forest_nodes": forest.nodes},
        "compression": len(kept) / forest.nodes,
        "weights": {
            "not_zero": int(np.count_nonzero(weights[:-1])),
            "largest": float(np.abs(weights[:-1]).max(initial=0)),
        },
        "bytes": len(kept) * stump_bytes(len(forest.classes or ())),
    }
    size = replace(task, train=split.judges[:1], validation=None).estimate(ensemble)
    return Candidate(ensemble, Interpreter(ensemble).predict(split.judges.x), size, facts)
