"""A network of tables, each one LUT, as arrays that the kernels change in place."""

from typing import NamedTuple

import numpy as np

from treesynth.reduce.refit.simd import kernel

SLOTS = 6
WIRE = np.uint64(0xAAAA_AAAA_AAAA_AAAA)  # the table that repeats its first input
_DEEPEST = 64


class Network(NamedTuple):
    """Signals are numbered: the constant zero, the input bits, and from `first` on the tables.

    A *tap* adds a weight to one score where its signal is true. A table that no tap depends on
    is not `alive`, and is free to be used again.
    """

    first: int
    fan_in: int
    most_layers: int
    inputs: np.ndarray
    truth: np.ndarray
    alive: np.ndarray
    depth: np.ndarray
    """Layers of tables from the input bits up to and including each signal."""
    height: np.ndarray
    """Layers of tables between each signal and the taps."""
    order: np.ndarray
    """The tables, each after its inputs."""
    worth: np.ndarray
    """How far the loss would rise if the best other signal stood in for each table."""
    taps: np.ndarray
    tap_inverted: np.ndarray
    tap_scores: np.ndarray
    tap_weights: np.ndarray


def empty_network(
    bits: int, room: int, fan_in: int, most_layers: int, scores: np.ndarray, weights: np.ndarray
) -> Network:
    """Room for so many tables, and taps that are all still constant."""
    first, count = bits + 1, bits + 1 + room
    network = Network(
        first,
        fan_in,
        most_layers,
        inputs=np.zeros((count, SLOTS), np.int64),
        truth=np.zeros(count, np.uint64),
        alive=np.arange(count) < first,
        depth=np.zeros(count, np.int64),
        height=np.zeros(count, np.int64),
        order=np.arange(first, count),
        worth=np.zeros(count),
        taps=np.zeros(len(scores), np.int64),
        # Half of each score's taps start out true, so that the score can move either way.
        tap_inverted=np.arange(len(scores)) // len(set(scores)) % 2 == 1,
        tap_scores=scores.astype(np.int64),
        tap_weights=weights.astype(np.int64),
    )
    arrange(network)
    return network


@kernel
def size(net: Network) -> int:
    count = 0
    for table in net.order:
        count += net.alive[table]
    return count


@kernel
def arrange(net: Network) -> None:
    """Bring `depth`, `order`, `height` and `alive` up to date after a change of wiring."""
    inputs, depth, height, order = net.inputs, net.depth, net.height, net.order
    changed = True
    while changed:
        changed = False
        for table in order:
            deepest = 0
            for slot in range(SLOTS):
                deepest = max(deepest, depth[inputs[table, slot]])
            changed |= depth[table] != deepest + 1
            depth[table] = deepest + 1
    starts = np.zeros(_DEEPEST, np.int64)
    for table in order:
        starts[depth[table] + 1] += 1
    for layer in range(1, _DEEPEST):
        starts[layer] += starts[layer - 1]
    for table in range(net.first, len(depth)):
        order[starts[depth[table]]] = table
        starts[depth[table]] += 1
    height.fill(-1)
    for signal in net.taps:
        height[signal] = 0
    for place in range(len(order) - 1, -1, -1):
        table = order[place]
        net.alive[table] = height[table] >= 0
        for slot in range(SLOTS):
            if height[table] < 0:
                inputs[table, slot] = 0
            else:
                height[inputs[table, slot]] = max(height[inputs[table, slot]], height[table] + 1)


@kernel
def make_wire(net: Network, table: int, source: int, inverted: bool) -> None:
    for slot in range(SLOTS):
        net.inputs[table, slot] = 0 if slot else source
    net.truth[table] = ~WIRE if inverted else WIRE


@kernel
def redirect(net: Network, old: int, new: int, inverted: bool) -> None:
    """Let all that read one signal read another, or its inverse. `arrange` must follow."""
    for tap in range(len(net.taps)):
        if net.taps[tap] == old:
            net.taps[tap] = new
            net.tap_inverted[tap] ^= inverted
    for table in net.order:
        for slot in range(SLOTS):
            if net.inputs[table, slot] == old:
                net.inputs[table, slot] = new
                if inverted:
                    truth = np.uint64(0)
                    for cell in range(64):
                        entry = net.truth[table] >> np.uint64(cell ^ 1 << slot) & np.uint64(1)
                        truth |= entry << np.uint64(cell)
                    net.truth[table] = truth
