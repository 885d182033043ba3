"""The interpreter of an Ensemble. Rows are float64 matrices with a column per feature."""

from collections.abc import Iterator, Sequence

import numba
import numpy as np

from treesynth.ir.ensemble import LEAF, Cover, Ensemble, Signal, Table, Test, Tree, apply_link
from treesynth.ir.ports import cast_values

_BLOCK = 256  # rows that walk a tree together, so that their loads overlap
_CHUNK_CELLS = 1 << 22
_NODE = np.dtype([("cut", "f8"), ("column", "u4"), ("next", "u4")])


@numba.njit(cache=True, nogil=True)
def _descend(nodes, root, sure_steps, deeper, columns, start, at, active):  # type: ignore[no-untyped-def]
    """Walk a block of rows to their leaves, with no branch that depends on the data.

    Siblings are adjacent, and a leaf's cut is NaN so that it steps onto itself.
    """
    at[:] = root
    for _ in range(sure_steps):
        for row in range(len(at)):
            node = nodes[at[row]]
            at[row] = node.next + (columns[node.column, np.uint64(start + row)] <= node.cut)
    count = np.uint64(0)
    for row in range(len(at) * deeper):
        active[count] = row
        count += np.uint64(nodes[at[row]].next != at[row])
    while count:
        walking, count = count, np.uint64(0)
        for slot in range(walking):
            row = active[slot]
            node = nodes[at[row]]
            child = node.next + (columns[node.column, np.uint64(start + row)] <= node.cut)
            at[row] = child
            active[count] = row
            count += np.uint64(nodes[child].next != child)


@numba.njit(cache=True, nogil=True)
def _walk(nodes, trees, values, outputs, columns, sums, reached):  # type: ignore[no-untyped-def]
    """Add each tree's leaves to `sums`, and note them in `reached` unless that is empty."""
    block, active = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK + 1, np.uint32)
    for index in range(len(trees)):
        root, sure_steps, deeper, first_value, first_output, width = trees[index]
        for start in range(0, columns.shape[1], _BLOCK):
            at = block[: min(_BLOCK, columns.shape[1] - start)]
            _descend(nodes, root, sure_steps, deeper, columns, start, at, active)
            for k in range(width):
                total = sums[outputs[first_output + k], start:]
                for row in range(len(at)):
                    total[row] += values[np.uint64(first_value + (at[row] - root) * width + k)]
            if len(reached):
                for row in range(len(at)):
                    reached[index, start + row] = at[row]


def _steps(tree: Tree) -> tuple[int, bool]:
    """How many steps all rows take together, and whether some must then go on."""
    level, steps = np.zeros(1, dtype=int), 0
    while (
        len(level := level[tree.signal[level] != LEAF])
        and steps < len(tree.signal).bit_length() - 1
    ):
        level, steps = np.concatenate([tree.yes[level], tree.no[level]]), steps + 1
    return steps, bool(len(level))


