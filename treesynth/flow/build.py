"""From a build folder to a bitstream for a board."""

import hashlib
import json
import logging
import math
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from treesynth.board import Board, find_board
from treesynth.design import Design, Folder, load
from treesynth.errors import CheckFailed, UserError
from treesynth.fitting import HOPELESS, SHRINK, cells_needed, engine_for
from treesynth.flow import place
from treesynth.flow.programmer import program_board, programmer_command
from treesynth.flow.record import Record, board_module, read_record, record_name
from treesynth.flow.vivado import project_files
from treesynth.hdl.board_top import BoardTop
from treesynth.hdl.engine import Engine
from treesynth.hdl.export import linted, to_verilog
from treesynth.hdl.instance import AnyCore, CoreInstance
from treesynth.hdl.uart import LEAST_DIVISOR
from treesynth.lower.image import Program
from treesynth.manifest import row_bits
from treesynth.protocol import DEFAULT_BAUD

logger = logging.getLogger(__name__)

_BAUD_ERROR = 0.02
_SEEDS = 3
_NEAR_MISS = 0.92  # placements from different seeds differ by about this much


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

    name, inputs = record_name(design, target), _fingerprint(design, target, baud)
    record = read_record(design, name)
    if record and record.get("inputs") == inputs and _intact(design.folder, record):
        logger.info("The build for %s is up to date", target.name)
    else:
        result, files = _first_that_fits(design, target, divisor)
        digests = {file: hashlib.sha256(content).hexdigest() for file, content in files.items()}
        record = {"board": target.name, "device": target.device, "baud": baud} | result
        record |= {"inputs": inputs, "files": digests}
        design.add_files(files | {name: (json.dumps(record, indent=2) + "\n").encode()})

    shown: Record = {key: value for key, value in record.items() if key not in ("inputs", "files")}
    shown |= {
        key: str(design.folder / shown[key]) for key in ("bitstream", "project") if key in shown
    }
    if command:
        logger.info("Programming %s", target.name)
        program_board(command, Path(shown["bitstream"]))
        shown["programmed"] = "flash" if flash else "SRAM"
    return shown | ({"note": target.note} if target.note else {})


def _divisor(board: Board, baud: int) -> int:
    exact = board.clock_mhz * 1e6 / baud if baud > 0 else 0
    if round(exact) < LEAST_DIVISOR or abs(round(exact) / exact - 1) > _BAUD_ERROR:
        raise UserError(
            f"--baud {baud} cannot be made from {board.clock_mhz:g} MHz: it must be within "
            f"{_BAUD_ERROR:.0%} of the clock divided by a whole number, of {LEAST_DIVISOR} or more"
        )
    return round(exact)


def _fingerprint(design: Design, board: Board, baud: int) -> str:
    inputs = (version("treesynth"), design.manifest, design.verilog, board, baud)
    return hashlib.sha256(repr(inputs).encode()).hexdigest()


def _intact(folder: Path, record: Record) -> bool:
    return all(
        (folder / name).is_file()
        and hashlib.sha256((folder / name).read_bytes()).hexdigest() == digest
        for name, digest in record["files"].items()
    )


def _candidates(design: Design, board: Board, obstacles: list[str]) -> Iterator[AnyCore]:
    """The design's own core and then, if that is unrolled, a memory engine. Hopeless ones are left out."""
    manifest, core = design.manifest, CoreInstance(design.manifest)
    estimate = core.capacity.estimate(board.fabric) if core.capacity else manifest["estimate"]
    cells, rams = cells_needed(estimate, row_bits(manifest)), estimate.get("block_rams", 0)
    wider_luts = board.family == "xilinx" != manifest["family"] and not core.capacity
    if cells <= board.cells * HOPELESS * (2 if wider_luts else 1) and rams <= board.block_rams:
        yield core
    else:
        memory = f" and {rams} of {board.block_rams} block RAMs" * bool(rams)
        obstacles.append(f"it needs about {cells:,} of {board.cells:,} cells{memory}")
    if not core.capacity:
        try:
            capacity = engine_for(board, Program(design.model), {})
        except UserError as obstacle:
            obstacles.append(str(obstacle))
        else:
            logger.info("Using the memory engine. Unrolled, %s", obstacles[-1])
            yield Engine(design.image(capacity))


