import gzip
import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from support import design_of, ensembles, make_data

import treesynth
from treesynth.cli import commands
from treesynth.flow.cells import measure_cells
from treesynth.flow.cells.liberty import read_liberty
from treesynth.flow.cells.library import built_in, truth_table
from treesynth.ir.ensemble import Ensemble, Feature, Test, Tree
from treesynth.ir.ports import Fixed

# In ps, fF, fJ and pW, with the axes in both orders, so that every unit must be converted.
TINY = r"""
/* A library "for tests" */
library (tiny) {
  time_unit : "1ps"; capacitive_load_unit (1, ff); leakage_power_unit : "1pW"; nom_voltage : 2
  lu_table_template (t) { variable_1 : total_output_net_capacitance; index_1 ("0, 100");
                          variable_2 : input_net_transition; index_2 ("0, 1000"); }
  cell (inv) { area : 1; cell_leakage_power : 10;
    pin (a) { direction : input; capacitance : 2; }
    pin (y) { direction : output; function : "a'";
      timing () { related_pin : a;
        cell_rise (t) { values ("20, 120", \
                                "320, 420"); }
        rise_transition (t) { values ("10, 10", "510, 510"); } }
      internal_power () { rise_power (scalar) { values ("3"); } fall_power (scalar) { values ("1"); } }
  } }
  cell (cheap) { area : 0.1; dont_use : true;
    pin (a) { direction : input; } pin (y) { direction : output; function : "!a"; } }
  cell (buf) { area : 2; pin (a) { direction : input; } pin (y) { direction : output; function : a; } }
  cell ("nand; }") { area : 2; // a name is only text
    pin (a, b) { direction : input; capacitance : 2; }
    pin (y) { direction : output; function : "!(a b)"; } }
  cell (dff) { area : 7; cell_leakage_power : 30;
    ff (s, sn) { next_state : d; clocked_on : ck; clear : "!rn"; }
    pin (d, ck, rn) { direction : input; capacitance : 1; }
    pin (q) { direction : output; function : s; } }
}
"""


@pytest.fixture
def tiny(tmp_path):
    (tmp_path / "tiny.lib").write_text(TINY)
    return read_liberty(tmp_path / "tiny.lib")


@pytest.fixture(scope="module")
def rows():
    return make_data(("integers", "tenths"), classes=3)


@pytest.fixture(scope="module")
def design(rows):
    forest = RandomForestClassifier(3, max_depth=3, random_state=0).fit(*rows)
    return treesynth.compile(forest, rows)


@given(
    st.recursive(
        st.sampled_from("ab01").map(lambda name: (name, name)),
        lambda inner: (
            st.tuples(inner, st.sampled_from(["!({})", "({})'"])).map(
                lambda p: (p[1].format(p[0][0]), f"(1 - ({p[0][1]}))")
            )
            | st.tuples(inner, st.sampled_from(["&&", "*&", " &", "||", "+|"]), inner).map(
                lambda p: (p[0][0] + p[1][0] + p[2][0], p[0][1] + p[1][1] + p[2][1])
            )
            | st.tuples(inner, inner).map(lambda p: tuple(f"(({a}) ^ ({b}))" for a, b in zip(*p)))
        ),
    )
)
def test_functions_mean_what_python_says(texts):
    liberty, python = texts
    expected = sum(eval(python, {"a": i & 1, "b": i >> 1}) << i for i in range(4))
    assert truth_table(liberty, ("a", "b")) == expected


def test_units_and_tables_are_converted(tiny):
    inverter = tiny.gates[0]
    assert [gate.name for gate in tiny.gates] == ["inv", "buf", "nand; }"]
    assert tiny.input_slew == pytest.approx(0.05)  # 10 ps, and 5 ps for each of 8 fF
    assert inverter.delay.at(0.1, 0.01) == pytest.approx(0.06)
    assert inverter.energy.at(0.1, 0.01) == pytest.approx(0.002)
    assert (inverter.inputs[0].capacitance, inverter.leakage) == pytest.approx((0.002, 0.01))


