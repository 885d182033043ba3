"""How each operation of a Circuit is written in Amaranth."""

from amaranth.hdl import Cat, Const, Mux, Signal, Value

from treesynth.ir.circuit import Add, AndOr, Greater, Lookup, Node, Select, Wire, Word, Xor


class Stage:
    """Where each wire's value is found during one clock."""

    def __init__(self) -> None:
        self._places: dict[Wire, tuple[Signal, int]] = {}

    def hold(self, signal: Signal, wires: Word | range, first_bit: int = 0) -> None:
        self._places |= {wire: (signal, bit) for bit, wire in enumerate(wires, first_bit)}

    def __getitem__(self, word: Word) -> Value:
        """The word in as few slices as possible, since each costs Amaranth time."""
        parts: list[Value] = []
        start = 0
        while start < len(word):
            end = start + 1
            if word[start] < 2:
                while end < len(word) and word[end] < 2:
                    end += 1
                parts.append(Const(sum(w << i for i, w in enumerate(word[start:end])), end - start))
            else:
                signal, first = self._places[word[start]]
                while end < len(word) and word[end] > 1:
                    other, bit = self._places[word[end]]
                    if other is not signal or bit != first + end - start:
                        break
                    end += 1
                whole = end - start == len(signal)
                parts.append(signal if whole else signal[first : first + end - start])
            start = end
        return parts[0] if len(parts) == 1 else Cat(parts)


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
