"""A Vivado project, for the parts that no pip-installed tool can place."""

from treesynth.board import Board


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


def project_files(board: Board, top: str, sources: list[str]) -> dict[str, str]:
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
    return {f"{top}.tcl": script, f"{top}.xdc": _constraints(board)}
