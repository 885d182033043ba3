import subprocess
import time

import pytest

from treesynth import CheckFailed
from treesynth.flow.fpga import measure
from treesynth.flow.tools import ToolTimeout, run_tool

PARITY_AND_SUM = """
module known(input clk, input [3:0] x, input [15:0] a, b, output reg odd, output [15:0] sum);
  always @(posedge clk) odd <= ^x;
  assign sum = a + b;
endmodule
"""


@pytest.mark.parametrize("family", ["ice40", "ecp5", "gowin", "xilinx"])
def test_counts_of_a_circuit_whose_size_is_known(family):
    usage = measure(PARITY_AND_SUM, "known", (family,))[family]
    assert 17 <= usage.luts <= 19
    assert usage.flip_flops == 1
    assert 4 <= usage.carry_cells <= 17
    assert 0.5 <= usage.stage_levels <= 3


def test_a_yosys_error_does_not_end_this_process():
    with pytest.raises(CheckFailed, match="Yosys failed"):
        measure("module broken(", "broken", ("ice40",))


def test_a_stopped_tool_leaves_no_child_running(tmp_path):
    script = "sleep 60 & echo $! > child; wait"
    with pytest.raises(ToolTimeout):
        run_tool("sh", ["sh", "-c", script], folder=tmp_path, timeout=1)
    child = (tmp_path / "child").read_text().strip()
    time.sleep(0.2)
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", child], capture_output=True, text=True
    ).stdout
    assert state.strip()[:1] in ("", "Z")
