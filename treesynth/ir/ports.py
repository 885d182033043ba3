"""Port formats: how a feature's value becomes bits.

Each format orders its values by an integer *rank*, which lets one search place any threshold.
"""

from decimal import Decimal
from functools import cache
from typing import Literal

import msgspec
import numpy as np

Cast = Literal["float32", "float64"]


def cast_values(values: np.ndarray, cast: Cast) -> np.ndarray:
    """Round as the source library does before it compares."""
    with np.errstate(over="ignore"):
        return values.astype(cast, copy=False).astype(np.float64, copy=False)


@cache
def _decimal_places(scale: float, offset: float) -> int:
    """The places that write all of a port's values, if they are decimals with few places."""
    places = max(-int(Decimal(repr(number)).as_tuple().exponent) for number in (scale, offset))
    return places if 0 < places <= 9 and scale % 1 else 0


class Fixed(msgspec.Struct, frozen=True, tag="fixed", tag_field="kind"):
    """A saturating integer code for `code * scale + offset`. `missing` is a code above `max`."""

    bits: int
    signed: bool
    scale: float
    offset: float
    min: int
    max: int
    missing: int | None = None

    @classmethod
    def full(
        cls,
        bits: int,
        scale: float = 1.0,
        offset: float = 0.0,
        *,
        signed: bool = False,
        missing: bool = False,
    ) -> "Fixed":
        """The port that uses every code, with the top one for `missing` if that is wanted."""
        low = -(1 << bits - 1) if signed else 0
        top = low + (1 << bits) - 1
        spare = top if missing else None
        return cls(bits, signed, float(scale), float(offset), low, top - bool(missing), spare)

    @property
    def ranks(self) -> tuple[int, int]:
        return self.min, self.max

    def value(self, ranks: np.ndarray) -> np.ndarray:
        values = ranks * self.scale + self.offset if self.offset else ranks * float(self.scale)
        # 3 * 0.1 is not the 0.3 that a file holds, and a threshold may lie between the two.
        places = _decimal_places(self.scale, self.offset)
        return values.round(places) if places else values

    def _codes(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            codes = np.subtract(values, self.offset, dtype=np.float64)
            codes /= self.scale
        codes += 0.5
        return np.floor(codes, out=codes).clip(self.min, self.max, out=codes)

    def carry(self, values: np.ndarray) -> np.ndarray:
        """The values as they arrive in the circuit."""
        return self.value(self._codes(values))

    def encode(self, values: np.ndarray) -> np.ndarray:
        """The bit patterns of the values."""
        codes = np.nan_to_num(self._codes(values), nan=self.missing or 0)
        return codes.astype(np.int64).view(np.uint64) & np.uint64((1 << self.bits) - 1)

    def __str__(self) -> str:
        parts = [f"{'s' if self.signed else 'u'}{self.bits}"]
        parts += [f"scale={self.scale!r}"] * (self.scale != 1)
        parts += [f"offset={self.offset!r}"] * (self.offset != 0)
        return ",".join(parts + ["missing"] * (self.missing is not None))


class Float(msgspec.Struct, frozen=True, tag="float", tag_field="kind"):
    """IEEE 754 bits. Any NaN means missing."""

    bits: Literal[32, 64]

    @classmethod
    def of(cls, cast: Cast) -> "Float":
        return cls(32 if cast == "float32" else 64)

    @property
    def cast(self) -> Cast:
        return "float32" if self.bits == 32 else "float64"

    @property
    def ranks(self) -> tuple[int, int]:
        """A positive value's rank is its bit pattern; that of its negative is the complement."""
        infinity = int(self.encode(np.array([np.inf]))[0])
        return ~infinity, infinity

    def value(self, ranks: np.ndarray) -> np.ndarray:
        size = np.where(ranks < 0, ~ranks, ranks).astype(f"uint{self.bits}").view(self.cast)
        return np.where(ranks < 0, -size, size).astype(np.float64)

    def carry(self, values: np.ndarray) -> np.ndarray:
        return cast_values(values, self.cast)

    def encode(self, values: np.ndarray) -> np.ndarray:
        return self.carry(values).astype(self.cast).view(f"uint{self.bits}").astype(np.uint64)

    def __str__(self) -> str:
        return self.cast


Port = Fixed | Float


def carries_missing(port: Port) -> bool:
    return isinstance(port, Float) or port.missing is not None


def last_rank(port: Port, cuts: np.ndarray, cast: Cast) -> np.ndarray:
    """For each cut, the highest rank whose value is at most the cut; one under the lowest if none."""
    lowest, highest = port.ranks
    below = np.full(len(cuts), lowest - 1, dtype=np.int64)
    above = np.full(len(cuts), highest + 1, dtype=np.int64)
    while (undecided := below + 1 < above).any():
        middle = (below & above) + ((below ^ above) >> 1)  # the mean, without overflow
        inside = cast_values(port.value(np.clip(middle, lowest, highest)), cast) <= cuts
        below = np.where(undecided & inside, middle, below)
        above = np.where(undecided & ~inside, middle, above)
    return below
