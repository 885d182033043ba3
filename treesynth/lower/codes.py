"""Tests as sets of port codes.

A set is the sorted tuple of the codes at which membership flips, starting from outside. Codes count
up from zero: a signed port's top bit is inverted, and a float is read as its unsigned bit pattern.
"""

from bisect import bisect_right

import numpy as np

from treesynth.ir.ensemble import Ensemble
from treesynth.ir.ports import Fixed, Port, last_rank

CodeSet = tuple[int, ...]
NOTHING: CodeSet = ()
EVERYTHING: CodeSet = (0,)


def _up_to(port: Port, rank: int) -> set[int]:
    """The codes of all values up to a rank."""
    lowest, highest = port.ranks
    if rank < lowest:
        return set()
    if isinstance(port, Fixed):
        zero = 1 << port.bits - 1 if port.signed else 0
        # Spare codes never arrive. They go with the highest value, where they cost the least.
        end = (1 << port.bits) - zero if port.missing is None else port.missing
        return {0, (end if rank == highest else rank + 1) + zero} - {1 << port.bits}
    sign = 1 << port.bits - 1
    negatives = {sign + ~min(rank, -1), sign + highest + 1}
    return negatives | {0, rank + 1} if rank >= 0 else negatives


def code_sets(ensemble: Ensemble) -> dict[int, CodeSet]:
    """For each test, the codes on its feature's port that make it true."""
    ports, ranks = ensemble.ports, {}
    for feature, cuts in ensemble.cuts().items():
        ranks[feature] = dict(
            zip(cuts.tolist(), last_rank(ports[feature], cuts, ensemble.cast).tolist())
        )
    present = {feature: _up_to(port, port.ranks[1]) for feature, port in ports.items()}
    sets = {}
    for index, test in ensemble.tests():
        flips = {0} ^ present[test.feature] if test.missing else set()
        if test.below != len(test.cuts) % 2:  # true past the last cut
            flips ^= present[test.feature]
        for cut in test.cuts:
            flips ^= _up_to(ports[test.feature], ranks[test.feature][cut])
        sets[index] = tuple(sorted(flips))
    return sets


def complement(codes: CodeSet) -> CodeSet:
    return codes[1:] if codes[:1] == EVERYTHING else (0, *codes)


def split(reachable: CodeSet, test: CodeSet) -> tuple[CodeSet, CodeSet]:
    """The reachable codes that pass the test, and those that fail it."""
    passing: list[int] = []
    failing: list[int] = []
    for code in sorted({*reachable, *test}):
        inside, passes = bisect_right(reachable, code) & 1, bisect_right(test, code) & 1
        if (inside & passes) != len(passing) & 1:
            passing.append(code)
        if (inside & ~passes) != len(failing) & 1:
            failing.append(code)
    return tuple(passing), tuple(failing)


def contains(codes: CodeSet, values: np.ndarray) -> np.ndarray:
    return np.searchsorted(codes, values, side="right") % 2 == 1
