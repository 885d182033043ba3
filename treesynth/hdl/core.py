"""The unrolled core: a scheduled Circuit as an Amaranth component."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import wiring

from treesynth.hdl.operations import expression
from treesynth.hdl.stage import Stage
from treesynth.ir.circuit import (
    Add,
    Circuit,
    Input,
)
from treesynth.lower.schedule import Schedule, last_uses


class Core(wiring.Component):
    """Takes a sample on each clock of the `sync` domain, and answers `latency` clocks later.

    Its members are `in_valid`, `in_data`, `out_valid`, and the circuit's outputs.
    """

    in_valid: Any
    in_data: Any
    out_valid: Any

    def __init__(self, circuit: Circuit, schedule: Schedule) -> None:
        self._circuit, self._schedule = circuit, schedule
        self.latency = schedule.latency
        width = sum(len(node.out) for node in circuit.nodes if isinstance(node.op, Input))
        super().__init__(
            {
                "in_valid": wiring.In(1),
                "in_data": wiring.In(max(1, width)),
                "out_valid": wiring.Out(1),
            }
            | {name: wiring.Out(len(word)) for name, word in circuit.outputs.items()}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        stages = [Stage() for _ in range(self.latency + 1)]
        last, lsb = last_uses(self._circuit, self._schedule), 0
        comb, sync = [], []
        for node, clock in zip(self._circuit.nodes, self._schedule.stages):
            if isinstance(node.op, Input):
                value, lsb = self.in_data[lsb : lsb + len(node.out)], lsb + len(node.out)
            else:
                value = expression(node, stages[clock])
            signal = Signal(len(value), name=node.name)
            comb.append(signal.eq(value))
            stages[clock].hold(signal, node.out, first_bit=isinstance(node.op, Add))
            for later in range(clock + 1, self.latency + 1):
                if not (live := tuple(wire for wire in node.out if last.get(wire, 0) >= later)):
                    break
                register = Signal(len(live), name=f"{node.name}__q{later}", reset_less=True)
                sync.append(register.eq(stages[later - 1][live]))
                stages[later].hold(register, live)

        valid = self.in_valid
        if self.latency:
            flags = Signal(self.latency, name="valid")
            sync.append(flags.eq(Cat(self.in_valid, flags[:-1])))
            valid = flags[-1]
        comb.append(self.out_valid.eq(valid))
        comb += [getattr(self, name).eq(stages[-1][w]) for name, w in self._circuit.outputs.items()]
        m.d.comb += comb
        m.d.sync += sync
        return m
