"""Fitting a board: the budget that it sets for a method, and whether to unroll or use memory."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from treesynth.board import Board, find_board
from treesynth.errors import UserError
from treesynth.lower.capacity import Capacity
from treesynth.lower.image import Program
from treesynth.reduce.task import Task

logger = logging.getLogger(__name__)

SHRINK = "--agreement 0.995, or --method refit with --board"
HOPELESS = 1.5  # an estimate is never this many times too high
_TOP_CELLS = 260  # the board top, less the register that holds a row
_FULLEST = {"ice40": 0.95, "ecp5": 0.8, "gowin": 0.7, "xilinx": 0.8}  # and still sure to route
_LIKELY_PORT_BITS = 7
_MOST_LANES = 8


def cells_needed(estimate: Mapping[str, int], row_bits: int) -> int:
    """With the board top. About half of all flip-flops share a cell with the LUT that feeds them."""
    return estimate["luts"] + estimate["flip_flops"] // 2 + _TOP_CELLS + row_bits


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
        row_bits = min(sum(declared) + free * _LIKELY_PORT_BITS, board.cells // 4)
        room = max(1, usable_cells(board) - _TOP_CELLS - row_bits)
        options = replace(options, max_luts=min(room, options.max_luts or room))
        logger.info("The budget on %s is %d LUTs", board.name, options.max_luts)
    return replace(task, options=options)


def engine_for(
    board: Board, program: Program, wanted: Mapping[str, int], lanes: int | None = None
) -> Capacity:
    """The engine with the most lanes that fits. If none does, the error gives the figures."""
    useful = range(min(_MOST_LANES, max(1, len(program.model.trees))), 0, -1)
    for count in [lanes] if lanes else useful:
        capacity = program.capacity(count, wanted)
        estimate = capacity.estimate(board.fabric)
        cells, rams = (
            cells_needed(estimate, capacity.features * capacity.bits),
            estimate["block_rams"],
        )
        # A stated number of lanes is left for place and route to judge, unless it is hopeless.
        most = board.cells * HOPELESS if lanes else usable_cells(board)
        if cells <= most and rams <= board.block_rams:
            return capacity
    raise UserError(
        f"a memory engine with --lanes {count} needs about {cells:,} of {board.cells:,} cells "
        f"and {rams} of {board.block_rams} block RAMs"
    )
