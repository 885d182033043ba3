"""The best inputs and entries for one table, with all others as they are.

Each row has a gain for output 1 over output 0, and a cell's best entry is the sign of its rows'
gains. One histogram, of gains by cell and by candidate signal, scores every candidate in every slot.
"""

import numpy as np

from treesynth.reduce.refit.batch import CANDIDATES, GROUP, Batch, add_signal
from treesynth.reduce.refit.network import Network
from treesynth.reduce.refit.simd import add_where, kernel

MOST_DRAWS = 28_000  # so that no sum of gains overflows 16 bits


@kernel
def _count(net: Network, batch: Batch, table: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Fill the histogram for a random choice of candidates.

    Gives each cell's sum of gains, and the signal behind each column: -1 if it may not be read.
    """
    by_row, histogram, cells = batch.by_row, batch.histogram, batch.cells
    groups = np.arange(len(by_row))
    taken = min(len(groups), CANDIDATES // GROUP)
    candidates = np.full(CANDIDATES, -1)
    for place in range(taken):
        other = np.random.randint(place, len(groups))
        groups[place], groups[other] = groups[other], groups[place]
        for bit in range(min(GROUP, len(net.alive) - groups[place] * GROUP)):
            signal = groups[place] * GROUP + bit
            if net.alive[signal] and not batch.reached[signal]:
                candidates[place * GROUP + bit] = signal
    cells.fill(0)
    for slot in range(net.fan_in):
        add_signal(cells, batch.by_signal[net.inputs[table, slot]], 1 << slot)
    histogram.fill(0)
    sums, chosen, gains = np.zeros(64, np.int64), batch.chosen, batch.gains
    for index in range(rows):
        row = chosen[index]
        cell, gain = cells[row], gains[row]
        sums[cell] += gain
        for place in range(taken):
            signals = by_row[np.uint64(groups[place]), row]
            add_where(histogram, cell * CANDIDATES + place * GROUP, signals, gain)
    return sums, candidates


@kernel
def _merit(truth: np.uint64, sums: np.ndarray) -> int:
    """The gains of the cells that give 1, less those of the cells that give 0."""
    merit = 0
    for cell in range(64):
        merit += sums[cell] if truth >> np.uint64(cell) & np.uint64(1) else -sums[cell]
    return merit


@kernel
def _best_entries(sums: np.ndarray, fan_in: int, old: np.uint64, rewired: bool) -> np.uint64:
    """A cell with no evidence stays as it was or, if it is new, follows its neighbours."""
    truth = np.uint64(0)
    for cell in range(1 << fan_in):
        evidence = sums[cell]
        if evidence == 0 and rewired:
            for slot in range(fan_in):
                evidence += np.sign(sums[cell ^ 1 << slot])
        elif evidence == 0:
            evidence = np.int64(old >> np.uint64(cell) & np.uint64(1))
        truth |= np.uint64(evidence > 0) << np.uint64(cell)
    return truth


@kernel
def _best_swap(
    net: Network, histogram: np.ndarray, sums: np.ndarray, candidates: np.ndarray, room: int
) -> tuple[int, int]:
    """The slot and the column that beat the present inputs by most; slot -1 if none does."""
    best, best_slot, best_column = 0, -1, 0
    for value in sums:
        best += abs(value)
    merits, start = np.empty(CANDIDATES, np.int16), np.random.randint(net.fan_in)
    for turn in range(net.fan_in):
        slot = (start + turn) % net.fan_in
        merits.fill(0)
        for cell in range(1 << net.fan_in):
            if not cell >> slot & 1:
                low, high = histogram[cell], histogram[cell | 1 << slot]
                both = np.int16(sums[cell] + sums[cell | 1 << slot])
                for column in range(CANDIDATES):
                    ones = np.int16(low[column] + high[column])
                    zeros = np.int16(both - ones)
                    merits[column] += max(ones, np.int16(-ones)) + max(zeros, np.int16(-zeros))
        for column, signal in enumerate(candidates):
            if merits[column] > best and signal >= 0 and net.depth[signal] < room:
                best, best_slot, best_column = int(merits[column]), slot, column
    return best_slot, best_column


@kernel
def _stand_in(
    net: Network, histogram: np.ndarray, sums: np.ndarray, candidates: np.ndarray, room: int
) -> tuple[int, int, bool]:
    """The merit of the best single signal, that signal, and whether to invert it."""
    ones, total = np.zeros(CANDIDATES, np.int16), 0
    for cell in range(1 << net.fan_in):
        total += sums[cell]
        counts = histogram[cell]
        for column in range(CANDIDATES):
            ones[column] += counts[column]
    best, best_signal = -total, 0
    for column, signal in enumerate(candidates):
        merit = int(2 * np.int64(ones[column]) - total)
        if abs(merit) > abs(best) and signal >= 0 and net.depth[signal] <= room:
            best, best_signal = merit, signal
    return abs(best), best_signal, best < 0


@kernel
def rewire(
    net: Network, batch: Batch, table: int, rows: int, rounds: int
) -> tuple[float, float, int, bool]:
    """After `sample_gains`, swap up to one input a round and set the entries.

    Gives, in units of gain, how much better the table has become and how much better it was than
    its best stand-in; and that stand-in with its sense.
    """
    room, histogram = net.most_layers - net.height[table], batch.histogram
    before, after, stand_in = 0, 0, (-1, 0, False)
    for turn in range(rounds):
        sums, candidates = _count(net, batch, table, rows)
        if turn == 0:
            before = _merit(net.truth[table], sums)
        found = _stand_in(net, histogram, sums, candidates, room)
        if found[0] > stand_in[0]:
            stand_in = found
        slot, column = _best_swap(net, histogram, sums, candidates, room)
        if slot >= 0:
            net.inputs[table, slot] = candidates[column]
            for low in range(1 << net.fan_in):
                if not low >> slot & 1:
                    high = low | 1 << slot
                    ones = np.int64(histogram[low, column]) + histogram[high, column]
                    sums[low], sums[high] = sums[low] + sums[high] - ones, ones
        net.truth[table] = _best_entries(sums, net.fan_in, net.truth[table], slot >= 0)
        after = _merit(net.truth[table], sums)
        if slot < 0 and len(net.alive) <= CANDIDATES:
            break
    return (after - before) / 2, (before - stand_in[0]) / 2, stand_in[1], stand_in[2]
