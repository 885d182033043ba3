"""The user's own trees, made cheaper one at a time: rounder thresholds, fewer tests, fewer leaf bits."""

import math
from dataclasses import dataclass

import numpy as np

from treesynth.ir.ensemble import LEAF, Ensemble, Test, Tree
from treesynth.ir.interpret import Interpreter
from treesynth.ir.ports import Port
from treesynth.reduce.narrow import kernels
from treesynth.reduce.narrow.grids import GRID_BITS, Grid
from treesynth.reduce.narrow.unseen import Unseen

_SUM_LUTS = 0.7  # for each bit that enters a sum
_LEAVES_PER_LUT = 24
_PULL = 0.01  # in LUTs, toward a leaf's own value, for leaves that no row speaks for


@dataclass(frozen=True)
class _Format:
    """A tree's output takes the values `low + n * step`, for `n` of so many bits."""

    low: float
    step: float
    bits: int

    def near(self, values: np.ndarray) -> np.ndarray:
        """For each value, the nearest one that this format has, and one on either side."""
        nearest = np.rint((values - self.low) / self.step)[:, None] + [0, -1, 1]
        return self.low + nearest.clip(0, (1 << self.bits) - 1) * self.step

    def neighbours(self, finest: float) -> list["_Format"]:
        low, step, bits, span = self.low, self.step, self.bits, self.step * (1 << self.bits)
        options = [(low + shift * step, step, bits) for shift in (0, -1, 1, -0.5, 0.5)]
        options += [(low + shift * step, 2 * step, bits - 1) for shift in (0, 0.5, 1)]
        options += [(low + share * span, step, bits - 1) for share in (0, 0.125, 0.25, 0.375, 0.5)]
        options += [(low, step / 2, bits + 1), (low - span / 2, step, bits + 1)]
        options += [(low + span / 4, step / 2, bits), (low - span / 2, 2 * step, bits)]
        allowed = [_Format(*option) for option in options if option[2] >= 0 and option[1] >= finest]
        return allowed or [_Format(low, finest, bits)]


@dataclass
class _Draft:
    source: Tree
    nodes: np.ndarray
    values: np.ndarray
    outputs: np.ndarray
    formats: list[_Format]
    reached: np.ndarray


