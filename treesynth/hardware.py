"""The Verilog for a lowered model, and its manifest."""

import logging

from treesynth.errors import UserError
from treesynth.hdl.core import Core
from treesynth.hdl.export import to_verilog
from treesynth.lower import Lowered
from treesynth.lower.schedule import make_schedule
from treesynth.manifest import Manifest, make_manifest, verilog_header
from treesynth.options import Options

logger = logging.getLogger(__name__)


def make_hardware(lowered: Lowered, options: Options) -> tuple[Manifest, str]:
    schedule = make_schedule(lowered.circuit, options.fabric, options.stages, options.clock)
    manifest = make_manifest(lowered, schedule, options)
    logger.info("Writing Verilog for about %d LUTs", manifest["estimate"]["luts"])
    body = to_verilog(Core(lowered.circuit, schedule), options.name)
    if not body.startswith(f"module {options.name}("):
        raise UserError(f"--name {options.name!r} is a reserved word of Verilog")
    return manifest, verilog_header(manifest) + _linted(body)


def _linted(body: str) -> str:
    return (
        "\n// Some named wires are only for waveforms, and some carries are never set.\n"
        "/* verilator lint_save */\n/* verilator lint_off UNUSED */\n"
        f"{body}/* verilator lint_restore */\n"
    )
