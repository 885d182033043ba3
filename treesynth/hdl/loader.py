"""Takes a new model into the memory engine, word by word."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import crc, enum, wiring
from amaranth.lib.wiring import In, Out

from treesynth.lower.capacity import STEP_BITS, WORD_BITS
from treesynth.lower.image import Image, crc_start

LOAD_PORTS = {"load_start": In(1), "load_valid": In(1), "load_data": In(WORD_BITS)}


class _Awaited(enum.Enum):
    NOTHING = 0
    IDENTITY = 1
    WALK = 2
    DEPTH = 3
    NODES = 4
    VERDICT = 5


class Loader(wiring.Component):
    """`load_start` discards the model. There is one again after all its words and a right CRC.

    No reset touches what says which model is held, since none restores the memory either.
    """

    def __init__(self, image: Image) -> None:
        self._image, capacity = image, image.capacity
        super().__init__(
            LOAD_PORTS
            | {
                "whole": Out(1),
                "identity": Out(32),
                "steps": Out(STEP_BITS),
                "swapped": Out(1),
                "writes": Out(capacity.lanes),
                "address": Out(range(capacity.depth)),
                "node": Out(capacity.node_bits),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, image, capacity = Module(), self._image, self._image.capacity
        whole = Signal(init=1, reset_less=True)
        identity = Signal(32, init=image.identity, reset_less=True)
        walk = Signal(STEP_BITS + 1, init=image.walk, reset_less=True)
        m.d.comb += [
            self.whole.eq(whole),
            self.identity.eq(Mux(whole, identity, 0)),
            Cat(self.steps, self.swapped).eq(walk),
        ]

        # zlib's running value is the register, reflected and inverted.
        start = int(f"{crc_start(capacity) ^ 0xFFFFFFFF:032b}"[::-1], 2)
        m.submodules.check = check = crc.Algorithm(
            crc_width=32,
            polynomial=0x04C11DB7,
            initial_crc=start,
            reflect_input=True,
            reflect_output=True,
            xor_output=0xFFFFFFFF,
        )(WORD_BITS).create()
        m.d.comb += [
            check.start.eq(self.load_start),
            check.valid.eq(self.load_valid & ~self.load_start),
            check.data.eq(self.load_data),
        ]

        state = Signal(_Awaited)
        depth = Signal(range(capacity.depth + 1))
        address = Signal.like(depth)
        lane = Signal(capacity.lanes)  # one bit is set in each of these two
        word = Signal(capacity.node_words)
        m.d.sync += [self.writes.eq(0), self.address.eq(address)]
        with m.If(self.load_start):
            m.d.sync += [whole.eq(0), state.eq(_Awaited.IDENTITY)]
            m.d.sync += [address.eq(0), lane.eq(1), word.eq(1)]
        with m.Elif(state == _Awaited.VERDICT):
            m.d.sync += [whole.eq(check.match_detected), state.eq(_Awaited.NOTHING)]
        with m.Elif(self.load_valid), m.Switch(state):
            with m.Case(_Awaited.IDENTITY):
                m.d.sync += [identity.eq(self.load_data), state.eq(_Awaited.WALK)]
            with m.Case(_Awaited.WALK):
                m.d.sync += [walk.eq(self.load_data), state.eq(_Awaited.DEPTH)]
            with m.Case(_Awaited.DEPTH):
                m.d.sync += [depth.eq(self.load_data), state.eq(_Awaited.NODES)]
            with m.Case(_Awaited.NODES):
                with m.If(address == depth):  # this word is the CRC
                    m.d.sync += state.eq(_Awaited.VERDICT)
                with m.Else():
                    m.d.sync += self.node.eq(Cat(self.load_data, self.node))
                    m.d.sync += word.eq(word.rotate_left(1))
                    with m.If(word[-1]):
                        m.d.sync += [self.writes.eq(lane), lane.eq(lane.rotate_left(1))]
                        m.d.sync += address.eq(address + lane[-1])
        return m
