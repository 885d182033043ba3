import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from support import design_of, ensembles, make_data

import treesynth
from treesynth import CheckFailed
from treesynth.flow.simulators import find_simulator
from treesynth.ir.ensemble import Test
from treesynth.manifest import engine_capacity

X, Y = make_data(classes=3, missing=0.05)
FOREST = RandomForestClassifier(5, max_depth=4, random_state=0).fit(X, Y)
PLAIN = ensembles().filter(lambda model: all(isinstance(s, Test) for s in model.signals))


@settings(max_examples=8)
@given(PLAIN, st.sampled_from([1, 2, 3, 5]), st.booleans(), st.booleans())
def test_any_model_simulates_and_lints(tmp_path_factory, ensemble, lanes, scores, roomy):
    spare = {"features": 5, "bits": 64, "classes": 11 if ensemble.classes else 0} if roomy else {}
    design = design_of(ensemble, engine="memory", lanes=lanes, scores=scores, capacity=spare)
    assert treesynth.simulate(design)["passed"]
    (path := tmp_path_factory.mktemp("lint") / "model.v").write_text(design.verilog)
    command = [find_simulator("verilator"), "--lint-only", "-Wall", "--language", "1364-2005", path]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_the_engine_gives_the_library_s_answers(tmp_path):
    treesynth.compile(FOREST, X, tmp_path, engine="memory")
    design = treesynth.load(tmp_path)
    assert treesynth.simulate(design, X)["passed"]
    np.testing.assert_array_equal(design.predict(X), FOREST.predict(X))
    ports = re.search(r"module model\((.*?)\)", design.verilog)[1].split(", ")
    assert set(ports) == {"clk", "rst", "in_valid", "in_ready", "in_data", "out_valid", "out_class"}


def test_each_lane_visits_a_node_per_clock():
    x, y = make_data(rows=2000)
    model = GradientBoostingClassifier(n_estimators=24, max_depth=3, random_state=0).fit(x, y)
    for lanes in (1, 4):
        interval = treesynth.compile(model, x, engine="memory", lanes=lanes).manifest["interval"]
        assert interval <= (24 * (3 + 1)) // lanes + 8  # three tests and a leaf in each tree


@pytest.mark.parametrize(
    ("pattern", "fault"),
    [
        (r"nodes\[0\] = .*", "nodes[0] = 1;"),
        (r"assign in_ready = .*", "assign in_ready = 1;"),
        (r"\.rst\(rst\)", ".rst(1'b0)"),
    ],
)
def test_an_injected_fault_fails(pattern, fault):
    design = treesynth.compile(FOREST, X, engine="memory")
    verilog, count = re.subn(pattern, fault, design.verilog)
    assert count
    with pytest.raises(CheckFailed, match="differs from its model"):
        treesynth.simulate(replace(design, verilog=verilog))


def test_a_load_drops_the_sample_under_way_whenever_it_starts():
    design = treesynth.compile(FOREST, X, engine="memory", lanes=3)
    engine, (row,) = design.core(), design.pack(X[:1])
    words = design.image(engine_capacity(design.manifest)).words()

    async def bench(context):
        for delay in (0, 1, *range(engine.latency - 5, engine.latency)):
            assert context.get(engine.in_ready)
            context.set(engine.in_data, row)
            context.set(engine.in_valid, 1)
            if delay:
                await context.tick().repeat(delay)
            context.set(engine.load_start, 1)
            await context.tick()
            context.set(engine.load_start, 0)
            context.set(engine.load_valid, 1)
            for word in words:
                assert not context.get(engine.out_valid | engine.in_ready)
                context.set(engine.load_data, word)
                await context.tick()
            context.set(engine.load_valid, 0)
            await context.tick()
            await context.tick().repeat(engine.latency)
            assert context.get(engine.out_valid)
            assert context.get(engine.out_class) == FOREST.predict(X[:1])[0]

    simulator = Simulator(engine)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
