"""Classes as bits, and a class for every word of those bits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treesynth.ir.ensemble import LEAF, Tree


@dataclass(frozen=True)
class Code:
    words: np.ndarray
    """Each class's bits, as (classes, bits), lowest first."""
    one_hot: bool

    @classmethod
    def of(cls, encoding: str, classes: int) -> "Code":
        """Two classes are one bit in every encoding."""
        if encoding == "one-hot" and classes > 2:
            return cls(np.eye(classes, dtype=bool), True)
        numbers = np.arange(classes)
        if encoding == "gray":
            numbers ^= numbers >> 1
        return cls(_bits(numbers, max(1, (classes - 1).bit_length())), False)

    @property
    def width(self) -> int:
        return self.words.shape[1]

    def decode(self, words: np.ndarray) -> np.ndarray:
        """One-hot: the first bit that is set, or else the last class. Others: the nearest word."""
        if self.one_hot:
            return np.where(words.any(axis=1), words.argmax(axis=1), self.width - 1)
        every = _bits(np.arange(1 << self.width), self.width)
        nearest = (every[:, None] != self.words).sum(axis=2).argmin(axis=1)
        return nearest[words @ (1 << np.arange(self.width))]

    def decoder(self, signals: Sequence[int], values: np.ndarray) -> Tree:
        """The tree that gives the row of `values` for the class that the signals decode to."""
        outputs = range(values.shape[1])
        if not self.one_hot:
            every = _bits(np.arange(1 << self.width), self.width)
            return Tree.lookup(signals, values[self.decode(every)], outputs)
        # A chain: node 2c asks about class c, and the node after it is that class's leaf.
        signal = np.full(2 * self.width - 1, LEAF)
        signal[:-1:2], nodes = signals[:-1], np.arange(len(signal))
        return Tree.of(signal, nodes + 1, nodes + 2, values[nodes // 2], outputs)


def _bits(numbers: np.ndarray, width: int) -> np.ndarray:
    return (numbers[:, None] >> np.arange(width) & 1).astype(bool)
