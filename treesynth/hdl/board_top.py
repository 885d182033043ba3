"""A core on a serial line: the whole of what goes on a board. `protocol.py` describes the frames."""

from typing import Any

from amaranth.hdl import Cat, ClockDomain, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from treesynth.hdl.engine import picked
from treesynth.hdl.instance import AnyCore, answer_of
from treesynth.hdl.uart import Receiver, Transmitter
from treesynth.lower.capacity import WORD_BITS
from treesynth.protocol import CRC, CRC_SYMBOLS, SYMBOL_BITS, Command, frame_bytes, symbols

_COMMAND_BITS = 2


def _by_command(command: Value, choices: dict[Command, Any]) -> Value:
    chosen = Const(0)
    for which, choice in choices.items():
        chosen = Mux(command == which, choice, chosen)
    return chosen


class _Requests(wiring.Component):
    """`valid` marks each frame that came whole. `sizes` gives the payload bits of each command."""

    def __init__(self, divisor: int, sizes: dict[Command, int]) -> None:
        self._divisor, self._sizes = divisor, sizes
        super().__init__(
            {
                "line": In(1),
                "valid": Out(1),
                "command": Out(_COMMAND_BITS),
                "tag": Out(SYMBOL_BITS),
                "payload": Out(max(sizes.values())),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.uart = uart = Receiver(self._divisor)
        m.submodules.check = check = CRC.create()
        symbol, opens = uart.data[:SYMBOL_BITS], uart.data[SYMBOL_BITS]
        lengths = {command: frame_bytes(bits) - 1 for command, bits in self._sizes.items()}
        left = Signal(range(max(lengths.values()) + 1))
        m.d.comb += [uart.line.eq(self.line), check.data.eq(symbol)]

        # Bytes come many clocks apart, so each step has a clock of its own and none limits the speed.
        begins, goes_on, keeps, ending, ended = (Signal(name=f"step{i}") for i in range(5))
        m.d.sync += [
            begins.eq(uart.valid & opens),
            goes_on.eq(uart.valid & ~opens & left.any()),
            keeps.eq(goes_on & (left > CRC_SYMBOLS)),
            ending.eq(goes_on & (left == 1)),
            ended.eq(ending),
            self.valid.eq(ended & check.match_detected),
            check.start.eq(uart.valid & opens),
            check.valid.eq(begins | goes_on),
        ]
        with m.If(begins):
            m.d.sync += [self.command.eq(symbol), left.eq(_by_command(symbol[:2], lengths))]
        with m.Elif(goes_on):
            m.d.sync += left.eq(left - 1)
        with m.If(keeps):
            kept = Cat(self.tag, self.payload)
            m.d.sync += kept.eq(Cat(symbol, kept))
        return m


class _Replies(wiring.Component):
    """`send` starts a frame with the payload for `command`, which must hold until `sent`."""

    def __init__(self, divisor: int, payloads: dict[Command, Value]) -> None:
        self._divisor, self._payloads = divisor, payloads
        super().__init__(
            {
                "line": Out(1),
                "send": In(1),
                "sent": Out(1),
                "command": In(_COMMAND_BITS),
                "tag": In(SYMBOL_BITS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.uart = uart = Transmitter(self._divisor)
        m.submodules.check = check = CRC.create()
        lengths = {command: frame_bytes(len(p)) - 1 for command, p in self._payloads.items()}
        left = Signal(range(max(lengths.values()) + 1))

        # Feeding the CRC its own top symbol shifts the next one up.
        tail = Cat(Const(0, SYMBOL_BITS), check.crc[-SYMBOL_BITS:].replicate(CRC_SYMBOLS), self.tag)
        candidates = {}
        for command, payload in self._payloads.items():
            frame = Cat(tail, payload, Const(0, symbols(len(payload)) * SYMBOL_BITS - len(payload)))
            candidates[command] = picked(frame, left, SYMBOL_BITS)

        m.d.comb += [self.line.eq(uart.line), check.data.eq(uart.data[:SYMBOL_BITS])]
        m.d.sync += [check.valid.eq(0), check.start.eq(self.send), self.sent.eq(0)]
        with m.FSM():
            with m.State("idle"):
                m.d.sync += uart.data.eq(Cat(self.command, Const(0, 5), 1))
                m.d.sync += left.eq(_by_command(self.command, lengths))
                with m.If(self.send):
                    m.next = "offer"
            with m.State("offer"):
                m.d.comb += uart.valid.eq(1)
                with m.If(uart.ready):
                    m.d.sync += check.valid.eq(1)
                    m.next = "count"
            with m.State("count"):
                m.d.sync += self.sent.eq(left == 0)
                m.next = "pick"
            with m.State("pick"):
                m.d.sync += [uart.data.eq(_by_command(self.command, candidates)), left.eq(left - 1)]
                m.next = "offer"
                with m.If(self.sent):
                    m.next = "idle"
        return m


class BoardTop(wiring.Component):
    """Answers each sound request that comes while it is free, and ignores all others.

    It has no reset: configuration sets every flip-flop, and no state outlasts a frame but a model.
    `high` drives pins that a board needs held high.
    """

    def __init__(self, core: AnyCore, divisor: int, high_pins: int = 0) -> None:
        self._core, self._divisor = core, divisor
        high = {f"high{i}": Out(1, init=1) for i in range(high_pins)}
        super().__init__({"clk": In(1), "rx": In(1), "tx": Out(1)} | high)

    def elaborate(self, platform: Any) -> Module:
        m, core = Module(), self._core
        m.domains.sync = domain = ClockDomain(reset_less=True)
        answer = Signal(len(answer_of(core)))
        descriptor = Const(core.capacity.descriptor if core.capacity else 0, 64)
        sizes = {Command.IDENTIFY: 0, Command.PREDICT: len(core.in_data)}
        payloads = {Command.IDENTIFY: Cat(core.identity, descriptor), Command.PREDICT: answer}
        if core.capacity:
            sizes |= {Command.LOAD_START: 0, Command.LOAD_WORD: WORD_BITS}
            payloads |= dict.fromkeys((Command.LOAD_START, Command.LOAD_WORD), Const(0, 0))
        m.submodules.core = core
        m.submodules.requests = request = _Requests(self._divisor, sizes)
        m.submodules.replies = reply = _Replies(self._divisor, payloads)
        m.d.comb += [
            domain.clk.eq(self.clk),
            request.line.eq(self.rx),
            self.tx.eq(reply.line),
            core.in_data.eq(request.payload),
            core.load_data.eq(request.payload),
        ]

        busy = Signal()
        m.d.sync += [core.in_valid.eq(0), core.load_start.eq(0), core.load_valid.eq(0)]
        m.d.sync += reply.send.eq(core.out_valid)
        with m.If(core.out_valid):
            m.d.sync += answer.eq(answer_of(core))
        with m.If(reply.sent):
            m.d.sync += busy.eq(0)
        with m.If(~busy):
            m.d.sync += [reply.command.eq(request.command), reply.tag.eq(request.tag)]
        with m.If(request.valid & ~busy), m.Switch(request.command):
            acknowledge = [busy.eq(1), reply.send.eq(1)]
            with m.Case(Command.IDENTIFY):
                m.d.sync += acknowledge
            with m.Case(Command.PREDICT):
                m.d.sync += [busy.eq(core.in_ready), core.in_valid.eq(core.in_ready)]
            if core.capacity:
                # Words count only in the order of their tags. One that came before is acknowledged
                # again, and one that comes early is ignored until it is sent again.
                due, lag = Signal(SYMBOL_BITS), Signal(SYMBOL_BITS)
                with m.Case(Command.LOAD_START):
                    m.d.sync += [*acknowledge, core.load_start.eq(1), due.eq(request.tag + 1)]
                with m.Case(Command.LOAD_WORD):
                    m.d.comb += lag.eq(request.tag - due)
                    with m.If(lag == 0):
                        m.d.sync += [*acknowledge, core.load_valid.eq(1), due.eq(due + 1)]
                    with m.Elif(lag[-1]):
                        m.d.sync += acknowledge
        return m
