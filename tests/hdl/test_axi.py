import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from cocotb_tools.runner import get_results, get_runner
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from support import make_data

import treesynth
from treesynth.flow.simulators import find_simulator
from treesynth.manifest import engine_capacity, identity_of, row_bits

X, Y = make_data(classes=3, rows=80)
FOREST = RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, Y)
BOTH = ("axi-stream", "axi-lite")
ENGINE = {"engine": "memory", "lanes": 2, "capacity": {"classes": 4}}


def vectors(design, x):
    lines = design.vectors(x).splitlines()[1:]
    return [[int(word, 16) for word in line.split()] for line in lines]


@pytest.fixture
def failures(tmp_path, monkeypatch):
    """Runs the bench's tests whose names match, on one of a design's wrappers."""
    monkeypatch.setenv(
        "PATH", os.pathsep.join([os.environ["PATH"], str(find_simulator("icarus").parent)])
    )
    monkeypatch.syspath_prepend(Path(__file__).parent)

    def run(design, wrapper, tests, **extra):
        manifest, ports = (
            design.manifest,
            re.findall(r"output (?:\[(\d+):0\] )?(out_\w+);", design.verilog),
        )
        capacity = engine_capacity(manifest)
        widths = {name: int(top or 0) + 1 for top, name in ports}
        job = {
            "vectors": vectors(design, X),
            "row_bits": row_bits(manifest),
            "answer_bits": widths.get("out_class") or widths["out_value"],
            "score_bits": widths.get("out_scores"),
            "latency": manifest["latency"],
            "interval": manifest.get("interval", 1),
            "identity": identity_of(manifest),
            "capacity": capacity.descriptor if capacity else 0,
        }
        (tmp_path / "job.json").write_text(json.dumps(job | extra))
        runner, top = get_runner("icarus"), f"model_axi_{wrapper}"
        runner.build(
            sources=[design.folder / "model.v", design.folder / f"{top}.v"],
            hdl_toplevel=top,
            build_dir=tmp_path / top,
            timescale=("1ns", "1ps"),
            always=True,
        )
        env = {"AXI_JOB": str(tmp_path / "job.json")}
        monkeypatch.delenv("PYTEST_CURRENT_TEST", raising=False)  # or the runner exits at a failure
        count, failed = get_results(runner.test("axi_bench", top, test_filter=tests, extra_env=env))
        assert count
        return failed

    return run


@pytest.mark.parametrize(
    "options",
    [{"stages": 0}, {"stages": 5, "scores": True}, {"beat_bits": 16}, ENGINE | {"scores": True}],
    ids=["combinational", "scores", "narrow", "engine"],
)
def test_both_wrappers_answer_under_stalls_and_lint(options, failures, tmp_path):
    design = treesynth.compile(FOREST, X, tmp_path / "build", interface=BOTH, **options)
    assert not failures(design, "stream", "stream_")
    assert not failures(design, "lite", "lite_answers")
    for top in ("model_axi_stream", "model_axi_lite"):
        command = [find_simulator("verilator"), "--lint-only", "-Wall", "--language", "1364-2005"]
        command += ["--top-module", top, "model.v", f"{top}.v"]
        run = subprocess.run(command, cwd=design.folder, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr


def test_a_regression_on_the_bus(failures, tmp_path):
    model = GradientBoostingRegressor(n_estimators=4, max_depth=2, random_state=0).fit(X, Y)
    design = treesynth.compile(model, X, tmp_path / "build", interface=BOTH, beat_bits=8)
    assert not failures(design, "stream", "stream_keeps")
    assert not failures(design, "lite", "lite_answers")


def test_an_engine_loads_only_a_whole_model(failures, tmp_path):
    design = treesynth.compile(FOREST, X, tmp_path / "build", interface="axi-lite", **ENGINE)
    sizes = dict(design.manifest["engine"])
    other = RandomForestClassifier(2, max_depth=2, random_state=1).fit(X, Y == 1)
    new = treesynth.compile(
        other, X, tmp_path / "new", engine="memory", lanes=sizes.pop("lanes"), capacity=sizes
    )
    larger = replace(engine_capacity(new.manifest), score_bits=31)
    job = {
        "words": [int(word, 16) for word in (new.folder / "image.hex").read_text().split()],
        "words_for_another_engine": new.image(larger).words(),
        "identity": identity_of(new.manifest),
        "vectors": vectors(new, X),
    }
    assert not failures(design, "lite", "lite_loads", new=job)


@pytest.mark.parametrize(
    ("wrapper", "pattern", "fault"),
    [
        ("stream", r"assign s_axis_tready = .*", "assign s_axis_tready = 1;"),
        ("lite", r"s_axi_wstrb\[1\]", "1'b1"),
    ],
)
def test_the_bench_finds_an_injected_fault(wrapper, pattern, fault, failures, tmp_path):
    design = treesynth.compile(FOREST, X, tmp_path / "build", interface=f"axi-{wrapper}")
    path = design.folder / f"model_axi_{wrapper}.v"
    text, count = re.subn(pattern, fault, path.read_text())
    assert count
    path.write_text(text)
    assert failures(design, wrapper, "stream_keeps" if wrapper == "stream" else "lite_answers")


def test_fusesoc_finds_the_core_and_its_wrappers(tmp_path):
    treesynth.compile(FOREST, X, tmp_path / "build", interface=BOTH, name="on")
    command = [sys.executable, "-m", "fusesoc.main", "--cores-root", "build", "run", "--setup"]
    command += [
        "--target",
        "axi-lite",
        "--tool",
        "icarus",
        "--work-root",
        "work",
        "treesynth:models:on",
    ]
    home = {
        "HOME": str(tmp_path),
        "XDG_CONFIG_HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path),
    }
    subprocess.run(command, cwd=tmp_path, env=home, check=True)
    found = {path.name for path in (tmp_path / "work").rglob("*.v")}
    assert found == {"on.v", "on_axi_lite.v", "on_axi_stream.v"}
