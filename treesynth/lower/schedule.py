"""Pipelining: which clock each node of a Circuit works in."""

from dataclasses import dataclass

from treesynth.errors import UserError
from treesynth.fabrics import Fabric
from treesynth.ir.circuit import Circuit, Wire
from treesynth.lower.cost import absorbed
from treesynth.lower.delay import levels

_DEFAULT_LEVELS = 7.5  # LUTs per stage, on a 6-input fabric
_SLACKS = (1.0, 1.05, 1.1, 1.15)  # how much slower a stage may be, where that saves registers
_TRIED_NODES = 20_000  # beyond this, trying slacks takes longer than it is worth


@dataclass(frozen=True)
class Schedule:
    """Registers stand between stages, and after the last unless the latency is zero."""

    stages: tuple[int, ...]
    latency: int
    levels: float
    """The slowest stage, in LUTs."""


def last_uses(circuit: Circuit, schedule: Schedule) -> dict[Wire, int]:
    """The last stage that needs each wire. Outputs are needed after the last register."""
    last = {wire: schedule.latency for word in circuit.outputs.values() for wire in word}
    for node, stage in zip(circuit.nodes, schedule.stages):
        for wire in node.op.wires:
            last[wire] = max(stage, last.get(wire, 0))
    return last


def flip_flops(circuit: Circuit, schedule: Schedule) -> int:
    last = last_uses(circuit, schedule)
    placed = zip(circuit.nodes, schedule.stages)
    return schedule.latency + sum(last.get(w, s) - s for node, s in placed for w in node.out)


class _Scheduler:
    def __init__(self, circuit: Circuit, fabric: Fabric) -> None:
        driver = {wire: index for index, node in enumerate(circuit.nodes) for wire in node.out}
        self.circuit, self.hosts = circuit, absorbed(circuit, fabric)
        self.sources = [{driver[w] for w in node.op.wires if w > 1} for node in circuit.nodes]
        self.delays = [
            0 if index in self.hosts else levels(node.op, fabric)
            for index, node in enumerate(circuit.nodes)
        ]
        self.slowest = max(self.delays, default=0)

    def fill(self, period: float) -> Schedule:
        """Put each node in the earliest stage with time left. Data narrows, so late cuts are cheap."""
        ready: list[tuple[int, float]] = []
        for sources, delay in zip(self.sources, self.delays):
            stage, time = max([ready[source] for source in sources], default=(0, 0.0))
            ready.append(
                (stage + 1, delay) if time and time + delay > period else (stage, time + delay)
            )
        stages = tuple(ready[self.hosts.get(index, index)][0] for index in range(len(ready)))
        return Schedule(stages, max(stages, default=0) + 1, max((t for _, t in ready), default=0))

    def balance(self, latency: int, slowest_allowed: float) -> Schedule:
        """The shortest period that takes so many stages, less a little for fewer registers."""
        low, high = self.slowest, self.fill(float("inf")).levels
        while high - low > 0.05:
            middle = (low + high) / 2
            low, high = (low, middle) if self.fill(middle).latency <= latency else (middle, high)
        slacks = _SLACKS if len(self.delays) < _TRIED_NODES else _SLACKS[:1]
        options = (self.fill(min(high * slack + 1e-9, slowest_allowed)) for slack in slacks)
        padded = [Schedule(option.stages, latency, option.levels) for option in options]
        return min(padded, key=lambda option: flip_flops(self.circuit, option))


def make_schedule(
    circuit: Circuit, fabric: Fabric, stages: int | None = None, clock: float | None = None
) -> Schedule:
    scheduler, period = _Scheduler(circuit, fabric), float("inf")
    if stages == 0:
        flat = scheduler.fill(period)
        return Schedule(flat.stages, 0, flat.levels)
    if clock is not None:
        fastest = fabric.megahertz(scheduler.slowest)
        if clock > fastest:
            raise UserError(
                f"--clock {clock:g} is out of reach on {fabric.name}: with a register after "
                f"every operation the estimate is {int(fastest)} MHz"
            )
        period = (1000 / clock - fabric.register_ns) / fabric.level_ns + 1e-9
    if stages is None:
        stages = scheduler.fill(_DEFAULT_LEVELS if clock is None else period).latency
    return scheduler.balance(stages, period)
