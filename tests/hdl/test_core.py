import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from amaranth.hdl import Module
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from support import design_of, ensembles, make_data

import treesynth
from treesynth import UserError
from treesynth.flow.simulators import find_simulator

X, Y = make_data(classes=3, missing=0.05)
FOREST = RandomForestClassifier(5, max_depth=4, random_state=0).fit(X, Y)


def lint(design, folder):
    (path := folder / design.manifest["verilog"]).write_text(design.verilog)
    command = [find_simulator("verilator"), "--lint-only", "-Wall", "--language", "1364-2005", path]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@settings(max_examples=14)
@given(
    ensembles(),
    st.sampled_from([None, 0, 1, 2, 9]),
    st.booleans(),
    st.sampled_from(["xilinx", "ice40"]),
)
def test_verilog_simulates_and_lints(tmp_path_factory, ensemble, stages, scores, family):
    design = design_of(ensemble, stages=stages, scores=scores, family=family)
    assert stages in (None, design.manifest["latency"])
    assert treesynth.simulate(design)["passed"]
    lint(design, tmp_path_factory.mktemp("lint"))


@pytest.mark.parametrize(
    ("trees", "classes", "features"), [(1, 2, 1), (2, 3, 2), (3, 4, 3), (5, 5, 4), (7, 9, 5)]
)
def test_operand_counts_leave_no_x_from_an_all_zero_first_row(trees, classes, features, tmp_path):
    x, y = make_data(["integers"] * features, classes)
    model = GradientBoostingClassifier(n_estimators=trees, max_depth=2, random_state=0).fit(x, y)
    design = treesynth.compile(model, x)
    assert treesynth.simulate(design, np.vstack([x[:1] * 0, x]))["passed"]
    lint(design, tmp_path)


@pytest.mark.parametrize("labels", [[7, 7, 7], [0, 1, 1]])
def test_a_constant_model(labels, tmp_path):
    design = treesynth.compile(RandomForestClassifier(2, bootstrap=False).fit([[0]] * 3, labels))
    assert (design.manifest["inputs"], design.predict([[5]]).tolist()) == ([], labels[-1:])
    assert treesynth.simulate(design)["passed"]
    lint(design, tmp_path)


def test_names_stay_text_and_two_cores_share_a_design(tmp_path):
    names = [
        "reg",
        "clk",
        "1x",
        "a b",
        "a_b",
        "*/",
        "x\nendmodule",
        "größe",
        "synthesis translate_off",
        "`define",
        "\\",
    ]
    x, y = make_data(["integers"] * len(names))
    frame = pd.DataFrame(x, columns=names)
    model = RandomForestClassifier(6, max_depth=4, random_state=0).fit(
        frame, np.array(["\n*/", "é"])[y]
    )
    for top in ("first", "second"):
        design = treesynth.compile(model, frame, tmp_path / top, name=top)
    assert [entry["name"] for entry in design.manifest["inputs"]] == names
    assert design.verilog.isascii()
    assert treesynth.simulate(design, frame)["agreement"] == 1
    lint(design, tmp_path)
    sources = [tmp_path / top / f"{top}.v" for top in ("first", "second")]
    subprocess.run(
        [find_simulator("icarus"), "-g2005", "-o", tmp_path / "both", *sources], check=True
    )


@pytest.mark.parametrize("name", ["module", "logic", "clk", "1x", "a b", "../x", ""])
def test_bad_module_names(name):
    with pytest.raises(UserError, match="--name"):
        treesynth.compile(FOREST, name=name)


def test_verilog_is_reproducible_and_readable():
    verilog = treesynth.compile(FOREST, X, stages=2).verilog
    assert verilog == treesynth.compile(FOREST, X, stages=2).verilog
    assert "answered 2 clocks later" in verilog
    assert re.search(r'// in_data\[0 \+: \d+\] +"x0": signed', verilog)
    assert re.search(r"wire .*tree4", verilog)
    assert not re.search(r"\.py|/home|/tmp", verilog)


def test_a_faster_clock_takes_more_stages():
    slow, fast = (treesynth.compile(FOREST, X, clock=clock).manifest for clock in (20, 200))
    assert slow["latency"] == 1 < fast["latency"]
    assert fast["estimate"]["megahertz"] >= 200
    with pytest.raises(UserError, match="out of reach"):
        treesynth.compile(FOREST, X, clock=5000)


def test_the_core_works_inside_an_amaranth_design():
    design = treesynth.compile(FOREST, X, stages=2)
    top, seen = Module(), []
    top.submodules.core = core = design.core()

    async def bench(context):
        for word in design.pack(X[:22]):
            context.set(core.in_valid, 1)
            context.set(core.in_data, word)
            _, _, valid, answer = await context.tick().sample(core.out_valid, core.out_class)
            seen.extend([answer] * valid)

    simulator = Simulator(top)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert seen == FOREST.predict(X[:20]).tolist()
