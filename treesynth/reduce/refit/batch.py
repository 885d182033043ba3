"""A network's state on a batch of rows, 64 rows to a word, and what a changed table does to it."""

from typing import NamedTuple

import numpy as np

from treesynth.reduce.refit import losses
from treesynth.reduce.refit.losses import CODE, VALUE, VOTES, Loss
from treesynth.reduce.refit.network import Network
from treesynth.reduce.refit.simd import WORDS, add_where, kernel, look_up, lowest_bit, nonzero_mask

ROW_STEP = 64 * WORDS  # a batch holds a multiple of this many rows
GROUP = 32  # signals to a word of `by_row`
CANDIDATES = 8 * GROUP  # signals that one pass over the rows can judge
_DITHERS = 4096
_PADDING = 16  # keeps the rows of `by_row` out of each other's cache sets


class Batch(NamedTuple):
    """The `trial_` arrays, and the second half of `by_signal`, hold what a change would lead to."""

    by_signal: np.ndarray
    by_row: np.ndarray
    """The same bits transposed: (groups of signals, rows)."""
    wanted: np.ndarray
    """The teacher's answers, as (classes, rows)."""
    scores: np.ndarray
    trial_scores: np.ndarray
    state: np.ndarray
    trial_state: np.ndarray
    reached: np.ndarray
    """Which signals the last trial recomputed."""
    moved: np.ndarray
    """Which scores it recomputed."""
    gains: np.ndarray
    chosen: np.ndarray
    """The rows whose gain is not zero."""
    exact_gains: np.ndarray
    dither: np.ndarray
    cells: np.ndarray
    histogram: np.ndarray
    entries: np.ndarray


