"""Each row's loss, from the scores that the taps add up to."""

from typing import NamedTuple

import numba
import numpy as np

from treesynth.reduce.refit.simd import kernel

VOTES, CODE, VALUE = range(3)
_ONE = np.float32(1 << 23)  # one step of a float32's exponent, in its bit pattern
_TINY = np.float32(1e-20)


class Loss(NamedTuple):
    """VOTES: `-log2(floor + chance)`, where `chance` is that of agreeing with the teacher when
    classes are drawn in proportion to `2 ** (slope * (score + offset))`. The floor lets the
    network give up on rows that it cannot afford.

    CODE: the one score picks a row of `costs`, which holds the cost of each class.

    VALUE: the squared error of `slope * (score + offset)`.
    """

    kind: int
    slope: np.float32
    floor: np.float32
    offsets: np.ndarray
    costs: np.ndarray


@numba.njit(inline="always")
def _exp2(x: np.float32) -> np.float32:
    """Linear between whole powers, which is close enough for a loss and runs in vectors."""
    bounded = min(max(x, np.float32(-60)), np.float32(60))
    return np.int32((bounded + np.float32(127)) * _ONE).view(np.float32)


@numba.njit(inline="always")
def _log2(x: np.float32) -> np.float32:
    pattern = np.float32(x).view(np.int32)
    fraction = np.float32(np.int32(pattern & 0x7FFFFF)) / _ONE
    bend = np.float32(0.3466) * fraction * (np.float32(1) - fraction)
    return np.float32(pattern) / _ONE - np.float32(127) + bend


@kernel
def add_class(
    loss: Loss, index: int, scores: np.ndarray, wanted: np.ndarray, state: np.ndarray
) -> None:
    """`state` holds each row's loss, its sum of odds, and that sum weighted by the teacher."""
    slope, offset, odds, agreeing = loss.slope, loss.offsets[index], state[1], state[2]
    for row in range(len(scores)):
        term = _exp2(slope * (np.float32(scores[row]) + offset))
        odds[row] += term
        agreeing[row] += wanted[row] * term


@kernel
def change_class(
    loss: Loss, index: int, old: np.ndarray, new: np.ndarray, wanted: np.ndarray, state: np.ndarray
) -> None:
    slope, offset, odds, agreeing = loss.slope, loss.offsets[index], state[1], state[2]
    for row in range(len(old)):
        term = _exp2(slope * (np.float32(new[row]) + offset))
        term -= _exp2(slope * (np.float32(old[row]) + offset))
        odds[row] += term
        agreeing[row] += wanted[row] * term


@kernel
def vote_losses(loss: Loss, state: np.ndarray) -> None:
    floor, losses, odds, agreeing = loss.floor, state[0], state[1], state[2]
    for row in range(len(losses)):
        chance = agreeing[row] / max(odds[row], _TINY)
        losses[row] = -_log2(floor + min(max(chance, np.float32(0)), np.float32(1)))


@kernel
def value_losses(loss: Loss, scores: np.ndarray, wanted: np.ndarray, losses: np.ndarray) -> None:
    slope, offset = loss.slope, loss.offsets[0]
    for row in range(len(losses)):
        error = slope * (np.float32(scores[row]) + offset) - wanted[row]
        losses[row] = error * error


@numba.njit(inline="always")
def code_loss(costs: np.ndarray, code: int, wanted: np.ndarray, row: int) -> np.float32:
    total = np.float32(0)
    for index in range(len(wanted)):
        total += wanted[index, np.uint64(row)] * costs[np.uint64(code), index]
    return total
