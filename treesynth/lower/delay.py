"""The delay model that pipelining balances."""

import math

from treesynth.fabrics import Fabric
from treesynth.ir.circuit import Add, AndOr, Greater, Lookup, Op, Select, Xor


def levels(op: Op, fabric: Fabric) -> float:
    """The delay through an operation, in LUTs."""
    size = fabric.lut_inputs
    match op:
        case Lookup(index):
            return 0 if len(index) < 2 else 1 + max(0, len(index) - size) * 0.6
        case Select(index):
            return math.ceil(len(index) / 2) if size > 4 else len(index) * 0.8
        case AndOr() | Xor():
            return 0.6 if size > 4 else 0.9
        case Add(a) | Greater(a):
            return 1.3 + len(a) * fabric.carry_levels
    return 0