class _Walker:
    """Trees laid out for `_walk`. Signal `s` is true where `columns[column[s]] <= cut[s]`."""

    def __init__(self, trees: Sequence[Tree], column: np.ndarray, cut: np.ndarray) -> None:
        nodes, layout, values, self.origin = (
            [np.empty(0, _NODE)],
            [],
            [np.empty(0)],
            np.empty(0, int),
        )
        origins, outputs, root, first_value = [self.origin], list[int](), 0, 0
        for tree in trees:
            inner = np.flatnonzero(tree.signal != LEAF)
            order = np.r_[0, np.c_[tree.no[inner], tree.yes[inner]].ravel()]
            laid = np.zeros(len(order), _NODE)
            branches = tree.signal[order] != LEAF
            signals = tree.signal[order][branches]
            laid["cut"], laid["next"] = np.nan, root + np.arange(len(order))
            laid["cut"][branches], laid["column"][branches] = cut[signals], column[signals]
            laid["next"][branches] = root + 1 + 2 * np.searchsorted(inner, order[branches])
            layout.append((root, *_steps(tree), first_value, len(outputs), len(tree.outputs)))
            nodes.append(laid)
            origins.append(order)
            values.append(tree.values[order].ravel())
            outputs += tree.outputs
            root, first_value = root + len(order), first_value + len(values[-1])
        self.origin = np.concatenate(origins)
        self._arrays = (
            np.concatenate(nodes),
            np.array(layout, dtype=np.int64).reshape(-1, 6),
            np.concatenate(values),
            np.array(outputs, dtype=np.int64),
        )

    def __call__(
        self, columns: np.ndarray, width: int, trace: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        sums = np.zeros((width, columns.shape[1]))
        reached = np.empty((len(self._arrays[1]) * trace, columns.shape[1]), np.uint32)
        _walk(*self._arrays, columns, sums, reached)
        return sums.T, self.origin[reached].T


class Interpreter:
    """An Ensemble prepared for many rows. Keep it to avoid preparing twice.

    Each tested feature gets two columns, with missing values at either end, so that a plain
    threshold is one comparison. Any other signal gets a column of its own, 0 where it is true.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        tested = sorted({test.feature for _, test in ensemble.tests()})
        self._slot = {feature: 2 * index for index, feature in enumerate(tested)}
        self._column = np.zeros(len(ensemble.signals), np.uint32)
        self._cut = np.zeros(len(ensemble.signals))
        self._computed: list[Signal] = []
        for index, signal in enumerate(ensemble.signals):
            if isinstance(signal, Test) and len(signal.cuts) == 1 and signal.below:
                self._column[index] = self._slot[signal.feature] + signal.missing
                self._cut[index] = signal.cuts[0]
            else:
                self._column[index] = 2 * len(tested) + len(self._computed)
                self._computed.append(signal)
        self._walker = _Walker(ensemble.trees, self._column, self._cut)

    def sums(self, rows: np.ndarray) -> np.ndarray:
        """The sum of the trees' leaves, without the bias, as (rows, totals)."""
        width = len(self.ensemble.bias)
        return np.vstack([self._walker(part, width, False)[0] for part in self._columns(rows)])

    def totals(self, rows: np.ndarray) -> np.ndarray:
        return self.sums(rows) + self.ensemble.bias

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        """Probabilities (one column for two classes) or values."""
        return apply_link(self.ensemble.link, self.totals(rows) * self.ensemble.scale)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Class indices, or regression values."""
        return self.ensemble.decide(self.totals(rows))

    def leaves(self, rows: np.ndarray) -> np.ndarray:
        """The node that each row reaches in each tree, as (rows, trees)."""
        width = len(self.ensemble.bias)
        return np.vstack([self._walker(part, width, True)[1] for part in self._columns(rows)])

    def signals(self, rows: np.ndarray, only: Sequence[int] | None = None) -> np.ndarray:
        """The value of every signal, or of some, as (rows, signals)."""
        wanted = np.arange(len(self._cut)) if only is None else np.array(only, dtype=int)
        return np.vstack([self._read(part, wanted).T for part in self._columns(rows)])

    def _read(self, columns: np.ndarray, signals: np.ndarray) -> np.ndarray:
        return columns[self._column[signals]] <= self._cut[signals, None]

    def _columns(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The columns for each chunk of rows; chunks bound the memory."""
        first_computed = 2 * len(self._slot)
        count = first_computed + len(self._computed) + 1
        step = int(np.clip(_CHUNK_CELLS // count, 4 * _BLOCK, 32 * _BLOCK))
        for start in range(0, max(len(rows), 1), step):
            part = rows[start : start + step]
            if (lacking := len(self.ensemble.features) - part.shape[1]) > 0:
                part = np.pad(part, ((0, 0), (0, lacking)))  # control inputs rest at zero
            columns = np.empty((count, len(part)))
            for feature, slot in self._slot.items():
                port = self.ensemble.features[feature].port
                values = port.carry(part[:, feature]) if port else part[:, feature]
                columns[slot] = cast_values(values, self.ensemble.cast)
                np.fmax(columns[slot], -np.inf, out=columns[slot + 1])
            for index, signal in enumerate(self._computed, first_computed):
                columns[index] = ~self._compute(signal, columns)
            yield columns

    def _compute(self, signal: Signal, columns: np.ndarray) -> np.ndarray:
        if isinstance(signal, Test):
            return signal(columns[self._slot[signal.feature]])
        if not isinstance(signal, Table | Cover):
            return _Walker([signal.tree], self._column, self._cut)(columns, 1, False)[0][:, 0] != 0
        bits = self._read(columns, np.array(signal.inputs, dtype=int))
        if isinstance(signal, Table):
            return np.array(signal.truth, dtype=bool)[(1 << np.arange(len(bits))) @ bits]
        covered = np.zeros(columns.shape[1], dtype=bool)
        for cube in signal.cubes:
            marks = np.array(list(cube), dtype=str)
            covered |= bits[marks == "1"].all(axis=0) & ~bits[marks == "0"].any(axis=0)
        return covered
