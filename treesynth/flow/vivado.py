"""A Vivado project, for the parts that no pip-installed tool can place."""

import logging

from treesynth.board import Board
from treesynth.design import Design
from treesynth.flow.record import Files, Record, board_module

logger = logging.getLogger(__name__)


def _constraints(board: Board) -> str:
    lines = [
        f"set_property -dict {{PACKAGE_PIN {pin} IOSTANDARD {board.io_standard}}} [get_ports {port}]"
        for port, pin in board.pins.items()
    ]
    lines += [
        f"create_clock -name clk -period {1000 / board.clock_mhz:.3f} [get_ports clk]",
        "set_false_path -from [get_ports rx]",
        "set_false_path -to [get_ports tx]",
    ]
    return "\n".join([*lines, ""])


def make_project(design: Design, board: Board, sources: dict[str, str]) -> tuple[Record, Files]:
    top = board_module(design, board)
    if (megahertz := design.manifest["estimate"]["megahertz"]) < board.clock_mhz:
        logger.warning(
            "The estimate is only %d MHz: compile with --board %s", megahertz, board.name
        )
    script = f"""\
# Builds {top}.bit. treesynth has not placed this design. In this folder, run:
#     vivado -mode batch -source {top}.tcl
create_project -force {top} {top}.vivado -part {board.device}{board.package}-{board.speed}
add_files {{{" ".join(sources)}}}
add_files -fileset constrs_1 {top}.xdc
set_property top {top} [current_fileset]
synth_design -top {top}
opt_design
place_design
route_design
report_utilization -file {top}.vivado/utilisation.txt
report_timing_summary -file {top}.vivado/timing.txt
if {{[get_property SLACK [get_timing_paths]] < 0}} {{
    error "The design misses {board.clock_mhz:g} MHz: compile it with a higher --clock."
}}
write_bitstream -force {top}.bit
"""
    result = {"placed": False, "project": f"{top}.tcl", "clock_mhz": board.clock_mhz}
    return result, {f"{top}.tcl": script.encode(), f"{top}.xdc": _constraints(board).encode()}
