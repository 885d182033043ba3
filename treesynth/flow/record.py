"""What `build` leaves in a build folder for each board, and its record of it."""

import json
from typing import Any

from treesynth.board import Board
from treesynth.design import Design
from treesynth.protocol import DEFAULT_BAUD

Record = dict[str, Any]
_SUFFIX = ".board.json"


def board_module(design: Design, board: Board) -> str:
    """The board top's name, with which the names of all its files start."""
    return f"{design.manifest['top']}_on_{board.name.replace('-', '_')}"


def record_name(design: Design, board: Board) -> str:
    return board_module(design, board) + _SUFFIX


def read_record(design: Design, name: str) -> Record | None:
    try:
        record = json.loads((design.folder / name).read_bytes()) if design.folder else None
    except (OSError, ValueError):
        return None
    return record if isinstance(record, dict) and {"baud", "files"} <= record.keys() else None


def built_baud(design: Design) -> int:
    """The rate of the bitstream that was built last, or else the default."""
    paths = design.folder.glob(f"*{_SUFFIX}") if design.folder else ()
    latest = max(paths, key=lambda path: path.stat().st_mtime, default=None)
    record = read_record(design, latest.name) if latest else None
    return record["baud"] if record else DEFAULT_BAUD
