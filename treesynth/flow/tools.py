"""The one place that starts other programs."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from treesynth.errors import CheckFailed

_RUN_YOSYS = "import sys; from pyosys import libyosys; libyosys.run_pass('script ' + sys.argv[1])"


class ToolTimeout(CheckFailed):
    """A tool was stopped at its time limit."""


def run_tool(
    name: str,
    command: Sequence[str | Path],
    *,
    folder: Path | None = None,
    stdin: str = "",
    env: dict[str, str] | None = None,
    timeout: float | None = None,
) -> str:
    """The tool's standard output. However the call ends, nothing that it started lives on."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | (env or {}),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            raise ToolTimeout(f"{name} did not finish in {timeout:g} s") from None
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        last_lines = "\n".join(line[:300] for line in (output + errors).strip().splitlines()[-12:])
        raise CheckFailed(f"{name} failed with status {process.returncode}:\n{last_lines}")
    return output


def run_yosys(script: str, folder: Path, timeout: float | None = None) -> str:
    """Run a script on files in a scratch folder. A Yosys error ends its process, so it gets its own."""
    (folder / "script.ys").write_text(script)
    command = [sys.executable, "-c", _RUN_YOSYS, "script.ys"]
    return run_tool("Yosys", command, folder=folder, env={"TMPDIR": str(folder)}, timeout=timeout)