class Search:
    """Works in totals times `gain`, which makes the temperature one, with a score for each class."""

    def __init__(
        self,
        model: Ensemble,
        real: np.ndarray,
        unseen: Unseen,
        temperature: float,
        declared: dict[int, Port],
    ) -> None:
        self._model, self._declared, self._gain = model, declared, 1 / temperature
        self._lay_out_tests(real, unseen.x)
        self._two = len(model.bias) == 1
        teacher = self._class_scores(unseen.totals)
        self._rows = np.zeros(len(unseen.x), kernels.ROW)
        self._rows["top"], self._rows["weight"] = teacher.argmax(axis=0), unseen.weights
        self._rows["soft"] = kernels.soft_step(
            model.margins(unseen.totals) / model.scale * self._gain
        )
        self._scores = self._class_scores(np.tile(model.bias, (len(unseen.x), 1)))
        # A power of two in the model's own units, so that whole votes stay whole.
        step = (
            2 ** math.floor(math.log2(temperature / 64 / math.sqrt(len(model.trees)))) * self._gain
        )
        self._drafts = [self._draft(tree, step) for tree in model.trees]

    def _class_scores(self, totals: np.ndarray) -> np.ndarray:
        """As (classes, rows), tilted a little toward the class that wins a tie."""
        scores = np.vstack([np.full(len(totals), self._model.cutoff)] * self._two + [totals.T])
        tilt = np.arange(len(scores))[:, None] * (1e-7 if self._model.tie == "high" else -1e-7)
        return np.ascontiguousarray(scores * self._gain + tilt)

    def _lay_out_tests(self, real: np.ndarray, x: np.ndarray) -> None:
        """A column of codes for each feature with only plain thresholds, and for each other signal."""
        model, fixed = self._model, set()
        for _, test in model.tests():
            if len(test.cuts) > 1 or not test.below or model.features[test.feature].categories:
                fixed.add(test.feature)
        self._grids = {
            feature: Grid.of(real[:, feature], cuts, self._declared.get(feature))
            for feature, cuts in model.cuts().items()
            if feature not in fixed and len(cuts)
        }
        column = {feature: index for index, feature in enumerate(self._grids)}
        self._tests, kept = np.zeros(len(model.signals) + 1, kernels.NODE), list[int]()
        for index, signal in enumerate(model.signals):
            if isinstance(signal, Test) and signal.feature in column and signal.cuts:
                threshold = self._grids[signal.feature].threshold(signal.cuts[0])
                place = column[signal.feature], threshold, threshold, 0, 0, signal.missing
            else:
                place = len(column) + len(kept), 1, 1, 0, 0, False
                kept.append(index)
            self._tests[index] = kernels.OPEN, *place
        self._tests[LEAF]["state"] = kernels.END
        columns = [grid.codes(x[:, feature]) for feature, grid in self._grids.items()]
        if kept:
            columns += list(~Interpreter(model).signals(x, kept).T)
        self._codes = np.ascontiguousarray(np.array(columns, dtype=np.int16).T)
        self._bits = np.array([grid.bits for grid in self._grids.values()] + [1] * len(kept))
        self._users = np.zeros((len(self._bits), (1 << GRID_BITS) + 1), np.int32)

    def _draft(self, tree: Tree, step: float) -> _Draft:
        nodes, values = self._tests[tree.signal], tree.values * self._gain
        nodes["yes"], nodes["no"] = tree.yes, tree.no
        formats = []
        for column, leaves in zip(values.T, tree.leaves.T * self._gain):
            formats.append(_Format(leaves.min(), step, round(np.ptp(leaves) / step).bit_length()))
            column[:] = formats[-1].near(column)[:, 0]
        outputs = np.array(tree.outputs) + self._two
        draft = _Draft(tree, nodes, values, outputs, formats, kernels.leaves(nodes, self._codes))
        kernels.count_users(nodes, self._users, 1)
        self._scores[outputs] += values[draft.reached].T
        return draft

    def _steps(self) -> list[float]:
        return [form.step for draft in self._drafts for form in draft.formats if form.bits] or [1.0]

    def sweep(self, price: float) -> None:
        """Improve each tree once, when a LUT is worth this much disagreement."""
        # A few trees on a finer step than the rest would widen every sum.
        finest = float(np.quantile(self._steps(), 0.3, method="lower")) / 2 * 0.999
        for draft in self._drafts:
            self._scores[draft.outputs] -= draft.values[draft.reached].T
            kernels.move_tests(
                draft.nodes,
                draft.values,
                draft.outputs,
                self._codes,
                self._rows,
                self._scores,
                self._users,
                self._bits,
                price,
            )
            draft.reached = kernels.leaves(draft.nodes, self._codes)
            self._scores[draft.outputs] += draft.values[draft.reached].T
            for position in range(len(draft.outputs)):
                self._move_leaves(draft, position, price, finest)

    def _move_leaves(self, draft: _Draft, position: int, price: float, finest: float) -> None:
        output, values = draft.outputs[position], draft.values[:, position]
        self._scores[output] -= values[draft.reached]
        formats = draft.formats[position].neighbours(finest)
        tried = np.hstack([form.near(values) for form in formats])
        losses = kernels.leaf_losses(tried, draft.reached, output, self._rows, self._scores)
        losses += _PULL * price * np.abs(tried - draft.source.values[:, [position]] * self._gain)
        losses = losses.reshape(len(values), len(formats), -1)
        live = kernels.live_nodes(draft.nodes) & (draft.nodes["state"] == kernels.END)
        bit_luts = _SUM_LUTS + max(1, live.sum() / _LEAVES_PER_LUT)
        costs = losses[live].min(axis=2).sum(axis=0) + price * bit_luts * np.array(
            [f.bits for f in formats]
        )
        best = int(costs.argmin())
        draft.formats[position] = formats[best]
        values[:] = formats[best].near(values)[
            np.arange(len(values)), losses[:, best].argmin(axis=1)
        ]
        self._scores[output] += values[draft.reached]

    def ensemble(self) -> Ensemble:
        """The search as it stands, with whole leaves and the narrowest ports."""
        model, features, unit = self._model, list(self._grids), min(self._steps())
        moved: dict[Test, int] = {}
        thresholds: dict[int, set[int]] = {feature: set() for feature in features}
        trees, bias = [], np.array(model.bias) * self._gain

        def signal(draft: _Draft, at: int) -> int:
            node = draft.nodes[at]
            if node["column"] >= len(features):
                return draft.source.signal[at]
            feature = features[node["column"]]
            thresholds[feature].add(int(node["threshold"]))
            test = Test(
                feature, (self._grids[feature].cut(int(node["threshold"])),), bool(node["missing"])
            )
            return moved.setdefault(test, len(model.signals) + len(moved))

        for draft in self._drafts:
            state, yes, no = (draft.nodes[name].tolist() for name in ("state", "yes", "no"))
            order, signals, first_child = [0], [], []
            for place, at in enumerate(order):
                while state[at] in (kernels.ALWAYS_YES, kernels.ALWAYS_NO):
                    order[place] = at = yes[at] if state[at] == kernels.ALWAYS_YES else no[at]
                first_child.append(len(order))
                signals.append(LEAF if state[at] == kernels.END else signal(draft, at))
                order += [] if state[at] == kernels.END else [yes[at], no[at]]
            lows, first = np.array([form.low for form in draft.formats]), np.array(first_child)
            bias[list(draft.source.outputs)] += lows
            leaves = np.rint((draft.values[order] - lows) / unit)
            trees.append(Tree.of(signals, first, first + 1, leaves, draft.source.outputs))

        ports = model.ports | {
            feature: self._declared.get(feature) or self._grids[feature].port(used)
            for feature, used in thresholds.items()
            if used
        }
        bias /= unit
        return model.replace(
            signals=(*model.signals, *moved),
            trees=tuple(trees),
            bias=tuple(
                (bias if self._two else np.rint(bias - bias.min()) + np.rint(bias.min())).tolist()
            ),
            scale=model.scale * unit / self._gain,
            cutoff=model.cutoff * self._gain / unit,
        ).with_ports(ports)
