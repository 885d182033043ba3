"""A serial line with eight data bits, no parity and one stop bit. `divisor` is clocks per bit."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

LEAST_DIVISOR = 8


def _ticks(m: Module, divisor: int, running: Signal, first: int) -> Signal:
    """True on clock number `first` of `running`, and then once in every `divisor`."""
    timer = Signal(range(divisor))
    wraps = Signal()
    tick = Signal()
    m.d.sync += [
        timer.eq(Mux(wraps | ~running, 0, timer + 1)),
        wraps.eq(running & (timer == divisor - 2)),
        tick.eq(running & (timer == first - 2)),
    ]
    return tick


class Receiver(wiring.Component):
    """`valid` marks each byte, which `data` keeps for a bit's time. One with no stop bit is dropped."""

    line: In(1, init=1)  # type: ignore[valid-type]
    data: Out(8)  # type: ignore[valid-type]
    valid: Out(1)  # type: ignore[valid-type]

    def __init__(self, divisor: int) -> None:
        self._divisor = divisor
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        seen = Signal(3)  # two flip-flops against metastability, and one to find an edge
        running, count = Signal(), Signal(4)
        level, tick = seen[1], _ticks(m, self._divisor, running, self._divisor // 2)
        m.d.sync += [seen.eq(Cat(self.line, seen[:2])), self.valid.eq(0)]
        with m.If(~running):
            m.d.sync += [running.eq(seen[2] & ~level), count.eq(0)]
        with m.Elif(tick):
            m.d.sync += count.eq(count + 1)
            with m.If(count == 0):  # a glitch is no start bit
                m.d.sync += running.eq(~level)
            with m.Elif(count == 9):
                m.d.sync += [running.eq(0), self.valid.eq(level)]
            with m.Else():
                m.d.sync += self.data.eq(Cat(self.data[1:], level))
        return m


class Transmitter(wiring.Component):
    line: Out(1)  # type: ignore[valid-type]
    data: In(8)  # type: ignore[valid-type]
    valid: In(1)  # type: ignore[valid-type]
    ready: Out(1)  # type: ignore[valid-type]

    def __init__(self, divisor: int) -> None:
        self._divisor = divisor
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        running, count = Signal(), Signal(4)
        low = Signal(9)  # inverted, so that the line idles high from flip-flops that start at zero
        tick = _ticks(m, self._divisor, running, self._divisor)
        m.d.comb += [self.line.eq(~low[0]), self.ready.eq(~running)]
        with m.If(~running):
            m.d.sync += count.eq(0)
            with m.If(self.valid):
                m.d.sync += [running.eq(1), low.eq(Cat(1, ~self.data))]
        with m.Elif(tick):
            m.d.sync += [low.eq(low[1:]), count.eq(count + 1), running.eq(count != 9)]
        return m