def test_gzip_and_windows_text_read_alike(tiny, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(TINY.replace("\n", "\r\n").encode("utf-8-sig")))
    assert read_liberty(tmp_path / "packed") == tiny


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no library"),
        (b"a,b\n1,2\n", "line 1 is not Liberty"),
        (TINY[: TINY.index("pin (q)")].encode(), r"ends inside cell \(dff\)"),
        (gzip.compress(TINY.encode())[:-20], "ended before"),
        (TINY.replace("clocked_on : ck", 'clocked_on : "!ck"').encode(), "no rising-edge"),
        (TINY.replace('"a\'"', '"a + z"').encode(), "no inverter"),
        (TINY.replace('"!(a b)"', '"a ^ b"').encode(), "no two-input AND, OR, NAND or NOR"),
        (TINY.replace("320, 420", "320").encode(), "do not match"),
        (TINY.replace("1ps", "1 fortnight").encode(), "not a unit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_library_is_named(content, message, tmp_path):
    (tmp_path / "bad.lib").write_bytes(content)
    with pytest.raises(treesynth.UserError, match=message):
        read_liberty(tmp_path / "bad.lib")


def test_the_energy_of_one_inverter_is_as_calculated(tiny):
    model = Ensemble(
        features=(Feature("x", port=Fixed.full(1)),),
        signals=(Test(0, (0.5,)),),
        trees=(Tree.lookup([0], [0, 1]),),
        bias=(0.0,),
        classes=(0, 1),
    )
    result = measure_cells(design_of(model, stages=0), tiny, np.array([[0.0], [0], [1], [1]]))
    assert (result["counts"], result["area_um2"]) == ({"inv": 1}, 1)
    # Half a toggle per row, of 2 fF at 2 V, and of 2 fJ inside.
    expected = {"switching": 0.002, "internal": 0.001, "clock": 0}
    assert result["energy_parts_pj"] == pytest.approx(expected)
    assert result["critical_path_ns"] == pytest.approx(0.025)


def test_still_rows_cost_only_the_clock(design, rows):
    busy, still = (measure_cells(design, built_in(), x) for x in (rows[0], rows[0][[0] * 9]))
    clock = busy["energy_parts_pj"]["clock"]
    assert 0 < clock == pytest.approx(still["energy_pj"])
    assert busy["energy_pj"] > 1.2 * clock
    assert busy["flip_flops"] == busy["counts"]["dfxtp_1"] > 0


def test_three_gates_are_enough(design, tiny):
    result = measure_cells(design, tiny, None)
    assert result["mismatches"] == 0 and "energy_pj" not in result
    assert set(result["counts"]) <= {"inv", "buf", "nand; }", "dff"}


@settings(max_examples=8)
@given(ensembles(), st.sampled_from([0, 1, None]), st.booleans())
def test_the_gates_of_any_model_give_its_answers(model, stages, scores):
    design = design_of(model, stages=stages, scores=scores and model.classes is not None)
    assert measure_cells(design, built_in(), None)["mismatches"] == 0


@pytest.mark.parametrize("port", ["out_class", "out_valid"])
def test_a_fault_in_the_verilog_is_caught(design, port):
    faulty = design.verilog.replace(f"assign {port} = ", f"assign {port} = ~")
    assert faulty != design.verilog
    with pytest.raises(treesynth.CheckFailed, match="the gates differ"):
        measure_cells(replace(design, verilog=faulty), built_in(), None)


def test_a_wrong_latency_is_caught(design):
    late = replace(design, manifest=design.manifest | {"latency": design.manifest["latency"] + 1})
    with pytest.raises(treesynth.CheckFailed, match="the gates differ"):
        measure_cells(late, built_in(), None)


def test_report_compares_builds(design, rows, tmp_path):
    np.savetxt(tmp_path / "rows.csv", np.c_[rows], delimiter=",")
    small = treesynth.fit(rows, tmp_path / "small", method="exact", trees=1, depth=1)
    folders = [str(each.folder) for each in (design.save(tmp_path / "large"), small)]
    command = ["report", "--family", "ice40", "--data", str(tmp_path / "rows.csv")]

    shown = CliRunner().invoke(commands, [*command, *folders]).stdout
    assert all(words in shown for words in ("ice40 LUTs", "area", "energy", "glitches"))
    assert "dfxtp_1" in CliRunner().invoke(commands, [*command, folders[1]]).stdout
    result = json.loads(CliRunner().invoke(commands, [*command, *folders, "--json"]).stdout)
    large, small = (result["designs"][folder]["cells"] for folder in folders)
    assert all(large[key] > small[key] > 0 for key in ("area_um2", "energy_pj", "leakage_nw"))
