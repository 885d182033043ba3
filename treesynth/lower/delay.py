"""The delay model that pipelining balances.

The 4-input figures follow nextpnr's critical paths; benchmarks/boards.py shows how well.
"""

import math

from treesynth.fabrics import Fabric
from treesynth.ir.circuit import Add, AndOr, Greater, Lookup, Op, Select, Xor


def levels(op: Op, fabric: Fabric) -> float:
    """The delay through an operation, in LUTs."""
    wide = fabric.lut_inputs > 4
    match op:
        case Lookup(index) if len(index) > 1:
            # Each input beyond a LUT's adds a multiplexer, and only wide fabrics have quick ones.
            extra = max(0, len(index) - fabric.lut_inputs)
            return 1 + 0.6 * extra + (0 if wide else 0.25 * min(extra, 2))
        case Select(index):
            return math.ceil(len(index) / 2) if wide else len(index) * 0.9
        case AndOr() | Xor():
            return 0.6 if wide else 0.9
        case Add(a):
            return (1.3 if wide else 1.5) + len(a) * fabric.carry_levels
        case Greater(a):  # with 4-input LUTs, an inverter before the chain and a gate after it
            return (1.3 if wide else 2.3) + len(a) * fabric.carry_levels
    return 0
