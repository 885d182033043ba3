"""The three changes to a network: improve a table, remove one, and add one."""

from typing import Any

import numpy as np

from treesynth.reduce.refit.batch import CANDIDATES, Batch, commit, copy, sample_gains, transpose
from treesynth.reduce.refit.losses import Loss
from treesynth.reduce.refit.network import SLOTS, Network, arrange, make_wire, redirect
from treesynth.reduce.refit.rewiring import rewire
from treesynth.reduce.refit.simd import kernel

_TAP, _ALL_READERS = -1, -2
_ALL_READERS_CHANCE = 0.3
_PLACES_TRIED = 5


@kernel
def seed(value: int) -> None:
    np.random.seed(value)


@kernel
def improve(net: Network, loss: Loss, batch: Batch, tables: np.ndarray, draws: int) -> None:
    old_inputs = np.empty(SLOTS, np.int64)
    rounds: Any = np.int64(1)  # for a literal, numba would compile `rewire` a second time
    for table in tables:
        if not net.alive[table]:
            continue
        rows, unit = sample_gains(net, loss, batch, table, draws)
        old_truth, rewired = net.truth[table], False
        copy(old_inputs, net.inputs[table])
        _, worth, _, _ = rewire(net, batch, table, rows, rounds)
        net.worth[table] = (net.worth[table] + worth * unit) / 2
        for slot in range(SLOTS):
            rewired |= old_inputs[slot] != net.inputs[table, slot]
        if rewired:
            arrange(net)
        if rewired or net.truth[table] != old_truth:
            commit(net, loss, batch, table)


def prune(net: Network, loss: Loss, batch: Batch, draws: int) -> None:
    """Replace the table of least worth by the signal that best stands in for it."""
    tables = net.order[net.alive[net.order]]
    table = int(tables[net.worth[tables].argmin()])
    rows, _ = sample_gains(net, loss, batch, table, draws)
    _, _, stand_in, inverted = rewire(net, batch, table, rows, -(-len(net.alive) // CANDIDATES))
    make_wire(net, table, stand_in, inverted)
    arrange(net)
    commit(net, loss, batch, table)
    redirect(net, table, stand_in, inverted)
    arrange(net)


def _splice(net: Network, batch: Batch, table: int, reader: int, slot: int, source: int) -> None:
    """Put a table that changes nothing between a signal and one or all of its readers."""
    if reader == _TAP:
        net.taps[slot] = table
    elif reader == _ALL_READERS:
        redirect(net, source, table, False)
    else:
        net.inputs[reader, slot] = table
    make_wire(net, table, source, False)
    arrange(net)
    batch.by_signal[table] = batch.by_signal[source]
    transpose(batch, table)


def _places(net: Network, random: np.random.Generator) -> list[tuple[int, int, int]]:
    """A few wires with room for one more layer, as (reader, slot, source). Idle taps come first."""
    if len(idle := np.flatnonzero(net.taps == 0)):
        places = [(_TAP, int(random.choice(idle)), 0)]
        if net.alive[net.first :].sum() < len(net.taps):
            return places
    else:
        places = []
    tables = net.order[net.alive[net.order]]
    readers = np.r_[np.repeat(tables, net.fan_in), np.full(len(net.taps), _TAP)]
    slots = np.r_[np.tile(np.arange(net.fan_in), len(tables)), np.arange(len(net.taps))]
    sources = np.r_[net.inputs[tables, : net.fan_in].ravel(), net.taps]
    above = np.where(readers == _TAP, 0, net.height[readers] + 1)
    shared = (sources != 0) & (random.random(len(sources)) < _ALL_READERS_CHANCE)
    readers[shared], above[shared] = _ALL_READERS, net.height[sources[shared]]
    roomy = np.flatnonzero(net.depth[sources] + above < net.most_layers)
    chosen = random.choice(roomy, min(_PLACES_TRIED, len(roomy)), replace=False)
    return places + [(int(readers[i]), int(slots[i]), int(sources[i])) for i in chosen]


def grow(net: Network, loss: Loss, batch: Batch, draws: int, random: np.random.Generator) -> None:
    """Try a new table in a few places, and keep it where it gains most."""
    table = net.first + int(net.alive[net.first :].argmin())
    tried = []
    for place in _places(net, random):
        _splice(net, batch, table, *place)
        rows, unit = sample_gains(net, loss, batch, table, draws)
        gain = rewire(net, batch, table, rows, net.fan_in)[0] * unit
        tried.append((gain, place, net.inputs[table].copy(), net.truth[table]))
        redirect(net, table, place[2], False)
        arrange(net)
    if tried:
        gain, place, inputs, truth = max(tried, key=lambda attempt: attempt[0])
        _splice(net, batch, table, *place)
        net.inputs[table], net.truth[table] = inputs, truth
        net.worth[table] = 2 * gain  # a head start, until its readers have learnt to use it
        arrange(net)
        commit(net, loss, batch, table)
