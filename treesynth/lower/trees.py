"""Trees as logic.

A few levels of a tree become a *path*: its first bit is the root's test, and each further bit is the
test that the bits so far lead to. The path then indexes the leaves, so each bit of a leaf costs one
LUT however many tests the tree has. Deep trees are blocks of paths, with no padding between blocks.
"""

from collections.abc import Sequence

import numpy as np

from treesynth.ir.circuit import Wire, Word
from treesynth.ir.ensemble import LEAF, Tree
from treesynth.lower.builder import Builder, bits_of, patterns

_TABLE_LEVELS = 6
_SELECT_LEVELS = 4


class _Lowering:
    def __init__(self, builder: Builder, name: str, tree: Tree, wires: Sequence[Wire]) -> None:
        self.builder, self.name = builder, name
        self.test: dict[int, Wire] = {}
        self.children: dict[int, tuple[int, int]] = {}
        self.height = [0] * len(tree.signal)
        inner = np.flatnonzero(tree.signal != LEAF)[::-1]
        for node, signal, yes, no in np.c_[
            inner, tree.signal[inner], tree.yes[inner], tree.no[inner]
        ].tolist():
            self.test[node], inverted = builder.literal(wires[signal])
            self.children[node] = (yes, no) if inverted else (no, yes)
            self.height[node] = 1 + max(self.height[yes], self.height[no])

    def _below(self, root: int, levels: int) -> list[list[int]]:
        """For each level, the node that each path leads to. A leaf stays where it is."""
        found = [[root]]
        for _ in range(levels):
            pairs = [self.children.get(node, (node, node)) for node in found[-1]]
            found.append([pair[0] for pair in pairs] + [pair[1] for pair in pairs])
        return found

    def _address(self, root: int, levels: int) -> tuple[Word, list[int]]:
        """Wires that tell apart the nodes some levels down, and the node for each of their values."""
        below = self._below(root, levels)
        tests = tuple(
            dict.fromkeys(self.test[n] for at in below[:-1] for n in at if n in self.test)
        )
        if len(tests) <= max(
            levels, self.builder.fabric.lut_inputs if levels == self.height[root] else 0
        ):
            ends = []
            for setting in patterns(len(tests)).tolist():
                node, answer = root, dict(zip(tests, setting))
                for _ in range(levels):
                    node = (
                        self.children[node][answer[self.test[node]]] if node in self.test else node
                    )
                ends.append(node)
            return tests, ends
        path: Word = ()
        for nodes in below[:-1]:
            path += self.builder.select(
                f"{self.name}_path", path, _filled([self.test.get(n) for n in nodes])
            )
        return path, below[-1]

    def word(self, rows: np.ndarray) -> Word:
        """The row of a (nodes, bits) matrix that belongs to the leaf reached."""
        blocks = [0]
        for root in blocks:
            if self.height[root] > _TABLE_LEVELS:
                blocks += dict.fromkeys(self._below(root, self._levels(root))[-1])
        words: dict[int, Word] = {}
        for root in reversed(blocks):
            if not self.height[root]:
                words[root] = tuple(rows[root].astype(int).tolist())
                continue
            index, ends = self._address(root, self._levels(root))
            if self.height[root] > _TABLE_LEVELS:
                words[root] = self.builder.select(self.name, index, [words[end] for end in ends])
            else:
                words[root] = self.builder.table(self.name, index, rows[ends])
        return words[0]

    def _levels(self, root: int) -> int:
        height = self.height[root]
        return (
            height if height <= _TABLE_LEVELS else min(_SELECT_LEVELS, height - _TABLE_LEVELS + 1)
        )


def _filled(tests: list[Wire | None]) -> list[Word]:
    """A path that has already reached a leaf may go on either way, so it copies a neighbour."""
    step = len(tests) // 2
    while step:
        tests = [tests[i ^ step] if test is None else test for i, test in enumerate(tests)]
        step //= 2
    return [(test or 0,) for test in tests]


def lower_tree(builder: Builder, name: str, tree: Tree, wires: Sequence[Wire]) -> list[Word]:
    """One word per output of a tree whose leaves are whole and not negative."""
    columns = [bits_of(values) for values in tree.values.T]
    rows, lowering = np.hstack(columns), _Lowering(builder, name, tree, wires)
    distinct, number = rows, None
    if lowering.height[0] > _TABLE_LEVELS:
        distinct, number = np.unique(rows, axis=0, return_inverse=True)
    if number is not None and (len(distinct) - 1).bit_length() <= min(
        _TABLE_LEVELS, rows.shape[1] - 1
    ):
        # Few distinct leaves: carry their number through the tree, and look up the leaf once.
        code = lowering.word(bits_of(number.ravel()))
        word = builder.table(name, code, np.resize(distinct, (1 << len(code), rows.shape[1])))
    else:
        word = lowering.word(rows)
    ends = np.cumsum([column.shape[1] for column in columns]).tolist()
    return [word[start:end] for start, end in zip([0, *ends], ends)]
