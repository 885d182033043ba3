"""A board top's bitstream, made only if it meets its clock."""

import logging
import math
import tempfile
from pathlib import Path

from treesynth.board import Board
from treesynth.design import Design
from treesynth.errors import CheckFailed
from treesynth.flow import place
from treesynth.flow.record import Files, Record, board_module

logger = logging.getLogger(__name__)

_SEEDS = 3
_NEAR_MISS = 0.92  # placements from different seeds differ by about this much


def make_bitstream(design: Design, board: Board, sources: dict[str, str]) -> tuple[Record, Files]:
    top, manifest, tools = board_module(design, board), design.manifest, place.toolchain(board)
    # A --clock is a promise about one family, and about the core that it pipelined.
    own_core = manifest["verilog"] in sources
    promised = manifest.get("clock", 0) if own_core and manifest["family"] == board.family else 0
    required, fmax = max(board.clock_mhz, promised), 0.0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        logger.info("Synthesising for %s", board.device)
        place.synthesise(board, "".join(sources.values()), top, folder)
        for seed in range(1, _SEEDS + 1):
            logger.info("Placing and routing for %g MHz%s", required, ", again" * (seed > 1))
            utilisation, achieved = place.route(board, required, seed, folder)
            fmax = max(fmax, achieved)
            if not _NEAR_MISS * required <= fmax < required:
                break
        result = {
            "placed": True,
            "utilisation": utilisation,
            "fmax_mhz": math.floor(fmax * 10) / 10,
            "required_mhz": required,
            "clock_mhz": board.clock_mhz,
            "placements": seed,
        }
        if fmax < required:
            if own_core and "engine" not in manifest:
                stages = math.ceil(max(1, manifest["latency"]) * required / fmax) + 1
                fix = f"--board and --stages {stages}"
            else:
                fix = "--engine memory and fewer --lanes, or narrower ports with --input"
            raise CheckFailed(
                f"the design misses timing on {board.name}: it routes at {result['fmax_mhz']} MHz "
                f"and needs {required:g}. Compile it with {fix}",
                result,
            )
        files = {
            top + tools.bitstream_suffix: place.pack(board, folder),
            top + tools.constraint_suffix: place.constraints(board).encode(),
            f"{top}.{place.NETLIST}": (folder / place.NETLIST).read_bytes(),
        }
    return result | {"bitstream": top + tools.bitstream_suffix}, files
