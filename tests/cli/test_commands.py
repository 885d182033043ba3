import json
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner
from support import make_data
from xgboost import XGBClassifier

from treesynth.cli import commands


def run(line):
    return CliRunner().invoke(commands, line.split(), catch_exceptions=False)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = make_data(["integers", "tenths"])
    rows = pd.DataFrame(x, columns=["a=b", "[bold]c"])
    rows.assign(label=y).to_csv("rows.csv", index=False)
    model = XGBClassifier(n_estimators=3, max_depth=2).fit(x, y)
    model.save_model("model.json")
    return model.predict(x).tolist()


def test_compile_predict_simulate_report(model):
    summary = run(
        "compile model.json --data rows.csv -o out --stages 2 --input a=b=s9,missing --input s8,scale=0.1"
    )
    assert "[bold]c" in summary.stdout
    assert "signed -256 to 254, missing 255" in summary.stdout
    assert "2 clocks" in summary.stdout
    assert run("predict out rows.csv").stdout.split() == [str(label) for label in model]
    assert json.loads(run("predict out rows.csv --json").stdout) == {"predictions": model}
    assert json.loads(run("simulate out --data rows.csv --json").stdout)["agreement"] == 1
    assert json.loads(run("report out --family ice40 --json").stdout)["fpga"]["ice40"]["luts"] > 0


def test_fit_prints_one_json_object_and_progress_apart(model):
    result = run("fit rows.csv -o out --method exact --trees 2 --json")
    assert json.loads(result.stdout)["classes"] == [0, 1]
    assert "Training a forest" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compile absent.json -o out", "absent.json: No such file"),
        ("compile rows.csv -o out", "not a model file"),
        ("compile model.json -o rows.csv", "is a file"),
        ("compile model.json", "Missing option"),
        ("compile model.json --data rows.csv --label lable -o out", "did you mean 'label'"),
        ("predict . rows.csv", "not a build folder"),
    ],
)
def test_a_mistake_gives_status_2(model, line, message):
    plain, as_json = run(line), run(line + " --json")
    assert (plain.exit_code, as_json.exit_code, plain.stdout) == (2, 2, "")
    assert message in plain.stderr
    assert message in json.loads(as_json.stdout)["error"]


def test_a_failed_check_gives_status_1(model, tmp_path):
    run("compile model.json -o out --stages 2")
    verilog = tmp_path / "out" / "model.v"
    verilog.write_text(verilog.read_text().replace("out_valid = valid[1]", "out_valid = 0"))
    result = run("simulate out --json")
    assert (result.exit_code, json.loads(result.stdout)["passed"]) == (1, False)


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "treesynth", "compile", "--help"]
    trace = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in trace.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "pandas", "amaranth", "sklearn", "numba", "rich"}
