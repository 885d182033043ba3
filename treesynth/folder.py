"""Writing into a build folder, without ever harming a file that treesynth did not write.

A ledger in the folder lists treesynth's own files. New files are written whole beside it, then
renamed into place while other runs and Ctrl-C wait.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from treesynth.errors import UserError

_STATE = ".treesynth"


def build_files(top: str) -> list[str]:
    """The files of every build."""
    return [f"{top}.v", f"{top}.core", "manifest.json", "ensemble.json", "bench.py", "vectors.txt"]


def _own_files(folder: Path) -> set[str]:
    ledger = folder / _STATE / "files"
    names = ledger.read_text().splitlines() if ledger.exists() else _files_of_copied_build(folder)
    return {name for name in names if name == Path(name).name and name not in ("", "..")}


def _files_of_copied_build(folder: Path) -> list[str]:
    """Copying a folder often leaves its hidden files behind, but the manifest still marks a build."""
    try:
        manifest = json.loads((folder / "manifest.json").read_bytes())
        _, top = manifest["treesynth"], manifest["top"]
        extras = re.compile(rf"{re.escape(top)}_(axi_lite\.v|axi_stream\.v|on_.*)|image\.hex")
        return build_files(top) + [name for name in os.listdir(folder) if extras.fullmatch(name)]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def check_writable(folder: Path, names: Iterable[str]) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, not a folder")
    for name in sorted(set(names) - _own_files(folder)):
        if os.path.lexists(folder / name):
            raise UserError(
                f"{folder / name} exists and treesynth did not write it; move it or choose another folder"
            )


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    (folder / _STATE).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _STATE / "lock"):
        yield


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and its like until the end. Only the main thread ever sees them."""
    main = threading.current_thread() is threading.main_thread()
    held: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if main else ()
    before = {n: signal.signal(n, lambda number, _: held.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
        for caught in held:
            signal.raise_signal(caught)


def write_files(folder: Path, files: Mapping[str, bytes], *, fresh: bool) -> None:
    """Add files to a build. A `fresh` build also removes all of the earlier one, results included."""
    with _locked(folder):
        check_writable(folder, files)
        staging, before = folder / _STATE / "staging", _own_files(folder)
        stale = before - files.keys() if fresh else set()
        shutil.rmtree(staging, ignore_errors=True)
        try:
            staging.mkdir()
            for name, content in files.items():
                (staging / name).write_bytes(content)
            (staging / _STATE).write_text(
                "".join(f"{n}\n" for n in sorted(before - stale | files.keys()))
            )
            with _uninterrupted():
                for name in stale:
                    (folder / name).unlink(missing_ok=True)
                os.replace(staging / _STATE, folder / _STATE / "files")
                for name in files:
                    os.replace(staging / name, folder / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
