"""What the estimate knows about a standard-cell library. Units are ns, pF, pJ, nW and µm²."""

import re
from functools import cache
from importlib.resources import files

import msgspec
import numpy as np


class Plane(msgspec.Struct, frozen=True, array_like=True):
    """A figure that is linear in the input's transition time and the output's load."""

    base: float = 0.0
    per_ns: float = 0.0
    per_pf: float = 0.0

    def at(self, slew: float, load: float) -> float:
        return self.base + self.per_ns * slew + self.per_pf * load


class Pin(msgspec.Struct, frozen=True, array_like=True):
    name: str
    capacitance: float
    energy: Plane = Plane()
    """Inside the cell, for each toggle of this input."""


class Cell(msgspec.Struct, frozen=True):
    name: str
    area: float
    leakage: float
    inputs: tuple[Pin, ...]
    """Of a flip-flop: its data, then its clock."""
    output: str
    function: str
    """In Liberty's notation. A flip-flop's is its next state."""
    delay: Plane
    slew: Plane
    energy: Plane
    """Inside the cell, for each toggle of the output."""
    setup: float = 0.0

    @property
    def truth(self) -> int:
        return truth_table(self.function, tuple(pin.name for pin in self.inputs))


class Library(msgspec.Struct, frozen=True):
    name: str
    volts: float
    input_slew: float
    """Assumed for the ports and the clock: that of an inverter driving four others."""
    flip_flop: Cell
    gates: tuple[Cell, ...]


def built_in() -> Library:
    return msgspec.toml.decode((files(__package__) / "sky130.toml").read_bytes(), type=Library)


@cache
def truth_table(function: str, pins: tuple[str, ...]) -> int:
    """Bit `i` is the function's value where the pins spell `i`, the first pin lowest."""
    settings = np.arange(1 << len(pins))
    ones = (1 << len(settings)) - 1
    values = {"0": 0, "1": ones} | {pin: as_wave(settings >> i & 1) for i, pin in enumerate(pins)}
    tokens = ["", *reversed(re.findall(r"[\w\[\].]+|\S", function))]

    def taken(*symbols: str) -> bool:
        return tokens[-1] in symbols and bool(tokens.pop())

    def either() -> int:
        value = both()
        return value | either() if taken("+", "|") else value

    def both() -> int:
        value = differ()
        side_by_side = tokens[-1] in values or tokens[-1] in ("(", "!")
        return value & both() if side_by_side or taken("&", "*") else value

    def differ() -> int:
        value = operand()
        return value ^ differ() if taken("^") else value

    def operand() -> int:
        if taken("!"):
            return ones ^ operand()
        bracketed = taken("(")
        value = either() if bracketed else values.get(tokens.pop())
        if value is None or (bracketed and not taken(")")):
            raise ValueError(f"{function!r} is not a function of the pins {', '.join(pins)}")
        while taken("'"):
            value ^= ones
        return value

    value = either()
    if tokens != [""]:
        raise ValueError(f"{function!r} is not a function of the pins {', '.join(pins)}")
    return value


def as_wave(bits: np.ndarray) -> int:
    """Many bits as one number, the first lowest, so that one operation works on them all."""
    return int.from_bytes(np.packbits(bits.astype(bool), bitorder="little").tobytes(), "little")
