"""An integer Ensemble as the contents of a memory engine.

Each lane runs a program with no loops. A node either asks whether an input lies in an interval, or
adds a value to one total; each names its successors. A tree's ends lead to the next tree's root, so
a leaf of zero takes no node, and equal leaves of a tree share one.
"""

import math
import zlib
from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from treesynth.errors import UserError, suggest
from treesynth.ir.ensemble import LEAF, Ensemble, Test, Tree
from treesynth.ir.ports import Float, Port
from treesynth.lower.capacity import DEPTH_STEP, STEP_BITS, WORD_BITS, Capacity
from treesynth.lower.codes import CodeSet, code_sets, complement
from treesynth.lower.datapath import score_floor

_ROOMY_SCORE_BITS = 32
_END = -1


class _Node(NamedTuple):
    slot: int
    """The input that it tests, or the total that it adds to."""
    yes: int
    no: int = _END
    interval: tuple[int, int] | None = None
    value: int = 0


class _Walk(NamedTuple):
    """One tree. Nodes come after their successors, so the root is last."""

    nodes: list[_Node]
    steps: int


def _size(walk: _Walk) -> int:
    return len(walk.nodes)


def _depth(hands: list[list[_Walk]]) -> int:
    """The nodes in the fullest lane, with the one on which it waits for the others."""
    return 1 + max(sum(map(_size, hand)) for hand in hands)


def _as_compared(port: Port, codes: CodeSet) -> CodeSet:
    """A set of codes as a lane sees them: plain bits, but with the negative floats mirrored.

    Read as a circle, the codes of every port then run in the order of their values.
    """
    half = 1 << port.bits - 1

    def seen(code: int) -> int:  # its own inverse
        if isinstance(port, Float):
            return code ^ half - 1 if code >= half else code
        return code ^ half if port.signed else code

    near = {seen(code) for flip in codes for code in (flip - 1, flip) if 0 <= code < 2 * half}
    flips: list[int] = []
    for edge in sorted({0, half, *near, *(code + 1 for code in near)} - {2 * half}):
        if (bisect_right(codes, seen(edge)) ^ len(flips)) & 1:
            flips.append(edge)
    return tuple(flips)


def _intervals(port: Port, codes: CodeSet) -> tuple[list[tuple[int, int]], bool]:
    """The fewest half-open intervals that give a test's answer, and the answer inside them."""
    flips = _as_compared(port, codes)
    inside = flips[:1] != (0,)
    edges = (*(flips if inside else complement(flips)), 1 << port.bits)
    return list(zip(edges[::2], edges[1::2])) or [(1, 1)], inside


class Program:
    """A model's trees as walks, ready to be dealt among any number of lanes."""

    def __init__(self, model: Ensemble) -> None:
        if others := {type(s).__name__ for s in model.signals if not isinstance(s, Test)}:
            raise UserError(
                "the memory engine holds trees over plain tests, and this model has "
                f"{' and '.join(sorted(others))} signals: use --engine unrolled"
            )
        self.model, self.ports = model, list(model.ports.values())
        slots, sets = {feature: slot for slot, feature in enumerate(model.ports)}, code_sets(model)
        self._tests = [
            (slots[test.feature], *_intervals(self.ports[slots[test.feature]], sets[index]))
            for index, test in model.tests()
        ]
        starts = [int(bias - score_floor(model)) for bias in model.bias]
        self.swapped = len(model.classes or ()) == 2 and len(starts) == 1
        if self.swapped:
            # The second class wins where the one total is no less than a constant second total.
            starts.append(max(0, math.floor(model.cutoff - model.bias[0]) + 1))
        trees = [*model.trees, Tree.lookup([], starts, range(len(starts)))]
        self.walks = [self._walk(tree) for tree in trees]
        largest = np.zeros(len(starts))
        for tree in trees:
            np.add.at(largest, list(tree.outputs), tree.values.max(axis=0))
        self.needs = {
            "nodes": sum(map(_size, self.walks)),
            "features": max(1, len(self.ports)),
            "bits": max((port.bits for port in self.ports), default=1),
            "classes": len(model.classes or ()),
            "score_bits": max(1, int(largest.max()).bit_length()),
        }

    def _walk(self, tree: Tree) -> _Walk:
        numbers: dict[_Node, int] = {}
        steps, start = {_END: 0}, dict[int, int]()

        def keep(node: _Node) -> int:
            number = numbers.setdefault(node, len(numbers))
            steps[number] = 1 + max(steps[node.yes], steps[node.no])
            return number

        rows = zip(tree.signal.tolist(), tree.yes.tolist(), tree.no.tolist(), tree.values.tolist())
        for index, (signal, yes, no, values) in reversed(list(enumerate(rows))):
            if signal == LEAF:
                at = _END
                for output, value in zip(tree.outputs, values):
                    at = keep(_Node(output, at, value=int(value))) if value else at
            else:
                slot, intervals, inside = self._tests[signal]
                hit, at = (start[yes], start[no]) if inside else (start[no], start[yes])
                for interval in intervals:
                    at = keep(_Node(slot, hit, at, interval))
            start[index] = at
        return _Walk(list(numbers), steps[start[0]])

    def deal(self, lanes: int, weight: Callable[[_Walk], int]) -> list[list[_Walk]]:
        """Whole trees for each lane: the heaviest first, each to the lightest lane."""
        hands: list[list[_Walk]] = [[] for _ in range(lanes)]
        weights = [0] * lanes
        for walk in sorted(self.walks, key=weight, reverse=True):
            lane = weights.index(min(weights))
            hands[lane].append(walk)
            weights[lane] += weight(walk)
        return hands

    def depth(self, lanes: int) -> int:
        """The least that each of so many lanes must hold."""
        return _depth(self.deal(lanes, _size))

    def capacity(self, lanes: int, wanted: Mapping[str, int]) -> Capacity:
        """The engine of the wanted sizes. Each other size is the least that holds this model."""
        sizes = self.needs | {"nodes": lanes * self.depth(lanes)}
        if wanted:  # the sums of the models to come are hard for a user to foresee
            sizes["score_bits"] = max(sizes["score_bits"], _ROOMY_SCORE_BITS)
        for name, size in wanted.items():
            if name not in sizes:
                raise UserError(f"--capacity has no size {name!r}; {suggest(name, sizes)}")
            if size < (name != "classes"):
                raise UserError(f"--capacity {name} must be at least 1, not {size}")
        sizes |= wanted
        sizes["nodes"] = math.ceil(sizes["nodes"] / lanes / DEPTH_STEP) * DEPTH_STEP * lanes
        return Capacity(lanes=lanes, **sizes)

    def require_room(self, capacity: Capacity) -> None:
        if bool(capacity.classes) != bool(self.needs["classes"]):
            kind = "classifiers" if capacity.classes else "regressions"
            raise UserError(f"the engine was built for {kind}, and this model is not one")
        needs = self.needs | {"nodes": capacity.lanes * self.depth(capacity.lanes)}
        room = asdict(capacity)
        if short := [name for name in needs if needs[name] > room[name]]:
            has = ", ".join(f"{name}={room[name]}" for name in short)
            fix = " ".join(f"--capacity {name}={needs[name]}" for name in short)
            raise UserError(f"the model does not fit an engine with {has}: it needs {fix}")


