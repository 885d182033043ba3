"""Takes a new model into the memory engine, word by word."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import crc, wiring
from amaranth.lib.wiring import In, Out

from treesynth.lower.capacity import STEP_BITS, WORD_BITS
from treesynth.lower.image import Image, crc_start

LOAD_PORTS = {"load_start": In(1), "load_valid": In(1), "load_data": In(WORD_BITS)}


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
        walk = Signal(STEP_BITS + 1, init=image.words()[1], reset_less=True)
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

        depth, address = Signal(range(capacity.depth + 1)), Signal(range(capacity.depth + 1))
        lane, word = Signal(capacity.lanes), Signal(capacity.node_words)  # one bit set in each
        m.d.sync += [self.writes.eq(0), self.address.eq(address)]
        with m.FSM():
            with m.State("idle"), m.If(self.load_start):
                m.next = "identity"
            for state, register, following in (
                ("identity", identity, "walk"),
                ("walk", walk, "depth"),
                ("depth", depth, "nodes"),
            ):
                with m.State(state):
                    m.d.sync += [address.eq(0), lane.eq(1), word.eq(1)]
                    with m.If(self.load_start):
                        m.next = "identity"
                    with m.Elif(self.load_valid):
                        m.d.sync += register.eq(self.load_data[: len(register)])
                        m.next = following
            with m.State("nodes"):
                with m.If(self.load_start):
                    m.next = "identity"
                with m.Elif(self.load_valid & (address == depth)):  # this word is the CRC
                    m.next = "check"
                with m.Elif(self.load_valid):
                    shifted = Cat(self.load_data, self.node)[: len(self.node)]
                    m.d.sync += [self.node.eq(shifted), word.eq(word.rotate_left(1))]
                    with m.If(word[-1]):
                        m.d.sync += [self.writes.eq(lane), lane.eq(lane.rotate_left(1))]
                        m.d.sync += address.eq(address + lane[-1])
            with m.State("check"):
                m.d.sync += whole.eq(check.match_detected)
                m.next = "idle"
                with m.If(self.load_start):
                    m.next = "identity"
        with m.If(self.load_start):
            m.d.sync += whole.eq(0)
        return m
