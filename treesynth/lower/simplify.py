"""Exact clean-up of an integer Ensemble whose features have ports."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from treesynth.ir.ensemble import LEAF, Ensemble, Signal, Test, Tree, Verdict
from treesynth.lower.codes import EVERYTHING, CodeSet, code_sets, complement, split

# A signal as a tree sees it: the first signal with the same meaning, whether this one is its
# opposite, the thing that it asks about (a feature, or the signal itself), and the true codes.
_Question = tuple[int, bool, int, CodeSet]


def _questions(ensemble: Ensemble) -> list[_Question]:
    sets, first = code_sets(ensemble), dict[tuple[int, CodeSet], int]()
    questions = []
    for index, signal in enumerate(ensemble.signals):
        subject, codes = (
            (signal.feature, sets[index]) if isinstance(signal, Test) else (~index, (1,))
        )
        opposite = first.get((subject, complement(codes)))
        same = first.setdefault((subject, codes), index) if opposite is None else opposite
        questions.append((same, opposite is not None, subject, codes))
    return questions


def _prune(tree: Tree, questions: list[_Question]) -> Tree:
    """Drop each test whose answer the path already gives, or whose branches are alike."""
    signal, yes, no = tree.signal.tolist(), tree.yes.tolist(), tree.no.tolist()
    visited: list[tuple[int, int | None]] = []  # a node, and the one child that it can reach
    pending: list[tuple[int, dict[int, CodeSet]]] = [(0, {})]
    while pending:
        node, known = pending.pop()
        forced = None
        if signal[node] != LEAF:
            _, _, subject, codes = questions[signal[node]]
            passing, failing = split(known.get(subject, EVERYTHING), codes)
            if passing and failing:
                pending += (
                    (yes[node], known | {subject: passing}),
                    (no[node], known | {subject: failing}),
                )
            else:
                forced = yes[node] if passing else no[node]
                pending.append((forced, known))
        visited.append((node, forced))

    # From the leaves up, equal subtrees get equal numbers.
    numbers: dict[tuple, int] = {}
    number: dict[int, int] = {}
    values, blank = tree.values.tolist(), (0.0,) * len(tree.outputs)
    for node, forced in reversed(visited):
        if signal[node] == LEAF:
            number[node] = numbers.setdefault((LEAF, LEAF, LEAF, *values[node]), len(numbers))
        elif forced is not None or number[yes[node]] == number[no[node]]:
            number[node] = number[forced or yes[node]]
        else:
            same, opposite, _, _ = questions[signal[node]]
            children = (number[yes[node]], number[no[node]])[:: -1 if opposite else 1]
            number[node] = numbers.setdefault((same, *children, *blank), len(numbers))

    shapes = list(numbers)
    order, first_child = [shapes[number[0]]], []
    for shape in order:
        first_child.append(len(order))
        if shape[0] != LEAF:
            order += shapes[shape[1]], shapes[shape[2]]
    table, first = np.array(order), np.array(first_child)
    return Tree.of(table[:, 0], first, first + 1, table[:, 3:], tree.outputs)


def _prune_verdicts(signals: Iterable[Signal], questions: list[_Question]) -> Iterator[Signal]:
    """Neighbouring verdicts of one tree are pruned together, so that they keep sharing its paths."""

    def shape(signal: Signal) -> bytes:
        if not isinstance(signal, Verdict):
            return b""
        return np.r_[signal.tree.signal, signal.tree.yes, signal.tree.no].tobytes()

    for are_verdicts, run in groupby(signals, shape):
        if not are_verdicts:
            yield from run
            continue
        trees = [signal.tree for signal in run if isinstance(signal, Verdict)]
        joint = trees[0].with_values(np.hstack([tree.values for tree in trees]), range(len(trees)))
        joint = _prune(joint, questions)
        yield from (Verdict(joint.with_values(column, (0,))) for column in joint.values.T)


def _renumbered(tree: Tree, numbers: np.ndarray) -> Tree:
    return replace(tree, signal=np.where(tree.signal == LEAF, LEAF, numbers[tree.signal]))


def drop_unused(ensemble: Ensemble) -> Ensemble:
    """Without the signals that nothing reads, and the ports that no test reads."""
    used = {signal for tree in ensemble.trees for signal in tree.inputs}
    for index in reversed(range(len(ensemble.signals))):
        if index in used:
            used.update(ensemble.signals[index].inputs)
    kept = sorted(used)
    numbers = np.zeros(len(ensemble.signals) + 1, dtype=np.int64)
    numbers[kept] = np.arange(len(kept))

    def moved(signal: Signal) -> Signal:
        if isinstance(signal, Test):
            return signal
        if isinstance(signal, Verdict):
            return Verdict(_renumbered(signal.tree, numbers))
        return replace(signal, inputs=tuple(numbers[list(signal.inputs)].tolist()))

    signals = tuple(moved(ensemble.signals[index]) for index in kept)
    tested = {signal.feature for signal in signals if isinstance(signal, Test)}
    trees = tuple(_renumbered(tree, numbers) for tree in ensemble.trees)
    ports = {feature: port for feature, port in ensemble.ports.items() if feature in tested}
    return ensemble.replace(signals=signals, trees=trees).with_ports(ports)


def simplify(ensemble: Ensemble) -> Ensemble:
    """Prune every tree, and move its smallest leaf into the bias so that no sum is negative."""
    questions = _questions(ensemble)
    signals = tuple(_prune_verdicts(ensemble.signals, questions))
    trees, bias = [], np.array(ensemble.bias)
    for tree in (_prune(tree, questions) for tree in ensemble.trees):
        smallest = tree.leaves.min(axis=0)
        np.add.at(bias, list(tree.outputs), smallest)
        if (varying := tree.leaves.max(axis=0) > smallest).any():
            outputs = np.array(tree.outputs)[varying].tolist()
            trees.append(tree.with_values((tree.values - smallest)[:, varying], outputs))
    return drop_unused(
        ensemble.replace(signals=signals, trees=tuple(trees), bias=tuple(bias.tolist()))
    )
