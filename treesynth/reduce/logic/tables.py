"""The truth table from some trees' votes to the label's bits, ready for Espresso.

Espresso minimises cubes, not inputs, and slows sharply with their number. So each output first
picks the few input bits that it needs.
"""

import numba
import numpy as np

from treesynth.reduce.logic.codes import Code
from treesynth.reduce.logic.espresso import Cube
from treesynth.reduce.logic.pool import Pool

_MOST_INPUTS = 12  # per output
_PRIOR_ROWS = 4.0  # what the pool's linear model counts for, against the labels of a rare input
_TIE_ROWS = 0.3  # an entry that wins fewer rows than this is a don't-care
_VARIANTS = 20_000  # rows
_SWAPPED = 0.3  # the share of a variant's votes that other trees cast
_SHARPNESS = 4  # so that inputs are chosen to get the class right, not its probability
_NOISE = 1e-3  # an input must remove this share of an output's error


@numba.njit(cache=True, nogil=True)
def _errors(cells, size, bits, gains, repeats):  # type: ignore[no-untyped-def]
    """For each input that could split the cells, the leave-one-out squared error of cell means."""
    errors = np.zeros(len(bits))
    for candidate in range(len(bits)):
        sums = np.zeros((2 * size, 3))
        for row, gain in enumerate(gains):
            cell = 2 * cells[row] + bits[candidate, row]
            sums[cell, 0] += repeats[row]
            sums[cell, 1] += repeats[row] * gain
            sums[cell, 2] += repeats[row] * gain * gain
        for cell in range(len(sums)):
            rows, total, squares = sums[cell]
            if rows:
                others = rows - 0.9  # a lone row is predicted as zero
                errors[candidate] += squares - 2 * (total**2 - squares) / others
                errors[candidate] += ((rows - 2) * total**2 + squares) / others**2
    return errors


def _support(
    bits: np.ndarray, gains: np.ndarray, repeats: np.ndarray
) -> tuple[list[int], np.ndarray]:
    """A greedy choice of inputs, and each row's cell in their table, first input highest."""
    support, cells, error = list[int](), np.zeros(len(gains), np.int64), np.inf
    while len(support) < min(_MOST_INPUTS, len(bits)):
        errors = _errors(cells, 1 << len(support), bits, gains, repeats)
        errors[support] = np.inf
        if errors[best := int(errors.argmin())] >= error * (1 - _NOISE):
            break
        support.append(best)
        cells, error = 2 * cells + bits[best], errors[best]
    return support, cells


def _patterns(pool: Pool, trees: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct rows of votes, how often each occurs, and the belief in each class given it."""
    votes = _with_variants(pool, trees)
    which = np.zeros(len(votes), np.int64)
    for column in votes.T:
        keys = which * pool.votes.classes + column
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    counts, labels = _PRIOR_ROWS * pool.expected(trees, votes[first]), pool.votes.labels
    np.add.at(counts, (which[: len(labels)], labels), 1)
    counts = np.maximum(counts, 0) ** _SHARPNESS
    return votes[first], np.bincount(which), counts / counts.sum(axis=1, keepdims=True)


def _with_variants(pool: Pool, trees: list[int]) -> np.ndarray:
    """The trees' votes on each row, then on copies in which other trees cast some of the votes.

    Real rows are too few to show all the ways in which several trees can disagree.
    """
    votes, random = pool.votes.fitting, np.random.default_rng(trees)
    rows = np.arange(min(_VARIANTS, 10 * len(votes)))[:, None] % len(votes)
    shape = (len(rows), len(trees))
    voters = np.where(random.random(shape) < _SWAPPED, random.choice(votes.shape[1], shape), trees)
    return np.vstack([votes[:, trees], votes[rows, voters]])


def input_bits(votes: np.ndarray, code: Code) -> np.ndarray:
    """The votes' code words side by side, as (rows, inputs)."""
    return code.words[votes].reshape(len(votes), -1)


def truth_table(pool: Pool, trees: list[int], code: Code) -> list[Cube]:
    """Rows that cannot conflict: each sets one output, for one setting of that output's inputs."""
    votes, repeats, beliefs = _patterns(pool, trees)
    bits = np.ascontiguousarray(input_bits(votes, code).T)
    words, rows = code.words[beliefs.argmax(axis=1)], np.arange(len(beliefs))

    # A class is right only if its whole word is. So each output in turn is fitted to the rows
    # that it can win or lose, given the others; a second sweep knows what those really do.
    tables = {}
    for output in list(range(code.width)) * min(2, code.width):
        worth = []
        for setting in (False, True):
            words[:, output] = setting
            worth.append(beliefs[rows, code.decode(words)])
        support, cells = _support(bits, gains := worth[1] - worth[0], repeats)
        won = np.bincount(cells, gains * repeats)
        words[:, output], tables[output] = won[cells] > 0, (support, won)

    cubes = []
    for output, (support, won) in tables.items():
        for cell in np.flatnonzero(np.abs(won) >= _TIE_ROWS):
            inputs = _marks(len(bits), dict(zip(support, f"{cell:0{len(support)}b}")))
            cubes.append((inputs, _marks(code.width, {output: "01"[int(won[cell] > 0)]})))
    return cubes


def _marks(length: int, given: dict[int, str]) -> str:
    return "".join(given.get(place, "-") for place in range(length))
