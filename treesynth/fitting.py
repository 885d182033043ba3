"""Fitting a board: the budget that it sets for a method, and whether to unroll or use memory."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from treesynth.board import Board, find_board
from treesynth.errors import UserError
from treesynth.ir.ensemble import Ensemble
from treesynth.lower.capacity import Capacity
from treesynth.lower.image import Program
from treesynth.manifest import Manifest, row_bits
from treesynth.options import Options
from treesynth.reduce.task import Task

logger = logging.getLogger(__name__)

SHRINK = "--agreement 0.995, or --method refit with --board"
HOPELESS = 1.5  # an estimate is never this many times too high
_TOP_CELLS = 280  # the board top, less the register that holds a row
_FULLEST = {"ice40": 0.98, "ecp5": 0.8, "gowin": 0.7, "xilinx": 0.8}  # and still sure to route
_PACKING = 1.1  # cells per LUT: each carry chain takes a cell or two to enter and leave
_LIKELY_PORT_BITS = 7
_DEFAULT_LANES, _MOST_LANES = 4, 8


def cells_needed(estimate: Mapping[str, int], row: int) -> int:
    """With a board top for `row` bits. About half of all flip-flops share a cell with a LUT."""
    return round(estimate["luts"] * _PACKING) + estimate["flip_flops"] // 2 + _TOP_CELLS + row


def usable_cells(board: Board) -> int:
    return int(board.cells * _FULLEST[board.family])


def aimed_at_board(task: Task) -> Task:
    """The task with --board turned into a family, a clock and, for a lossy method, a budget."""
    options = task.options
    if options.board is None:
        return task
    board = find_board(options.board)
    options = replace(options, family=board.family)
    if options.stages is None and options.clock is None:
        options = replace(options, clock=board.clock_mhz)
    if options.method != "exact" and options.max_loss is None and options.engine != "memory":
        # Which features a method will keep is not known yet, but a small design keeps few.
        declared = [port.bits for port in task.declared.values()]
        free = len(task.forest.features) - len(declared)
        row = min(sum(declared) + free * _LIKELY_PORT_BITS, board.cells // 4)
        room = max(1, int((usable_cells(board) - _TOP_CELLS - row) / _PACKING))
        options = replace(options, max_luts=min(room, options.max_luts or room))
        logger.info("The budget on %s is %d LUTs", board.name, options.max_luts)
    return replace(task, options=options)


class NoRoom(UserError):
    """No memory engine that holds the model fits the board."""


def _useful_lanes(program: Program, most: int) -> int:
    return max(1, min(most, len(program.model.trees)))


def engine_for(
    board: Board, program: Program, wanted: Mapping[str, int], lanes: int | None = None
) -> Capacity:
    """The engine with the most lanes that fits. If none does, the error gives the figures."""
    # A stated number of lanes is left for place and route to judge, unless it is hopeless.
    most_cells = board.cells * HOPELESS if lanes else usable_cells(board)
    counts = [lanes] if lanes else range(_useful_lanes(program, _MOST_LANES), 0, -1)
    for count in counts:
        capacity = program.capacity(count, wanted)
        estimate = capacity.estimate(board.fabric)
        cells = cells_needed(estimate, capacity.features * capacity.bits)
        deep_enough = program.depth(count) <= capacity.depth or count == counts[-1]
        if deep_enough and cells <= most_cells and estimate["block_rams"] <= board.block_rams:
            return capacity
    raise NoRoom(
        f"a memory engine with --lanes {count} needs about {cells:,} of {board.cells:,} cells "
        f"and {estimate['block_rams']} of {board.block_rams} block RAMs"
    )


def asked_engine(program: Program, options: Options) -> Capacity:
    """The engine for --engine memory."""
    if options.board is None:
        lanes = options.lanes or _useful_lanes(program, _DEFAULT_LANES)
        return program.capacity(lanes, options.capacity)
    board = find_board(options.board)
    try:
        return engine_for(board, program, options.capacity, options.lanes)
    except NoRoom as obstacle:
        raise UserError(
            f"{board.name} is too small: {obstacle}. Lower --lanes or --capacity, "
            "or shrink the model with --agreement 0.995"
        ) from None


def engine_instead(unrolled: Manifest, model: Ensemble, options: Options) -> Capacity | None:
    """A memory engine, where --board has room for one and not for the unrolled core."""
    if options.board is None or options.max_luts is not None:  # a budget has settled the size
        return None
    board, cells = find_board(options.board), cells_needed(unrolled["estimate"], row_bits(unrolled))
    if cells <= usable_cells(board):
        return None
    figures = f"unrolled, the design needs about {cells:,} of {board.cells:,} cells"
    if options.engine is None and options.stages is None:
        try:
            capacity = engine_for(board, Program(model), {})
        except UserError as obstacle:
            figures += f"; {obstacle}"
        else:
            logger.info("Using the memory engine: %s", figures)
            return capacity
    if cells > board.cells * HOPELESS:
        raise UserError(f"{board.name} is too small: {figures}. Shrink it with {SHRINK}")
    logger.warning("%s may be too small: %s", board.name, figures)
    return None
