"""Size and depth on each FPGA family, from Yosys' mapping."""

import json
import re
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from treesynth.errors import CheckFailed
from treesynth.flow.tools import run_yosys

_XILINX = (
    "synth_xilinx -family xcup -flatten -noiopad -noclkbuf"
    " -nodsp -nobram -nolutram -nosrl -nowidelut -abc9"
)


@dataclass(frozen=True)
class _Family:
    recipe: str
    lut: str
    flip_flop: str
    carry: str
    carry_levels: float
    """The delay of a carry cell, in LUTs."""


_FAMILIES = {
    "ice40": _Family("synth_ice40 -nobram", "SB_LUT4", "SB_DFF.*", "SB_CARRY", 0.1),
    "ecp5": _Family("synth_ecp5 -nobram -nolutram -nowidelut", "LUT4", "TRELLIS_FF", "CCU2C", 0.1),
    "gowin": _Family(
        "synth_gowin -nobram -nolutram -nowidelut -noiopads", r"LUT\d", "DFF.*", "ALU", 0.05
    ),
    "xilinx": _Family(_XILINX, r"LUT\d|INV", "FD.*", "CARRY4", 0.125),
}
_FREE = {"$scopeinfo", "VCC", "GND"}
Cell = dict[str, Any]


@dataclass(frozen=True)
class Usage:
    luts: int
    """With the LUTs that carry cells take up."""
    flip_flops: int
    carry_cells: int
    stage_levels: float
    """The longest path between registers, in LUTs."""
    levels: float
    """The longest path from input to output, through any registers."""


def _bits(cell: Cell, direction: str) -> list[int]:
    ports = (port for port, way in cell["port_directions"].items() if way == direction)
    return [
        bit for port in ports for bit in cell["connections"].get(port, ()) if isinstance(bit, int)
    ]


def _carry_luts(carries: list[Cell], luts: list[Cell], family: str) -> int:
    """The LUTs that carry cells take up, beyond those counted as LUTs."""
    if family == "xilinx":  # each stage is fed by the LUT beside it
        feeds = Counter(b for c in carries for b in c["connections"]["S"] if isinstance(b, int))
        return feeds.total() - len(
            feeds.keys() & {bit for lut in luts for bit in _bits(lut, "output")}
        )
    if family == "ice40":  # a carry shares a logic cell only with a LUT on the same two inputs
        pairs = Counter((*c["connections"]["I0"], *c["connections"]["I1"]) for c in carries)
        return (
            pairs - Counter((*c["connections"]["I1"], *c["connections"]["I2"]) for c in luts)
        ).total()
    return len(carries) * (2 if family == "ecp5" else 1)


def _longest(cells: list[Cell], delays: list[float], stops: set[int]) -> float:
    driver = {
        bit: i for i, cell in enumerate(cells) if i not in stops for bit in _bits(cell, "output")
    }
    sources = {
        i: {driver[b] for b in _bits(cell, "input") if b in driver} for i, cell in enumerate(cells)
    }
    arrival: dict[int, float] = {}
    for index in TopologicalSorter(sources).static_order():
        arrival[index] = delays[index] + max((arrival[s] for s in sources[index]), default=0)
    return round(max(arrival.values(), default=0), 3)


def _usage(cells: list[Cell], family: str) -> Usage:
    kinds = _FAMILIES[family]
    luts, registers, carries = (
        {index for index, cell in enumerate(cells) if re.fullmatch(pattern, cell["type"])}
        for pattern in (kinds.lut, kinds.flip_flop, kinds.carry)
    )
    known = luts | registers | carries
    if unknown := {cell["type"] for i, cell in enumerate(cells) if i not in known} - _FREE:
        raise CheckFailed(f"Yosys made {family} cells that cannot be counted: {sorted(unknown)}")
    delays = [1 if i in luts else kinds.carry_levels * (i in carries) for i in range(len(cells))]
    taken = _carry_luts([cells[i] for i in carries], [cells[i] for i in luts], family)
    depths = _longest(cells, delays, registers), _longest(cells, delays, set())
    return Usage(len(luts) + taken, len(registers), len(carries), *depths)


def _map(verilog: str, top: str, family: str, recipe: str) -> Usage:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "core.v").write_text(verilog)
        run_yosys(f"read_verilog -sv core.v\n{recipe} -top {top}\nwrite_json cells.json\n", folder)
        module = json.loads((folder / "cells.json").read_text())["modules"][top]
    return _usage(list(module["cells"].values()), family)


def _smallest(verilog: str, top: str, family: str) -> Usage:
    """Xilinx is mapped with and without carry chains, and the smaller result counts."""
    recipe = _FAMILIES[family].recipe
    usage = _map(verilog, top, family, recipe)
    if family != "xilinx" or not usage.carry_cells:
        return usage
    return min(_map(verilog, top, family, f"{recipe} -nocarry"), usage, key=lambda u: u.luts)


def measure(verilog: str, top: str, families: tuple[str, ...] = ("xilinx",)) -> dict[str, Usage]:
    with ThreadPoolExecutor(2) as pool:
        return dict(zip(families, pool.map(partial(_smallest, verilog, top), families)))