def _first_that_fits(design: Design, board: Board, divisor: int) -> tuple[Record, dict[str, bytes]]:
    obstacles, figures, top = list[str](), {}, board_module(design, board)
    for core in _candidates(design, board, obstacles):
        verilog = (
            f"// {top}: {design.manifest['top']} on a serial line, {divisor} clocks to a bit.\n"
        )
        verilog += linted(to_verilog(BoardTop(core, divisor, len(board.high_pins)), top))
        sources = {f"{top}.v": verilog}
        if isinstance(core, CoreInstance):
            sources[design.manifest["verilog"]] = design.verilog
        try:
            make = _project if board.family == "xilinx" else _bitstream
            result, files = make(design, board, sources)
        except place.DoesNotFit as obstacle:
            obstacles.append(str(obstacle))
            figures = obstacle.result
            continue
        engine = {"engine": "memory", "lanes": core.capacity.lanes} if core.capacity else {}
        described = {"engine": "unrolled"} | engine | {"latency": core.latency}
        return described | result | {"sources": list(sources)}, files | {
            f"{top}.v": verilog.encode()
        }
    fix = "fewer --lanes, less --capacity, " * ("engine" in design.manifest) + SHRINK
    raise CheckFailed(
        f"the design does not fit {board.name}: {'; '.join(obstacles)}. Compile it with {fix}",
        {"board": board.name, "fits": False} | figures,
    )


def _project(
    design: Design, board: Board, sources: dict[str, str]
) -> tuple[Record, dict[str, bytes]]:
    top, manifest = board_module(design, board), design.manifest
    if manifest["estimate"]["megahertz"] < board.clock_mhz:
        logger.warning(
            "The estimate is under the board's clock: compile with --board %s", board.name
        )
    result = {"placed": False, "project": f"{top}.tcl", "clock_mhz": board.clock_mhz}
    texts = project_files(board, top, list(sources))
    return result, {name: text.encode() for name, text in texts.items()}


def _bitstream(
    design: Design, board: Board, sources: dict[str, str]
) -> tuple[Record, dict[str, bytes]]:
    top, manifest, tools = board_module(design, board), design.manifest, place.toolchain(board)
    # A --clock is a promise about one family, and about the core that it pipelined.
    promised = manifest["family"] == board.family and manifest["verilog"] in sources
    required = max(board.clock_mhz, manifest.get("clock", 0) if promised else 0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        logger.info("Synthesising for %s", board.device)
        place.synthesise(board, "".join(sources.values()), top, folder)
        best = 0.0
        for seed in range(1, _SEEDS + 1):
            logger.info("Placing and routing for %g MHz%s", required, ", again" * (seed > 1))
            utilisation, fmax = place.route(board, required, seed, folder)
            best = max(best, fmax)
            if not _NEAR_MISS * required <= best < required:
                break
        result = {
            "placed": True,
            "utilisation": utilisation,
            "fmax_mhz": best,
            "required_mhz": required,
            "clock_mhz": board.clock_mhz,
            "placements": seed,
        }
        if best < required:
            raise CheckFailed(_timing_advice(design, board, best, required), result)
        files = {
            top + tools.bitstream_suffix: place.pack(board, folder),
            top + tools.constraint_suffix: place.constraints(board).encode(),
            f"{top}.{place.NETLIST}": (folder / place.NETLIST).read_bytes(),
        }
    return result | {"bitstream": top + tools.bitstream_suffix}, files


def _timing_advice(design: Design, board: Board, fmax: float, required: float) -> str:
    manifest = design.manifest
    stages = math.ceil(max(1, manifest["latency"]) * required / fmax) + 1
    fix = f"--board {board.name} --stages {stages}"
    if "engine" in manifest:
        fix = "fewer --lanes, narrower inputs or a lower --clock"
    return (
        f"the design misses timing on {board.name}: it routes at {fmax:g} MHz and needs "
        f"{required:g}. Compile it with {fix}"
    )
