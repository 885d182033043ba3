"""Finding a simulator, and installing one for this user."""

import logging
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_data_path

from treesynth.errors import CheckFailed, UserError, suggest
from treesynth.flow.tools import run_tool

logger = logging.getLogger(__name__)

PROGRAMS = {"icarus": "iverilog", "verilator": "verilator"}
_OLDEST_VERILATOR = 5.036  # for cocotb
# py-rattler can crash while Python exits, so this leaves without tidying up.
_INSTALL = """
import asyncio, os, sys, rattler

async def install():
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [sys.argv[1]], virtual_packages=machine)
    await rattler.install(records, sys.argv[2], show_progress=False)

asyncio.run(install())
os._exit(0)
"""


def _home(simulator: str) -> Path:
    return user_data_path("treesynth") / simulator


def _environment(program: Path) -> dict[str, str]:
    """A simulator calls its own helpers by name. Verilator's makefile also calls Python, which
    must be this one, since cocotb points PYTHONPATH at its library."""
    return {
        "PATH": os.pathsep.join([str(program.parent), os.environ.get("PATH", "")]),
        "MAKEFLAGS": "PYTHON3=" + shlex.quote(sys.executable).replace(" ", "\\ "),
    }


def _usable(simulator: str, program: str) -> bool:
    if simulator != "verilator":
        return True
    found = re.search(
        r"\d+\.\d+", run_tool("Verilator", [program, "--version"], env=_environment(Path(program)))
    )
    return bool(found) and float(found[0]) >= _OLDEST_VERILATOR  # type: ignore[index]


def find_simulator(simulator: str) -> Path | None:
    """The program on PATH, or else the one that `setup` installed."""
    if simulator not in PROGRAMS:
        raise UserError(f"there is no simulator {simulator!r}; {suggest(simulator, PROGRAMS)}")
    installed = (_home(simulator) / ".complete").exists()
    for path in [None] + [_home(simulator) / "bin"] * installed:
        program = shutil.which(PROGRAMS[simulator], path=path)
        if program and _usable(simulator, program):
            return Path(program)
    return None


def simulator_environment(simulator: str | None) -> tuple[str, dict[str, str]]:
    """The simulator to use (by default Icarus, or else Verilator), and its environment."""
    for name in [simulator] if simulator else PROGRAMS:
        if program := find_simulator(name):
            return name, _environment(program)
    if simulator == "verilator":
        raise UserError(
            f"cocotb needs Verilator {_OLDEST_VERILATOR} or later, and none was found: "
            "run `treesynth setup --simulator verilator`"
        )
    raise UserError("no simulator was found: run `treesynth setup` to install Icarus Verilog")


def setup(simulator: str = "icarus") -> dict[str, Any]:
    """Install a simulator from conda-forge into this user's data folder, unless there is one."""
    found = find_simulator(simulator)
    if found is None:
        home = _home(simulator)
        logger.info("Installing %s from conda-forge into %s", PROGRAMS[simulator], home)
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home.with_suffix(".lock")):
            run_tool("The installer", [sys.executable, "-c", _INSTALL, PROGRAMS[simulator], home])
            (home / ".complete").touch()
    if (program := found or find_simulator(simulator)) is None:
        raise CheckFailed(f"{simulator} was installed but does not run")
    return {"simulator": simulator, "program": str(program), "installed": found is None}