def _aligned(dtype: type, *shape: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    length = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(length + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + length].view(dtype).reshape(shape)


def make_batch(net: Network, rows: int, classes: int, random: np.random.Generator) -> Batch:
    signals, scores = len(net.alive), int(net.tap_scores.max()) + 1
    return Batch(
        by_signal=_aligned(np.uint64, 2 * signals, rows // 64),
        by_row=_aligned(np.uint32, -(-signals // GROUP), rows + _PADDING),
        wanted=_aligned(np.float32, classes, rows),
        scores=_aligned(np.int16, scores, rows),
        trial_scores=_aligned(np.int16, scores, rows),
        state=_aligned(np.float32, 3, rows),
        trial_state=_aligned(np.float32, 3, rows),
        reached=np.zeros(signals, np.int64),
        moved=np.zeros(scores, bool),
        gains=_aligned(np.int16, rows),
        chosen=_aligned(np.uint32, rows),
        exact_gains=_aligned(np.float32, rows),
        dither=random.random(rows + _DITHERS, np.float32) * np.float32(0.9999),
        cells=_aligned(np.uint8, rows),
        histogram=_aligned(np.int16, 64, CANDIDATES),
        entries=_aligned(np.uint64, 64),
    )


@kernel
def copy(target: np.ndarray, source: np.ndarray) -> None:
    for index in range(len(target)):
        target[index] = source[index]


@kernel
def _evaluate(net: Network, batch: Batch, table: int, target: int) -> None:
    bits, entries, reached = batch.by_signal, batch.entries, batch.reached
    for cell in range(64):
        entries[cell] = np.uint64(0) - (net.truth[table] >> np.uint64(cell) & np.uint64(1))
    signals, words = len(reached), bits.shape[1]

    def start(slot: int) -> int:
        signal = net.inputs[table, slot]
        return (signal + signals * reached[signal]) * words

    sources = (start(0), start(1), start(2), start(3), start(4), start(5))
    for step in range(0, words, WORDS):
        look_up(bits, target * words, sources, step, entries)


@kernel
def add_signal(target: np.ndarray, bits: np.ndarray, value: int) -> None:
    """Add a value on the rows where a signal is true."""
    for word in range(len(bits)):
        add_where(target, 64 * word, bits[word], value)


@kernel
def transpose(batch: Batch, signal: int) -> None:
    group, bit = batch.by_row[signal // GROUP], 1 << signal % GROUP
    others = np.uint32(~bit)
    for row in range(len(group)):
        group[row] &= others
    add_signal(group, batch.by_signal[signal], bit)


@kernel
def forward(net: Network, batch: Batch) -> None:
    """All tables and scores, from the input bits."""
    batch.reached.fill(0)
    for table in net.order:
        if net.alive[table]:
            _evaluate(net, batch, table, table)
    batch.scores.fill(0)
    for tap in range(len(net.taps)):
        scores, weight = batch.scores[net.tap_scores[tap]], net.tap_weights[tap]
        if net.tap_inverted[tap]:
            for row in range(len(scores)):
                scores[row] += weight
            weight = -weight
        add_signal(scores, batch.by_signal[net.taps[tap]], weight)


@kernel
def prepare(net: Network, loss: Loss, batch: Batch) -> None:
    """After `forward`, all else that training needs."""
    batch.by_row.fill(0)
    for signal in range(len(net.alive)):
        if net.alive[signal]:
            add_signal(batch.by_row[signal // GROUP], batch.by_signal[signal], 1 << signal % GROUP)
    state, scores, wanted = batch.state, batch.scores, batch.wanted
    state.fill(0)
    if loss.kind == VOTES:
        # Of two classes, the first has no score: it stands at zero.
        batch.gains.fill(0)
        for index in range(len(wanted)):
            own = index - (len(wanted) - len(scores))
            score = scores[own] if own >= 0 else batch.gains
            losses.add_class(loss, index, score, wanted[index], state)
        losses.vote_losses(loss, state)
    elif loss.kind == VALUE:
        losses.value_losses(loss, scores[0], wanted[0], state[0])
    else:
        for row in range(state.shape[1]):
            state[0, row] = losses.code_loss(loss.costs, scores[0, row], wanted, row)


@kernel
def _trial_losses(loss: Loss, batch: Batch) -> None:
    state, old, new, wanted = batch.trial_state, batch.scores, batch.trial_scores, batch.wanted
    if loss.kind == VOTES:
        copy(state[1], batch.state[1])
        copy(state[2], batch.state[2])
        for own in range(len(old)):
            if batch.moved[own]:
                index = own + len(wanted) - len(old)
                losses.change_class(loss, index, old[own], new[own], wanted[index], state)
        losses.vote_losses(loss, state)
    elif loss.kind == CODE:
        copy(state[0], batch.state[0])
        differences, costs = batch.gains, loss.costs
        for row in range(len(differences)):
            differences[row] = new[0, row] - old[0, row]
        for start in range(0, len(differences), 64):
            mask = nonzero_mask(differences, start)
            while mask:
                row = start + lowest_bit(mask)
                mask &= mask - np.uint64(1)
                state[0, row] = losses.code_loss(costs, new[0, row], wanted, row)
    else:
        losses.value_losses(loss, new[0], wanted[0], state[0])


@kernel
def _try(net: Network, loss: Loss, batch: Batch, changed: int) -> None:
    """Follow one table's trial bits through all that depends on it."""
    reached, inputs, bits, signals = batch.reached, net.inputs, batch.by_signal, len(net.alive)
    reached.fill(0)
    reached[changed] = 1
    if net.height[changed] > 0:
        for table in net.order:
            touched = 0
            for slot in range(6):
                touched |= reached[inputs[table, slot]]
            if touched:
                reached[table] = 1
                _evaluate(net, batch, table, table + signals)
    batch.moved.fill(False)
    for tap, signal in enumerate(net.taps):
        if reached[signal]:
            index, weight = net.tap_scores[tap], net.tap_weights[tap]
            scores = batch.trial_scores[index]
            if not batch.moved[index]:
                batch.moved[index] = True
                copy(scores, batch.scores[index])
            if net.tap_inverted[tap]:
                weight = -weight
            add_signal(scores, bits[signal + signals], weight)
            add_signal(scores, bits[signal], -weight)
    _trial_losses(loss, batch)


@kernel
def commit(net: Network, loss: Loss, batch: Batch, changed: int) -> None:
    """Bring the batch up to date with a table that has changed."""
    signals = len(net.alive)
    batch.reached.fill(0)
    _evaluate(net, batch, changed, changed + signals)
    _try(net, loss, batch, changed)
    for table in net.order:
        if batch.reached[table]:
            copy(batch.by_signal[table], batch.by_signal[table + signals])
            transpose(batch, table)
    for index in range(len(batch.scores)):
        if batch.moved[index]:
            copy(batch.scores[index], batch.trial_scores[index])
    for part in range(3 if loss.kind == VOTES else 1):
        copy(batch.state[part], batch.trial_state[part])


@kernel
def sample_gains(
    net: Network, loss: Loss, batch: Batch, table: int, draws: int
) -> tuple[int, float]:
    """What each row gains if the table gives 1 and not 0, rounded at random to about `draws` units.

    Most rows round to nothing, which saves the time of counting them, and the noise anneals.
    Gives the number of `chosen` rows, and the mean loss that one unit stands for.
    """
    bits, flipped = batch.by_signal[table], batch.by_signal[table + len(net.alive)]
    for word in range(len(bits)):
        flipped[word] = ~bits[word]
    _try(net, loss, batch, table)
    exact, gains, before, after = (
        batch.exact_gains,
        batch.gains,
        batch.state[0],
        batch.trial_state[0],
    )
    group, bit = batch.by_row[table // GROUP], np.uint32(1 << table % GROUP)
    total = np.float32(1e-9)
    for row in range(len(exact)):
        rise = after[row] - before[row]
        total += abs(rise)
        exact[row] = rise if group[row] & bit else -rise
    scale, dither = np.float32(draws / total), batch.dither[np.random.randint(_DITHERS) :]
    for row in range(len(exact)):
        gains[row] = np.int16(np.floor(exact[row] * scale + dither[row]))
    count, chosen = 0, batch.chosen
    for start in range(0, len(gains), 64):
        mask = nonzero_mask(gains, start)
        while mask:
            chosen[count] = start + lowest_bit(mask)
            mask &= mask - np.uint64(1)
            count += 1
    return count, 1 / (float(scale) * len(gains))
