"""The fine grid of each feature, on which its thresholds may move."""

import math
from dataclasses import dataclass

import numpy as np

from treesynth.ir.ports import Fixed, Port
from treesynth.lower.ports import decimal_places

GRID_BITS = 14
MISSING = -1


@dataclass(frozen=True)
class Grid:
    """Code `c` covers one unit from `origin + c * unit`. Threshold `t` passes the codes under it."""

    origin: float
    unit: float
    bits: int
    missing: bool

    @classmethod
    def of(cls, values: np.ndarray, cuts: np.ndarray, declared: Port | None) -> "Grid":
        """Spans the thresholds that rows reach. Values on a coarse step keep to that step."""
        missing, present = bool(np.isnan(values).any()), values[np.isfinite(values)]
        reached = cuts.clip(present.min(), present.max()) if len(present) else cuts
        low, high, places = float(reached[0]), float(reached[-1]), decimal_places(values)
        if isinstance(declared, Fixed):
            step, first = declared.scale, float(declared.value(np.array(declared.min)))
        elif places is not None and (high - low) * 10**places < 1 << GRID_BITS:
            step = 10.0**-places
            first = math.floor(low / step + 1e-3) * step - step * (reached[0] > present.min())
        else:
            unit = (high - low or abs(low) or 1) / ((1 << GRID_BITS) - (2 << GRID_BITS - 6))
            return cls(low - unit * (1 << GRID_BITS - 6), unit, GRID_BITS, missing)
        bits = max(1, math.ceil((high - first) / step + 1).bit_length())
        dropped = max(0, bits - GRID_BITS)
        return cls(first - step / 2, step * (1 << dropped), bits - dropped, missing)

    def codes(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            codes = np.floor((values - self.origin) / self.unit).clip(0, (1 << self.bits) - 1)
        return np.nan_to_num(codes, nan=MISSING)

    def threshold(self, cut: float) -> int:
        """The threshold that passes the codes whose middle is at most the cut."""
        return int(np.clip(np.floor((cut - self.origin) / self.unit + 0.5), 0, 1 << self.bits))

    def cut(self, threshold: int) -> float:
        return self.origin + threshold * self.unit

    def port(self, thresholds: set[int]) -> Fixed:
        """The narrowest port that has an edge at each threshold."""
        inner = {threshold for threshold in thresholds if threshold} or {1}
        coarse = min(threshold & -threshold for threshold in inner)
        bits = (max(inner) // coarse + self.missing).bit_length()
        scale = self.unit * coarse
        tidy = (float(f"{number:.12g}") for number in (scale, self.origin + scale / 2))
        return Fixed.full(bits, *tidy, missing=self.missing)
