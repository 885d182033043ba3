"""The record that `build` keeps, in the build folder, of what it made for each board."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from treesynth.board import Board
from treesynth.design import Design
from treesynth.protocol import DEFAULT_BAUD

Record = dict[str, Any]
Files = dict[str, bytes]
_SUFFIX = ".board.json"
_KEYS = {"baud", "engine", "placed", "sources", "inputs", "files"}


def board_module(design: Design, board: Board) -> str:
    """The board top's name, with which the names of all its files start."""
    return f"{design.manifest['top']}_on_{board.name.replace('-', '_')}"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _inputs(design: Design, board: Board, baud: int) -> str:
    return _digest(
        repr((version("treesynth"), design.manifest, design.verilog, board, baud)).encode()
    )


def _read(path: Path) -> Record | None:
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return record if isinstance(record, dict) and record.keys() >= _KEYS else None


def save_record(design: Design, board: Board, baud: int, result: Record, files: Files) -> Record:
    """Put a board's files into the build folder, with their record."""
    record = {"board": board.name, "device": board.device, "baud": baud} | result
    record["inputs"] = _inputs(design, board, baud)
    record["files"] = {name: _digest(content) for name, content in files.items()}
    text = json.dumps(record, indent=2) + "\n"
    design.add_files(files | {board_module(design, board) + _SUFFIX: text.encode()})
    return record


def last_record(design: Design, board: Board) -> Record | None:
    return _read(design.folder / (board_module(design, board) + _SUFFIX)) if design.folder else None


def current_record(design: Design, board: Board, baud: int) -> Record | None:
    """The last record, if the same inputs made it and its files are as it left them."""
    record = last_record(design, board)
    if record is None or record["inputs"] != _inputs(design, board, baud):
        return None
    paths = {Path(design.folder or "", name): digest for name, digest in record["files"].items()}
    intact = all(p.is_file() and _digest(p.read_bytes()) == digest for p, digest in paths.items())
    return record if intact else None


def built_baud(design: Design) -> int:
    """The rate of the bitstream that was built last, or else the default."""
    paths = design.folder.glob(f"*{_SUFFIX}") if design.folder else ()
    latest = max(paths, key=lambda path: path.stat().st_mtime, default=None)
    return record["baud"] if latest and (record := _read(latest)) else DEFAULT_BAUD
