"""How each operation of a Circuit is written in Amaranth."""

from amaranth.hdl import Const, Mux, Value

from treesynth.hdl.stage import Stage
from treesynth.ir.circuit import Add, AndOr, Greater, Lookup, Node, Select, Word, Xor

_PLAIN_INPUTS = 4


def _whole_table(index: Word, entries: tuple[int, ...], stage: Stage) -> Value:
    """A table with its last inputs split off by XOR, as `low ^ input & (low ^ high)`.

    Where tables feed tables, ABC rewrites multiplexers across their borders, and then needs about
    a fifth more LUTs than there were tables. It disturbs this form less.
    """
    if len(set(entries)) == 1:
        return Const(entries[0], 1)
    if len(index) <= _PLAIN_INPUTS:
        packed = sum(entry << position for position, entry in enumerate(entries))
        return Const(packed, len(entries)).word_select(stage[index], 1)
    low, high = entries[: len(entries) // 2], entries[len(entries) // 2 :]
    change = _whole_table(index[:-1], tuple(a ^ b for a, b in zip(low, high)), stage)
    return _whole_table(index[:-1], low, stage) ^ stage[index[-1:]] & change


def expression(node: Node, stage: Stage) -> Value:
    width = len(node.out)
    match node.op:
        case Lookup((wire,), (1, 0)):
            return ~stage[(wire,)]
        case Lookup(index, entries) if node.name.startswith("table") and len(index) <= 6:
            return _whole_table(index, entries, stage)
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
