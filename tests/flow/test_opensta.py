"""The power and delay model against OpenSTA, on the same netlist at the same activity.

`pytest -s` prints the figures.
"""

import os
import re
import shutil
import subprocess
from collections import defaultdict

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import RandomForestClassifier

import treesynth
from treesynth.flow.cells.liberty import read_liberty
from treesynth.flow.cells.netlist import map_to_cells
from treesynth.flow.cells.physics import Physics

OSU018 = os.environ.get("OSU018_LIB", "/usr/share/qflow/tech/osu018/osu018_stdcells.lib")
PERIOD_NS = 100
pytestmark = pytest.mark.skipif(
    "CI" not in os.environ and not (shutil.which("sta") and os.path.exists(OSU018)),
    reason="needs Debian's opensta and qflow-tech-osu018",
)


def structural_verilog(netlist):
    inputs = {net for name in ("clk", "rst", "in_valid", "in_data") for net in netlist.ports[name]}
    outputs = {net for nets in netlist.ports.values() for net in nets if net > 1} - inputs
    lines = [f"module top({', '.join(f'n{net}' for net in inputs | outputs)});"]
    lines += [f"input n{net};" for net in inputs] + [f"output n{net};" for net in outputs]
    for gate in netlist.gates:
        pins = [pin.name for pin in gate.cell.inputs] + [gate.cell.output]
        wiring = ", ".join(f".{p}(n{net})" for p, net in zip(pins, (*gate.inputs, gate.output)))
        lines.append(f"{gate.cell.name} g{gate.output} ({wiring});")
    return "\n".join([*lines, "endmodule\n"])


def opensta(netlist, activity, folder):
    (folder / "top.v").write_text(structural_verilog(netlist))
    slew, clock = netlist.library.input_slew, f"n{netlist.ports['clk'][0]}"
    (folder / "run.tcl").write_text(f"""
        read_liberty {{{OSU018}}}; read_verilog top.v; link_design top
        create_clock -name clk -period {PERIOD_NS} {clock}
        set_clock_transition {slew} clk; set_input_transition {slew} [all_inputs]
        set_input_delay 0 -clock clk [delete_from_list [all_inputs] [get_ports {clock}]]
        set_output_delay 0 -clock clk [all_outputs]
        set_power_activity -global -activity {activity} -duty 0.5
        sta::set_debug power 2; report_power -digits 6; report_worst_slack -digits 4
    """)
    done = subprocess.run(["sta", "-exit", "run.tcl"], cwd=folder, capture_output=True, text=True)
    totals = re.search(r"^Total +(\S+) +(\S+) +(\S+)", done.stdout, re.M).groups()
    figures = dict(zip(("printed", "switching", "leakage"), map(float, totals)))

    # OpenSTA 2.0 charges each toggle for a rise and for a fall, on every arc, with weights that add
    # up to more than one. Later versions average, as treesynth does. Its trace has every term.
    figures["internal"] = 0.0
    for pin in done.stderr.split("power: internal ")[1:]:
        if arcs := re.findall(r" -> .* (\S+) +\S+ +(\S+) no pg_pin", pin):
            weights, powers = np.array(arcs, dtype=float).sum(axis=0)
            figures["internal"] += powers / weights / 2
    slack = float(re.search(r"worst slack (\S+)", done.stdout)[1])
    return figures | {"path": PERIOD_NS - slack}


@pytest.mark.parametrize(
    ("load", "options", "activity"),
    [
        (load_digits, {"stages": 0}, 0.1),
        (load_digits, {}, 0.3),
        (load_breast_cancer, {"method": "logic"}, 0.2),
        (load_digits, {"method": "ssf", "max_loss": 10}, 0.2),
    ],
)
def test_power_and_delay_agree_with_opensta(load, options, activity, tmp_path):
    x, y = load(return_X_y=True)
    forest = RandomForestClassifier(9 if "method" in options else 2, max_depth=4, random_state=0)
    design = treesynth.compile(forest.fit(x, y), (x, y), **options)
    netlist = map_to_cells(design.verilog, "model", read_liberty(OSU018))
    theirs, physics = opensta(netlist, activity, tmp_path), Physics(netlist)

    toggles = defaultdict(lambda: activity, {netlist.ports["clk"][0]: 2})
    energy = physics.energy(
        {net: toggles[net] for g in netlist.gates for net in (*g.inputs, g.output)}
    )
    driven = {gate.output for gate in netlist.gates}
    from_ports = sum(  # which OpenSTA charges to whatever drives them
        toggles[net] * pin.capacitance * netlist.library.volts**2 / 2
        for gate in netlist.gates
        for net, pin in zip(gate.inputs, gate.cell.inputs)
        if net not in driven
    )
    leakage = sum(gate.cell.leakage for gate in netlist.gates) * 1e-9
    ours = (sum(energy.values()) - from_ports) * 1e-3 / PERIOD_NS + leakage
    rest = theirs["switching"] + theirs["leakage"]
    print(
        f"\n{load.__name__} {options}, activity {activity}: {len(netlist.gates)} cells, power "
        f"{ours / (theirs['internal'] + rest):.3f} of OpenSTA's averaged terms and "
        f"{ours / (theirs['printed'] + rest):.3f} of its printed total, "
        f"path {physics.critical_path() / theirs['path']:.3f}"
    )
    assert ours == pytest.approx(theirs["internal"] + rest, rel=0.15)
    assert leakage == pytest.approx(theirs["leakage"], rel=0.01)
    assert physics.critical_path() == pytest.approx(theirs["path"], rel=0.15)
