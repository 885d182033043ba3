import numpy as np
import pandas as pd
import pytest
from support import assert_circuit_matches, make_data

import treesynth
from treesynth import UserError

SMALL = {"method": "exact", "trees": 5, "depth": 4}


def table(classes=2, seed=0):
    x, y = make_data(["integers", "tenths"], classes, rows=400, missing=0.02, seed=seed)
    return pd.DataFrame(x, columns=["a", "b"]).assign(y=y)


def test_fit_learns_sets_of_categories(tmp_path):
    kinds = np.resize(list("abcdef"), 120)
    rows = pd.DataFrame(
        {"answer": np.where(np.isin(kinds, list("ace")), "odd", "even"), "kind": kinds}
    )
    rows.to_csv(tmp_path / "rows.csv", index=False)
    design = treesynth.fit(tmp_path / "rows.csv", label="answer", method="exact", trees=3, depth=1)
    assert design.manifest["inputs"][0]["categories"] == list("abcdef")
    assert design.score(tmp_path / "rows.csv") == 1
    assert_circuit_matches(design)


def test_the_labels_decide_the_task():
    assert treesynth.fit(table(3), **SMALL).manifest["classes"] == [0, 1, 2]
    assert "output" in treesynth.fit(table(3), task="regression", **SMALL).manifest
    assert treesynth.fit(table(0), **SMALL).score(table(0, seed=1)) > 0.6


def test_results_come_from_rows_that_were_not_trained_on():
    noise = table().assign(y=np.random.default_rng(0).integers(2, size=400))
    results = treesynth.fit(noise, method="exact", trees=9, depth=30).manifest["results"]
    assert results["out_of_bag"]["accuracy"] < 0.6
    design = treesynth.fit(table(), validation=table(seed=1), **SMALL)
    assert design.manifest["results"]["validation"]["accuracy"] == design.score(table(seed=1))


def test_the_forest_keeps_to_declared_ports():
    design = treesynth.fit(table(), input={"*": "s3,scale=2,missing"}, **SMALL)
    assert [entry["bits"] for entry in design.manifest["inputs"]] == [3, 3]
    assert design.predict([[2.2, 0.3]]) == design.predict([[2, 0]])
    with pytest.raises(UserError, match="declare it as s3,missing"):
        treesynth.fit(table(), input={"a": "s3"}, **SMALL)


def test_the_seed_fixes_the_design():
    first, again, other = (treesynth.fit(table(), seed=seed, **SMALL).verilog for seed in (1, 1, 2))
    assert first == again != other


def test_an_id_is_not_learned_from():
    rows = table()
    rows.insert(0, "row", range(len(rows)))
    with pytest.raises(UserError, match="'row' looks like a row number"):
        treesynth.fit(rows, **SMALL)
    assert (
        treesynth.fit(rows, ignore=["row"], **SMALL).verilog
        == treesynth.fit(table(), **SMALL).verilog
    )


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("y", ["yes", "no", ""], "row 3, column 'y': the label is missing"),
        ("y", ["yes", "no", "No."], "has both 'No.' and 'no'"),
        ("y", ["yes"], "has 1 different values"),
        ("a", ["1", "2", "3", "four"], "'four' is not a number"),
        ("a", [f"name{i}" for i in range(400)], "looks like a name or a time"),
    ],
)
def test_columns_that_cannot_be_learned_from(column, cells, message):
    with pytest.raises(UserError, match=message):
        treesynth.fit(table().assign(**{column: np.resize(cells, 400)}), **SMALL)