@dataclass(frozen=True)
class Image:
    capacity: Capacity
    lanes: list[list[int]]
    """The nodes of each lane."""
    steps: int
    """The longest walk in any lane."""
    swapped: bool
    """Whether the first total winning means the second class."""
    identity: int
    lsbs: list[int]
    """Where each port lies in `in_data`: at the top of its slot."""

    @property
    def latency(self) -> int:
        return self.capacity.latency(self.steps)

    @property
    def walk(self) -> int:
        return self.steps | self.swapped << STEP_BITS

    def words(self) -> list[int]:
        """What the loader takes. The CRC covers the capacity too, so no other engine accepts it."""
        words = [self.identity, self.walk, len(self.lanes[0])]
        shifts = range(WORD_BITS * (self.capacity.node_words - 1), -1, -WORD_BITS)
        nodes = (node for at_address in zip(*self.lanes) for node in at_address)
        words += [(node >> shift) % (1 << WORD_BITS) for node in nodes for shift in shifts]
        return [*words, zlib.crc32(np.array(words, "<u4").tobytes(), crc_start(self.capacity))]


def crc_start(capacity: Capacity) -> int:
    return zlib.crc32(capacity.descriptor.to_bytes(8, "little"))


def _encode(hand: list[_Walk], ports: list[Port], capacity: Capacity) -> list[int]:
    widths = capacity.node_fields
    place = dict(zip(widths, np.cumsum([0, *widths.values()]).tolist()))

    def packed(**fields: int) -> int:
        return sum(value << place[name] for name, value in fields.items())

    words: list[int] = []
    for walk in hand:
        last = len(words) + len(walk.nodes) - 1  # so _END is the next tree's root
        for slot, yes, no, interval, value in reversed(walk.nodes):
            word = packed(index=slot, yes=last - yes)
            if interval is None:
                words.append(word | packed(adds=1, low=value))
            else:
                low, end = (edge << capacity.bits - ports[slot].bits for edge in interval)
                mirrored = isinstance(ports[slot], Float)
                words.append(word | packed(mirrored=mirrored, low=low, high=end - 1, no=last - no))
    return [*words, packed(adds=1, yes=len(words))]


def make_image(program: Program, capacity: Capacity, identity: int) -> Image:
    program.require_room(capacity)
    hands = program.deal(capacity.lanes, lambda walk: walk.steps)
    if _depth(hands) > capacity.depth:  # even in size, and a little slower
        hands = program.deal(capacity.lanes, _size)
    lanes = [_encode(hand, program.ports, capacity) for hand in hands]
    depth = max(map(len, lanes))
    return Image(
        capacity,
        [nodes + [0] * (depth - len(nodes)) for nodes in lanes],
        max(1, *(sum(walk.steps for walk in hand) for hand in hands)),
        program.swapped,
        identity,
        [(slot + 1) * capacity.bits - port.bits for slot, port in enumerate(program.ports)],
    )
