"""Readable text for both intermediate forms."""

from collections.abc import Iterator
from dataclasses import fields

from treesynth.ir.circuit import Circuit, Input, Lookup, Select, Word
from treesynth.ir.ensemble import LEAF, Cover, Ensemble, Feature, Signal, Table, Test, Tree


def _test(test: Test, feature: Feature) -> str:
    if len(test.cuts) == 1:
        text = f"{feature.name!r} {'<=' if test.below else '>'} {test.cuts[0]!r}"
    else:
        text = f"{feature.name!r} is {test.below} at first and flips past {list(test.cuts)}"
    return text + " or missing" * test.missing


def _tree(tree: Tree) -> Iterator[str]:
    for node, signal in enumerate(tree.signal):
        if signal == LEAF:
            yield f"  n{node}: " + " ".join(f"{value:g}" for value in tree.values[node])
        else:
            yield f"  n{node}: n{tree.yes[node]} if s{signal} else n{tree.no[node]}"


def _signal(signal: Signal, ensemble: Ensemble) -> str:
    if isinstance(signal, Test):
        return _test(signal, ensemble.features[signal.feature])
    inputs = ", ".join(f"s{index}" for index in signal.inputs)
    if isinstance(signal, Table):
        return f"table({inputs}) " + "".join(str(int(bit)) for bit in signal.truth)
    if isinstance(signal, Cover):
        return f"cover({inputs}) " + " | ".join(signal.cubes)
    return "\n".join(["verdict", *_tree(signal.tree)])


def describe_ensemble(ensemble: Ensemble) -> str:
    lines = [f"classes {list(ensemble.classes)}" if ensemble.classes else "regression"]
    lines.append(f"output {ensemble.link}(({list(ensemble.bias)} + trees) * {ensemble.scale:g})")
    lines += [f"port {f.name!r} {f.port}" for f in ensemble.features if f.port]
    lines += [f"s{i} = {_signal(signal, ensemble)}" for i, signal in enumerate(ensemble.signals)]
    for tree in ensemble.trees:
        lines += [f"tree into {list(tree.outputs)}", *_tree(tree)]
    return "\n".join(lines)


def describe_circuit(circuit: Circuit) -> str:
    names = {0: "0", 1: "1"}
    names |= {w: f"{node.name}[{i}]" for node in circuit.nodes for i, w in enumerate(node.out)}

    def word(wires: Word | int) -> str:
        if isinstance(wires, int):
            return names[wires]
        return "{" + " ".join(names[wire] for wire in reversed(wires)) + "}"

    lines = []
    for node in circuit.nodes:
        match node.op:
            case Input(feature):
                operands = [str(feature)]
            case Lookup(index, entries):
                operands = [word(index), str(list(entries))]
            case Select(index, choices):
                operands = [word(index), *map(word, choices)]
            case op:
                operands = [word(getattr(op, field.name)) for field in fields(op)]
        kind = type(node.op).__name__.lower()
        lines.append(f"{node.name}:{len(node.out)} = {kind}({', '.join(operands)})")
    return "\n".join(lines + [f"{name} = {word(w)}" for name, w in circuit.outputs.items()])
