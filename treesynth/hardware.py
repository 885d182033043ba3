"""The Verilog for a lowered model, and its manifest: unrolled, or as a memory engine."""

import logging

from treesynth.board import Board, find_board
from treesynth.errors import UserError
from treesynth.fitting import HOPELESS, SHRINK, cells_needed, engine_for, usable_cells
from treesynth.flow.fpga import measure
from treesynth.hdl.core import Core
from treesynth.hdl.engine import Engine
from treesynth.hdl.export import linted, to_verilog
from treesynth.hdl.instance import FixedEngine
from treesynth.lower import Lowered
from treesynth.lower.capacity import Capacity
from treesynth.lower.image import Program, make_image
from treesynth.lower.schedule import Schedule, make_schedule
from treesynth.manifest import (
    Manifest,
    engine_manifest,
    engine_module,
    model_identity,
    row_bits,
    unrolled_manifest,
    verilog_header,
)
from treesynth.options import Options

logger = logging.getLogger(__name__)

_DEFAULT_LANES = 4


def make_hardware(lowered: Lowered, options: Options) -> tuple[Manifest, str]:
    board = find_board(options.board) if options.board else None
    if options.engine == "memory":
        program = Program(lowered.model)
        return _memory(lowered, program, _asked_engine(program, options, board), options)

    schedule = make_schedule(lowered.circuit, options.fabric, options.stages, options.clock)
    manifest = unrolled_manifest(lowered, schedule, options)
    if board and options.max_luts is None:
        cells = cells_needed(manifest["estimate"], row_bits(manifest))
        if cells > usable_cells(board):
            figures = f"unrolled, the design needs about {cells:,} of {board.cells:,} cells"
            try:
                if options.engine is None and options.stages is None:
                    program = Program(lowered.model)
                    capacity = engine_for(board, program, {})
                    logger.info("Using the memory engine: %s", figures)
                    return _memory(lowered, program, capacity, options)
            except UserError as obstacle:
                figures += f"; {obstacle}"
            if cells > board.cells * HOPELESS:
                raise UserError(f"{board.name} is too small: {figures}. Shrink it with {SHRINK}")
            logger.warning("%s may be too small: %s", board.name, figures)
    return manifest, _unrolled(lowered, schedule, manifest, options)


def _asked_engine(program: Program, options: Options, board: Board | None) -> Capacity:
    if board is None:
        lanes = options.lanes or min(_DEFAULT_LANES, max(1, len(program.model.trees)))
        return program.capacity(lanes, options.capacity)
    program.capacity(1, options.capacity)  # a mistake in --capacity is not the board's fault
    try:
        return engine_for(board, program, options.capacity, options.lanes)
    except UserError as obstacle:
        raise UserError(
            f"{board.name} is too small: {obstacle}. Lower --lanes or --capacity, "
            "or shrink the model with --agreement 0.995"
        ) from None


def _memory(
    lowered: Lowered, program: Program, capacity: Capacity, options: Options
) -> tuple[Manifest, str]:
    image = make_image(program, capacity, model_identity(lowered.model))
    manifest = engine_manifest(lowered, image, options)
    if (megahertz := manifest["estimate"]["megahertz"]) < (options.clock or 0):
        logger.warning(
            "The memory engine has no stages to add, and its estimate is only %d MHz", megahertz
        )
    logger.info("Writing Verilog for %d nodes in %d lanes", program.needs["nodes"], capacity.lanes)
    body = _top_module(FixedEngine(manifest), options.name)
    body += to_verilog(Engine(image, options.scores), engine_module(options.name))
    return manifest, verilog_header(manifest) + linted(body)


def _unrolled(lowered: Lowered, schedule: Schedule, manifest: Manifest, options: Options) -> str:
    luts = manifest["estimate"]["luts"]
    # A lossy method keeps to --max-luts itself. The exact one can only be held against it.
    budget = options.max_luts if options.method == "exact" and not options.agreement else None
    if budget and luts > 2 * budget:
        raise _over_budget(f"about {luts:,}", budget)
    logger.info("Writing Verilog for about %d LUTs", luts)
    body = _top_module(Core(lowered.circuit, schedule), options.name)
    if budget and 2 * luts > budget:
        luts = measure(body, options.name, (options.family,))[options.family].luts
        if luts > budget:
            raise _over_budget(f"{luts:,}", budget)
    return verilog_header(manifest) + linted(body)


def _over_budget(luts: str, budget: int) -> UserError:
    return UserError(
        f"the exact design takes {luts} LUTs, over --max-luts {budget}: "
        "add --agreement 0.995, or --method refit"
    )


def _top_module(component: Core | FixedEngine, name: str) -> str:
    body = to_verilog(component, name)
    if not body.startswith(f"module {name}("):
        raise UserError(f"--name {name!r} is a reserved word of Verilog")
    return body
