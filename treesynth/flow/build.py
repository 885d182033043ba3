"""From a build folder to a bitstream for a board."""

import logging
from collections.abc import Iterator
from pathlib import Path

from treesynth.board import Board, find_board
from treesynth.design import Design, Folder, load
from treesynth.errors import CheckFailed, UserError
from treesynth.fitting import HOPELESS, SHRINK, cells_needed, engine_for
from treesynth.flow.bitstream import make_bitstream
from treesynth.flow.place import DoesNotFit
from treesynth.flow.programmer import program_board, programmer_command
from treesynth.flow.record import Files, Record, board_module, current_record, save_record
from treesynth.flow.vivado import make_project
from treesynth.hdl.board_top import BoardTop
from treesynth.hdl.engine import Engine
from treesynth.hdl.export import linted, to_verilog
from treesynth.hdl.instance import AnyCore, CoreInstance
from treesynth.hdl.uart import LEAST_DIVISOR
from treesynth.lower.image import Program
from treesynth.manifest import engine_capacity, row_bits
from treesynth.protocol import DEFAULT_BAUD

logger = logging.getLogger(__name__)

_BAUD_ERROR = 0.02


def build(
    design: Folder | Design,
    board: str | Path,
    *,
    baud: int = DEFAULT_BAUD,
    program: bool = False,
    flash: bool = False,
) -> Record:
    """Write a board's bitstream into the build folder, and give its utilisation and Fmax.

    A design that does not fit, or misses its clock, raises CheckFailed.
    """
    design, target = load(design), find_board(board)
    if design.folder is None:
        raise UserError("the bitstream goes into the build folder: save the design first")
    if flash and not program:
        raise UserError("--flash goes with --program")
    divisor = _divisor(target, baud)
    command = programmer_command(target, flash) if program else None

    if record := current_record(design, target, baud):
        logger.info("The build for %s is up to date", target.name)
    else:
        record = save_record(design, target, baud, *_first_that_fits(design, target, divisor))
    result = {key: value for key, value in record.items() if key not in ("inputs", "files")}
    product = "bitstream" if record["placed"] else "project"
    result[product] = str(design.folder / record[product])
    if command:
        logger.info("Programming %s", target.name)
        program_board(command, Path(result[product]))
        result["programmed"] = "flash" if flash else "SRAM"
    return result | ({"note": target.note} if target.note else {})


def _divisor(board: Board, baud: int) -> int:
    exact = board.clock_mhz * 1e6 / baud if baud > 0 else 0
    if round(exact) < LEAST_DIVISOR or abs(round(exact) / exact - 1) > _BAUD_ERROR:
        raise UserError(
            f"--baud {baud} cannot be made from {board.clock_mhz:g} MHz: it must be within "
            f"{_BAUD_ERROR:.0%} of the clock divided by a whole number, of {LEAST_DIVISOR} or more"
        )
    return round(exact)


def _candidates(design: Design, board: Board, obstacles: list[str]) -> Iterator[AnyCore]:
    """The design's own core and then, if that is unrolled, a memory engine; but nothing hopeless."""
    manifest, capacity = design.manifest, engine_capacity(design.manifest)
    estimate = capacity.estimate(board.fabric) if capacity else manifest["estimate"]
    cells, rams = cells_needed(estimate, row_bits(manifest)), estimate.get("block_rams", 0)
    # An estimate made in 4-input LUTs may be twice what 6-input ones need.
    slack = 2 if board.family == "xilinx" != manifest["family"] and not capacity else 1
    if cells <= board.cells * HOPELESS * slack and rams <= board.block_rams:
        yield CoreInstance(manifest)
    else:
        memory = f" and {rams} of {board.block_rams} block RAMs" * bool(rams)
        obstacles.append(f"it needs about {cells:,} of {board.cells:,} cells{memory}")
    if capacity is None:
        try:
            capacity = engine_for(board, Program(design.model), {})
        except UserError as obstacle:
            obstacles.append(str(obstacle))
        else:
            logger.info("Using the memory engine. Unrolled, %s", obstacles[-1])
            yield Engine(design.image(capacity))


def _first_that_fits(design: Design, board: Board, divisor: int) -> tuple[Record, Files]:
    obstacles, figures, top = list[str](), {}, board_module(design, board)
    make = make_project if board.family == "xilinx" else make_bitstream
    for core in _candidates(design, board, obstacles):
        verilog = f"// {top}: the model on a serial line, at {divisor} clocks to a bit.\n"
        verilog += linted(to_verilog(BoardTop(core, divisor, len(board.high_pins)), top))
        sources = {f"{top}.v": verilog}
        if isinstance(core, CoreInstance):
            sources[design.manifest["verilog"]] = design.verilog
        try:
            result, files = make(design, board, sources)
        except DoesNotFit as obstacle:
            obstacles.append(str(obstacle))
            figures = obstacle.result
            continue
        kind: Record = {"engine": "unrolled"}
        if core.capacity:
            kind = {"engine": "memory", "lanes": core.capacity.lanes}
        result = kind | {"latency": core.latency} | result | {"sources": list(sources)}
        return result, files | {f"{top}.v": verilog.encode()}
    fix = "fewer --lanes, less --capacity, " * ("engine" in design.manifest) + SHRINK
    raise CheckFailed(
        f"the design does not fit {board.name}: {'; '.join(obstacles)}. Compile it with {fix}",
        {"board": board.name, "fits": False} | figures,
    )
