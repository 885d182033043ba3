"""Tests on a port, as plain logic: Yosys would put `x < constant` on a costly carry chain."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from treesynth.ir.circuit import AndOr, Wire, Word, Xor
from treesynth.lower.builder import Builder
from treesynth.lower.codes import CodeSet, contains

_TABLE_BITS = 6
_DENSE_TABLE_BITS = 10
_CHAIN_STEPS = 4  # longer words are halved, to keep the path short


def at_most(builder: Builder, name: str, word: Word, limits: Iterable[int]) -> dict[int, Wire]:
    """`word <= limit` for each limit. Limits share the comparisons of their high and low parts."""
    wanted = sorted(set(limits))
    if not wanted:
        return {}
    if len(word) <= builder.fabric.lut_inputs:
        rows = np.arange(1 << len(word))[:, None] <= np.array(wanted)
        return dict(zip(wanted, builder.table(name, word, rows)))
    # One LUT takes the low part's answer, and as many more bits as it has inputs left.
    step = builder.fabric.lut_inputs - 1
    long = len(word) > 1 + step * (1 + _CHAIN_STEPS)
    crowded = len(word) > 2 * step + 2 and len(wanted) >> len(word) // 2  # so halves are shared
    split = len(word) // 2 if long or crowded else len(word) - step
    ones = (1 << split) - 1
    partial = [limit for limit in wanted if limit & ones != ones]
    highs = {limit >> split for limit in wanted} | {(limit >> split) - 1 for limit in partial}
    high = at_most(builder, name, word[split:], highs)
    low = at_most(builder, name, word[:split], (limit & ones for limit in partial))
    groups = [(high[(c >> split) - 1], high[c >> split], low[c & ones]) for c in partial]
    joined = dict(zip(partial, builder.lanes(name, AndOr, groups)))
    return {limit: joined.get(limit, high[limit >> split]) for limit in wanted}


def _compared(builder: Builder, name: str, word: Word, sets: list[CodeSet]) -> dict[CodeSet, Wire]:
    """Each set as the parity of comparisons, one per flip.

    Flips that many sets share, such as the start of the missing code, are combined only once.
    """
    uses = Counter(flip for codes in sets for flip in codes if flip)
    limit = at_most(builder, name, word, (flip - 1 for flip in uses))
    wires, pairs, shared = {}, {}, dict[CodeSet, Wire]()
    for codes in sets:
        own = min((flip for flip in codes if flip), key=uses.__getitem__)
        wires[codes] = limit[own - 1]
        if rest := tuple(flip for flip in codes if flip not in (0, own)):
            if rest not in shared:
                shared[rest] = builder.fold(name, [limit[f - 1] for f in rest], np.logical_xor)
            pairs[codes] = wires[codes], shared[rest]
    wires |= zip(pairs, builder.lanes(name, Xor, list(pairs.values())))
    # The parity is false on the highest code, where a set with an odd number of flips is true.
    return {codes: builder.invert(w) if len(codes) % 2 else w for codes, w in wires.items()}


def members(builder: Builder, name: str, word: Word, sets: Sequence[CodeSet]) -> list[Wire]:
    """For each set of codes, whether the word is in it."""
    tables: dict[int, list[CodeSet]] = {}
    wide = []
    for codes in dict.fromkeys(sets):
        ignored = min(
            ((flip & -flip).bit_length() - 1 for flip in codes if flip), default=len(word)
        )
        if len(word) - ignored <= (_DENSE_TABLE_BITS if len(codes) > 4 else _TABLE_BITS):
            tables.setdefault(min(ignored, max(0, len(word) - _TABLE_BITS)), []).append(codes)
        else:
            wide.append(codes)
    wires = _compared(builder, name, word, wide)
    for ignored, group in tables.items():
        values = np.arange(1 << len(word) - ignored)
        rows = [contains(tuple(flip >> ignored for flip in codes), values) for codes in group]
        wires |= zip(group, builder.table(name, word[ignored:], np.array(rows).T))
    return [wires[codes] for codes in sets]
