"""The index of the first of the largest scores, by a tournament."""

from collections.abc import Sequence

import numpy as np

from treesynth.ir.circuit import Greater, Wire, Word
from treesynth.lower.builder import Builder, bits_of, widened

_TABLE_BITS = 6


def _match(builder: Builder, left: Word, right: Word) -> tuple[Wire, Word]:
    """Whether the right score wins, and the winning score."""
    if len(left) + len(right) <= _TABLE_BITS:
        b, a = np.divmod(np.arange(1 << len(left) + len(right)), 1 << len(left))
        (wins,) = builder.table("argmax_wins", left + right, (b > a)[:, None])
        return wins, builder.table("argmax_score", left + right, bits_of(np.maximum(a, b)))
    width = max(len(left), len(right))
    (wins,) = builder.add("argmax_wins", Greater(widened(right, width), widened(left, width)), 1)
    return wins, builder.select("argmax_score", (wins,), [left, right])


def argmax(builder: Builder, scores: Sequence[Word]) -> Word:
    """Neighbours meet in each round, so the outcome of round `n` is bit `n` of the index."""
    players: list[tuple[Word, Word]] = [(score, ()) for score in scores]
    while len(players) > 1:
        winners = []
        for (left, left_index), (right, right_index) in zip(players[::2], players[1::2]):
            wins, score = _match(builder, left, right)
            index = builder.select("argmax_class", (wins,), [left_index, right_index])
            winners.append((score, (*index, wins)))
        players = winners + [(score, (*index, 0)) for score, index in players[2 * len(winners) :]]
    return players[0][1]
