"""A quick estimate of the LUTs that Yosys will make of a Circuit."""

from collections import Counter

from treesynth.fabrics import DEFAULT_FABRIC, Fabric
from treesynth.ir.circuit import Add, AndOr, Circuit, Greater, Lookup, Node, Select, Wire, Xor


def readers(circuit: Circuit) -> Counter[Wire]:
    """How many nodes and outputs read each wire."""
    counts = Counter(wire for node in circuit.nodes for wire in set(node.op.wires))
    counts.update(wire for word in circuit.outputs.values() for wire in word)
    return counts


def absorbed(circuit: Circuit, fabric: Fabric) -> dict[int, int]:
    """The small lookups that share the LUTs of an adder, each with that adder, as node indices."""
    if fabric.lut_inputs <= 4:
        return {}
    counts = readers(circuit)
    adder = {w: i for i, n in enumerate(circuit.nodes) if isinstance(n.op, Add) for w in n.op.b}
    found = {}
    for index, node in enumerate(circuit.nodes):
        if isinstance(node.op, Lookup) and len(node.op.index) < fabric.lut_inputs:
            hosts = {adder.get(w) if counts[w] == 1 else None for w in node.out if counts[w]}
            if len(hosts) == 1 and (host := hosts.pop()) is not None:
                found[index] = host
    return found


def _luts(node: Node, used: int, fabric: Fabric) -> float:
    size = fabric.lut_inputs
    match node.op:
        case Lookup(index):
            return (
                0
                if len(index) < 2
                else used * max(1, 1.3 * 2 ** (len(index) - size) if len(index) > size else 1)
            )
        case Select(index, choices):
            distinct = sum(len({w for w in column if w > 1}) for column in zip(*choices))
            return max(used, distinct / (3 if size > 4 else 1.5))
        case AndOr() | Xor():
            return used * 0.7
        case Add(a):
            return len(a)
        case Greater(a):
            return len(a) * 0.7
    return 0


def estimate_luts(circuit: Circuit, fabric: Fabric = DEFAULT_FABRIC) -> int:
    counts, free = readers(circuit), absorbed(circuit, fabric)
    nodes = (node for index, node in enumerate(circuit.nodes) if index not in free)
    return round(sum(_luts(node, sum(counts[w] > 0 for w in node.out), fabric) for node in nodes))
