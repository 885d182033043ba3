"""Running a netlist on rows: its answers, and how often each net toggles.

A net's values on all clocks are the bits of one number, so each gate is visited once. The rows go
round in a loop, one a clock, so the pipeline is always full and a flip-flop is a rotation.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from treesynth.design import Design
from treesynth.flow.cells.library import as_wave
from treesynth.flow.cells.netlist import Net, Netlist

_LOOP_ROWS = 8192  # bounds the memory


@dataclass(frozen=True)
class Activity:
    toggles: dict[Net, float]
    """Per inference."""
    mismatches: int
    """Rows on which some output is not the model's."""


def run(netlist: Netlist, design: Design, x: np.ndarray) -> Activity:
    toggles, mismatches = Counter[Net](), 0
    for part in np.array_split(x, -(-len(x) // _LOOP_ROWS)):
        names, *lines = (line.split() for line in design.vectors(part).splitlines())
        words = {name: [int(cell, 16) for cell in cells] for name, cells in zip(names, zip(*lines))}
        clocks, ones = len(part), (1 << len(part)) - 1
        waves = {1: ones, netlist.ports["in_valid"][0]: ones}
        waves |= zip(netlist.ports["in_data"], _waves(words.pop("in_data")))
        for gate in netlist.gates:
            inputs = [waves.get(net, 0) for net in gate.inputs]
            waves[gate.output] = (
                _later(inputs[0], 1, clocks)
                if gate.clocked
                else _evaluate(gate.cell.truth, inputs, ones)
            )
        toggles.update({n: (w ^ _later(w, 1, clocks)).bit_count() for n, w in waves.items()})

        wrong = 0
        for name, column in (words | {"out_valid": [1] * clocks}).items():
            given = [waves.get(net, 0) for net in netlist.ports.get(name, ())]
            for got, wanted in zip_longest(given, _waves(column), fillvalue=0):
                wrong |= got ^ _later(wanted, design.manifest["latency"] % clocks, clocks)
        mismatches += wrong.bit_count()
    shares = {net: count / len(x) for net, count in toggles.items()}
    return Activity(shares | {netlist.ports["clk"][0]: 2.0}, mismatches)


def _waves(words: Sequence[int]) -> list[int]:
    """A wave for each bit of the words, up to the highest that is ever set."""
    size = max(words).bit_length() // 8 + 1
    octets = np.frombuffer(b"".join(word.to_bytes(size, "little") for word in words), np.uint8)
    bits = np.unpackbits(octets.reshape(len(words), size), axis=1, bitorder="little")
    return [as_wave(column) for column in bits.T]


def _later(wave: int, delay: int, clocks: int) -> int:
    return (wave << delay | wave >> clocks - delay) & (1 << clocks) - 1


def _evaluate(truth: int, inputs: list[int], ones: int) -> int:
    if not inputs:
        return ones * truth
    high, low = divmod(truth, 1 << (1 << len(inputs) - 1))
    where_low = _evaluate(low, inputs[:-1], ones) if low else 0
    if high == low:
        return where_low
    return where_low ^ inputs[-1] & _evaluate(low ^ high, inputs[:-1], ones)
