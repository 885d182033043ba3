"""From a Circuit's wires to Amaranth's values."""

from amaranth.hdl import Cat, Const, Signal, Value
from amaranth.hdl._ast import Slice

from treesynth.ir.circuit import Wire, Word


class Stage:
    """Where each wire's value is found during one clock."""

    def __init__(self) -> None:
        self._places: dict[Wire, tuple[Signal, int]] = {}
        self._runs: dict[Word, Value] = {}

    def hold(self, signal: Signal, wires: Word | range, first_bit: int = 0) -> None:
        self._places |= {wire: (signal, bit) for bit, wire in enumerate(wires, first_bit)}

    def __getitem__(self, word: Word) -> Value:
        """The word in as few slices as possible, each made once, since they are what costs time."""
        starts = [i for i in range(len(word)) if not i or not self._follows(word[i - 1], word[i])]
        parts = [self._run(word[start:end]) for start, end in zip(starts, [*starts[1:], len(word)])]
        return parts[0] if len(parts) == 1 else Cat(parts)

    def _follows(self, before: Wire, wire: Wire) -> bool:
        if before < 2 or wire < 2:
            return before < 2 and wire < 2
        (signal, bit), (other, other_bit) = self._places[before], self._places[wire]
        return signal is other and bit + 1 == other_bit

    def _run(self, run: Word) -> Value:
        if run not in self._runs:
            if run[0] < 2:
                self._runs[run] = Const(sum(bit << i for i, bit in enumerate(run)), len(run))
            else:
                signal, first = self._places[run[0]]
                whole = len(run) == len(signal)
                self._runs[run] = signal if whole else Slice(signal, first, first + len(run))
        return self._runs[run]
