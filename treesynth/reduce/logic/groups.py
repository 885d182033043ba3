"""A group is a few trees and the function that joins their votes. Groups become an Ensemble."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from treesynth.errors import UserError
from treesynth.ir.ensemble import LEAF, Cover, Ensemble, Feature, Signal, Table, Test, Tree, Verdict
from treesynth.ir.ports import Fixed
from treesynth.lower.simplify import drop_unused
from treesynth.reduce.logic.codes import Code
from treesynth.reduce.logic.espresso import Cube, evaluate, minimise
from treesynth.reduce.logic.pool import Pool
from treesynth.reduce.logic.tables import input_bits, truth_table
from treesynth.reduce.logic.votes import Votes

SWITCH = "groups_off"


@dataclass(frozen=True)
class Group:
    offered: list[int]
    """The trees whose code words, side by side, are the function's inputs."""
    code: Code
    cover: list[Cube]

    @classmethod
    def reduce(cls, pool: Pool, trees: list[int], code: Code) -> "Group":
        return cls(trees, code, minimise(truth_table(pool, trees, code)))

    @property
    def inputs(self) -> dict[int, tuple[int, int]]:
        """The tree and the bit behind each input that the function reads."""
        read = {place for cube, _ in self.cover for place, mark in enumerate(cube) if mark != "-"}
        width = self.code.width
        return {place: (self.offered[place // width], place % width) for place in sorted(read)}

    @property
    def trees(self) -> list[int]:
        return sorted({tree for tree, _ in self.inputs.values()})

    def cubes(self, output: int) -> tuple[str, ...]:
        """One output's products, over the inputs that are read."""
        places = list(self.inputs)
        cubes = (cube for cube, outputs in self.cover if outputs[output] == "1")
        return tuple("".join(cube[place] for place in places) for cube in cubes)

    def predict(self, votes: np.ndarray) -> np.ndarray:
        bits = input_bits(votes[:, self.offered], self.code)
        return self.code.decode(evaluate(self.cover, bits, self.code.width))

    def equations(self, name: str) -> Iterator[str]:
        """`t7[2]` is bit 2 of the code of the class that tree 7 gives."""
        bit = "[{}]".format if self.code.width > 1 else lambda _: ""
        names = [f"t{tree}{bit(place)}" for tree, place in self.inputs.values()]
        for output in range(self.code.width):
            products = (
                " & ".join("~" * (m == "0") + n for m, n in zip(cube, names) if m != "-") or "1"
                for cube in self.cubes(output)
            )
            yield f"{name}{bit(output)} = {' | '.join(products) or '0'}"


def ballots(classes: int) -> np.ndarray:
    """What a group adds to the totals for each class. One that is off adds nothing."""
    return np.eye(classes) if classes > 2 else np.array([[-1.0], [1.0]])


def assemble(forest: Ensemble, votes: Votes, groups: Sequence[Group], switchable: bool) -> Ensemble:
    """The vote of the groups. The switch turns them off from the last; the first is always on."""
    signals, trees, features = list(forest.signals), [], forest.features

    def add(signal: Signal) -> int:
        signals.append(signal)
        return len(signals) - 1

    if switchable:
        if any(feature.name == SWITCH for feature in features):
            raise UserError(f"--switchable adds an input named {SWITCH!r}: rename that column")
        features += (Feature(SWITCH, port=Fixed.full(max(1, (len(groups) - 1).bit_length()))),)
    for place, group in enumerate(groups):
        members, on = {tree: forest.trees[tree] for tree in group.trees}, None
        if switchable and place:
            on = add(Test(len(forest.features), (len(groups) - place - 0.5,)))
            members = _gated(members, on, add)
        inputs = tuple(
            add(Verdict(members[t].with_values(group.code.words[votes.node_classes[t], bit], (0,))))
            for t, bit in group.inputs.values()
        )
        word = [add(Cover(inputs, group.cubes(output))) for output in range(group.code.width)]
        ballot = group.code.decoder(word, ballots(votes.classes))
        trees.append(ballot if on is None else _only_if(on, ballot))

    # Scores are shares of the vote.
    count, two = len(groups), votes.classes == 2
    voting = forest.replace(
        features=features,
        signals=tuple(signals),
        trees=tuple(trees),
        bias=(float(count),) if two else (0.0,) * votes.classes,
        scale=1 / (count * (1 + two)),
        link="identity",
        cutoff=float(count * two),
        tie="low",
    )
    return drop_unused(voting)


def _gated(trees: dict[int, Tree], on: int, add: Callable[[Signal], int]) -> dict[int, Tree]:
    """The trees with every test held false while the group is off, so that they stop toggling."""
    tests = sorted({test for tree in trees.values() for test in tree.inputs})
    gated = {test: add(Table((test, on), (False, False, False, True))) for test in tests}
    return {
        index: Tree.of([gated.get(s, LEAF) for s in t.signal], t.yes, t.no, t.values, t.outputs)
        for index, t in trees.items()
    }


def _only_if(signal: int, tree: Tree) -> Tree:
    values = np.pad(tree.values, ((2, 0), (0, 0)))
    yes, no = np.r_[2, LEAF, tree.yes + 2], np.r_[1, LEAF, tree.no + 2]
    return Tree.of(np.r_[signal, LEAF, tree.signal], yes, no, values, tree.outputs)
