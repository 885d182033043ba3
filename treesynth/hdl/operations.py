"""How each operation of a Circuit is written in Amaranth."""

from amaranth.hdl import Const, Mux, Value

from treesynth.hdl.stage import Stage
from treesynth.ir.circuit import Add, AndOr, Greater, Lookup, Node, Select, Xor


def expression(node: Node, stage: Stage) -> Value:
    width = len(node.out)
    match node.op:
        case Lookup((wire,), (1, 0)):
            return ~stage[(wire,)]
        case Lookup(index, entries):
            packed = sum(entry << position * width for position, entry in enumerate(entries))
            return Const(packed, width * len(entries)).word_select(stage[index], width)
        case Select((wire,), (low, high)):
            return Mux(stage[(wire,)], stage[high], stage[low])
        case Select(index, choices):
            return stage[sum(choices, ())].word_select(stage[index], width)
        case AndOr(a, b, c):
            return stage[a] | stage[b] & stage[c]
        case Xor(a, b):
            return stage[a] ^ stage[b]
        case Add(a, b, carry):
            # With the carry under both operands, Yosys makes one chain and spends no LUT on it.
            return stage[(carry, *a)] + stage[(carry, *b)]
        case Greater(a, b):
            return stage[a] > stage[b]
    raise AssertionError(node)
