"""From an Ensemble to a Circuit: ports, integer leaves, simplification, then logic."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treesynth.fabrics import DEFAULT_FABRIC, Fabric
from treesynth.ir.circuit import Circuit
from treesynth.ir.ensemble import Ensemble
from treesynth.ir.ports import Port
from treesynth.ir.verify import verify_ensemble
from treesynth.lower.datapath import make_circuit
from treesynth.lower.leaves import integer_leaves
from treesynth.lower.ports import choose_ports
from treesynth.lower.simplify import drop_unused, simplify


@dataclass(frozen=True)
class Lowered:
    model: Ensemble
    """The integer model, with its ports, that the circuit computes exactly."""
    error_bound: float
    """The most that rounding the leaves moves a score, or the gap between two."""
    fabric: Fabric
    scores: bool

    @cached_property
    def circuit(self) -> Circuit:
        return make_circuit(self.model, self.fabric, self.scores)


def lower(
    ensemble: Ensemble,
    rows: np.ndarray | None = None,
    declared: dict[int, Port] | None = None,
    fabric: Fabric = DEFAULT_FABRIC,
    scores: bool = False,
) -> Lowered:
    model = choose_ports(drop_unused(verify_ensemble(ensemble)), rows, declared or {})
    given = np.zeros((0, len(model.features))) if rows is None else rows
    model, bound = integer_leaves(model, given, scores)
    model = verify_ensemble(simplify(verify_ensemble(model)))
    return Lowered(model, bound, fabric, scores)
