"""The memory engine: lanes that each walk trees kept in block RAM, one node per clock."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from treesynth.hdl.loader import LOAD_PORTS, Loader
from treesynth.lower.capacity import STEP_BITS, Capacity, index_bits
from treesynth.lower.image import Image

LOADABLE = LOAD_PORTS | {"identity": Out(32)}
"""The ports with which an engine takes a new model, and says which one it holds."""


def engine_ports(capacity: Capacity, scores: bool) -> dict[str, wiring.Member]:
    ports = {
        "in_valid": In(1),
        "in_ready": Out(1),
        "in_data": In(capacity.features * capacity.bits),
        "out_valid": Out(1),
    }
    if not capacity.classes:
        return ports | {"out_value": Out(capacity.score_bits)}
    ports["out_class"] = Out(index_bits(capacity.classes))
    return ports | ({"out_scores": Out(capacity.classes * capacity.score_bits)} if scores else {})


def picked(words: Value, index: Value, width: int) -> Value:
    """One of many words, in the form that is exported with no multiplier."""
    bits = index_bits(len(words) // width)
    return Cat(words, Const(0, (width << bits) - len(words))).word_select(index[:bits], width)


class _Lane(wiring.Component):
    """While `walking`, visits a node on each clock. Otherwise it shows the total that is `asked`."""

    def __init__(self, capacity: Capacity, nodes: list[int]) -> None:
        self._capacity, self._nodes = capacity, nodes
        super().__init__(
            {
                "row": In(capacity.features * capacity.bits),
                "clear": In(1),
                "walking": In(1),
                "asked": In(index_bits(capacity.totals)),
                "total": Out(capacity.score_bits),
                "write": In(1),
                "address": In(range(capacity.depth)),
                "node": In(capacity.node_bits),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, capacity = Module(), self._capacity
        m.submodules.nodes = nodes = memory.Memory(
            shape=capacity.node_bits, depth=capacity.depth, init=self._nodes
        )
        fetch = nodes.read_port()
        store = nodes.write_port()
        node = data.StructLayout(capacity.node_fields)(fetch.data)

        code = Signal(capacity.bits)
        raw = Signal(capacity.bits)
        m.d.comb += [raw.eq(picked(self.row, node.index, capacity.bits)), code.eq(raw)]
        if len(node.mirrored):
            with m.If(node.mirrored & raw[-1]):
                m.d.comb += code[:-1].eq(~raw[:-1])
        following = Mux(node.adds | (node.low <= code) & (code <= node.high), node.yes, node.no)
        m.d.comb += [
            fetch.addr.eq(Mux(self.walking, following, 0)),
            fetch.en.eq(~self.write),  # so that no logic is spent on a read during a write
            store.en.eq(self.write),
            store.addr.eq(self.address),
            store.data.eq(self.node),
        ]

        # A flag per total clears them all at once, which a RAM cannot do.
        count = 1 << len(self.asked)
        m.submodules.totals = totals = memory.Memory(
            shape=capacity.score_bits, depth=max(2, capacity.totals), init=[]
        )
        read = totals.read_port(domain="comb")
        add = totals.write_port()
        begun = Signal(count)
        which = Signal.like(self.asked)
        value = Cat(node.low, node.high, node.no, node.spare)[: capacity.score_bits]
        m.d.comb += [
            which.eq(Mux(self.walking, node.index[: len(which)], self.asked)),
            read.addr.eq(which),
            self.total.eq(Mux(picked(begun, which, 1), read.data, 0)),
            add.addr.eq(which),
            add.data.eq(self.total + value),
            add.en.eq(self.walking & node.adds),
        ]
        with m.If(self.clear):
            m.d.sync += begun.eq(0)
        with m.Elif(add.en):
            m.d.sync += begun.eq(begun | Cat(which == Const(i, len(which)) for i in range(count)))
        return m


class Engine(wiring.Component):
    """Takes a sample while `in_ready`, and answers `latency` clocks later, when it is ready again.

    It starts with the model in `image`. While it has no whole model, it is not ready and its
    `identity` is zero. `load_start` drops any sample that is under way.
    """

    def __init__(self, image: Image, scores: bool = False) -> None:
        self._image, self._scores = image, scores and bool(image.capacity.classes)
        self.capacity, self.latency = image.capacity, image.latency
        super().__init__(engine_ports(image.capacity, scores) | LOADABLE)

    def elaborate(self, platform: Any) -> Module:
        m, capacity = Module(), self.capacity
        m.submodules.loader = loader = Loader(self._image)
        m.d.comb += [getattr(loader, name).eq(getattr(self, name)) for name in LOAD_PORTS]

        row, steps = Signal.like(self.in_data, reset_less=True), Signal(STEP_BITS, reset_less=True)
        busy, walking, asking = Signal(), Signal(), Signal()
        asked = Signal(index_bits(capacity.totals))
        last = Const(capacity.totals - 1, len(asked))
        m.d.comb += [self.identity.eq(loader.identity), self.in_ready.eq(loader.whole & ~busy)]
        with m.If(~busy):
            m.d.sync += [row.eq(self.in_data), steps.eq(loader.steps), asked.eq(0)]
            with m.If(self.in_valid & self.in_ready):
                m.d.sync += [busy.eq(1), walking.eq(1)]
        with m.If(walking):
            m.d.sync += steps.eq(steps - Const(1, STEP_BITS))
            with m.If(~steps[1:].any()):
                m.d.sync += [walking.eq(0), asking.eq(1)]
        with m.If(asking):
            m.d.sync += [asked.eq(asked + Const(1, len(asked))), asking.eq(asked != last)]

        terms = []
        for index, nodes in enumerate(self._image.lanes):
            m.submodules[f"lane{index}"] = lane = _Lane(capacity, nodes)
            terms.append(lane.total)
            m.d.comb += [
                lane.row.eq(row),
                lane.clear.eq(~busy),
                lane.walking.eq(walking),
                lane.asked.eq(asked),
                lane.write.eq(loader.writes[index]),
                lane.address.eq(loader.address),
                lane.node.eq(loader.node),
            ]

        valid, flags, which = asking, [], asked
        for level in range(index_bits(capacity.lanes)):
            pairs = [terms[i : i + 2] for i in range(0, len(terms), 2)]
            terms = [
                Signal(capacity.score_bits, name=f"sum{level}_{i}", reset_less=True)
                for i in range(len(pairs))
            ]
            later, its = Signal(name=f"valid{level}"), Signal.like(asked, name=f"which{level}")
            m.d.sync += [term.eq(sum(pair[1:], pair[0])) for term, pair in zip(terms, pairs)]
            m.d.sync += [later.eq(valid), its.eq(which)]
            valid, which = later, its
            flags.append(later)

        with m.If(valid):
            self._decide(m, terms[0], which, loader.swapped)
        m.d.sync += self.out_valid.eq(valid & (which == last))
        with m.If(valid & (which == last)):
            m.d.sync += busy.eq(0)
        with m.If(self.load_start):
            m.d.sync += [flag.eq(0) for flag in (busy, walking, asking, self.out_valid, *flags)]
        return m

    def _decide(self, m: Module, total: Signal, which: Signal, swapped: Signal) -> None:
        """Take in one total after another."""
        if not self.capacity.classes:
            m.d.sync += self.out_value.eq(total)
            return
        best = Signal.like(total, name="best")
        with m.If(~which.any() | (total > best)):
            m.d.sync += [best.eq(total), self.out_class.eq(Cat(which[0] ^ swapped, which[1:]))]
        if self._scores:
            shown = Mux(swapped & which.any(), 0, total)
            m.d.sync += self.out_scores.eq(Cat(self.out_scores[len(total) :], shown))
