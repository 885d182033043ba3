"""Running the cocotb bench on a design's Verilog."""

import json
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from treesynth.design import Design, Folder, load
from treesynth.errors import CheckFailed, UserError
from treesynth.flow.simulators import simulator_environment
from treesynth.flow.tools import run_tool
from treesynth.ir.probes import probe_rows

logger = logging.getLogger(__name__)


def _run_bench(folder: Path, simulator: str, env: dict[str, str], waves: bool) -> dict[str, Any]:
    command = [sys.executable, "bench.py", "--simulator", simulator, "--work", "work"]
    outcome = folder / "work" / "outcome.json"
    try:
        run_tool("The simulation", command + ["--waves"] * waves, folder=folder, env=env)
    except CheckFailed:
        if not outcome.exists():  # otherwise the bench ran, and says what was wrong
            raise
    return json.loads(outcome.read_text())


def simulate(
    design: Folder | Design,
    data: Any = None,
    *,
    label: str | None = None,
    simulator: str | None = None,
    waves: bool = False,
) -> dict[str, Any]:
    """Simulate the Verilog on the rows and on every threshold. Any mismatch raises CheckFailed."""
    design = load(design)
    if waves and design.folder is None:
        raise UserError("waveforms go into the build folder: save the design first")
    simulator, env = simulator_environment(simulator)
    sample = None if data is None else design.sample(data, label)
    probes = probe_rows(design.model)
    x = probes if sample is None else np.vstack([sample.x, probes])
    logger.info("Simulating %d rows with %s", len(x), simulator)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, content in design.bench_files(x).items():
            (folder / name).write_bytes(content)
        outcome = _run_bench(folder, simulator, env, waves)
        if waves:
            design.add_files({"waves.fst": (folder / "waves.fst").read_bytes()})

    result: dict[str, Any] = {
        "passed": not outcome["mismatches"],
        "simulator": simulator,
        "latency": design.manifest["latency"],
        "rows": len(x) - len(probes),
        "threshold_rows": len(probes),
        "mismatches": outcome["mismatches"],
    }
    if outcome["mismatches"]:
        faults = "".join(f"\n  {fault}" for fault in outcome["first"])
        raise CheckFailed(
            f"the Verilog differs from its model {result['mismatches']} times:{faults}", result
        )
    if sample is not None:  # the simulated answers are the model's, as just shown
        result |= design.compare(sample)
    return result | ({"waves": str(Path(design.folder or "", "waves.fst"))} if waves else {})
