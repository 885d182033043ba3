import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from support import assert_circuit_matches, make_data
from xgboost import XGBClassifier

import treesynth
from treesynth import UserError
from treesynth.reduce import narrow
from treesynth.reduce.narrow.grids import Grid

KINDS = ("integers", "tenths", "reals", "flags")


@pytest.fixture(autouse=True)
def fewer_rows(monkeypatch):
    monkeypatch.setattr(narrow, "_ROWS", 6000)


def table(classes, rows, seed):
    x, y = make_data(KINDS, classes, rows, missing=0.02, seed=seed)
    frame = pd.DataFrame(x, columns=KINDS)
    return frame.assign(kind=pd.Categorical((y + np.arange(rows) % 5) % 7)), y


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (XGBClassifier(n_estimators=12, max_depth=3, enable_categorical=True), 2),
        (LGBMClassifier(n_estimators=5, num_leaves=8, n_jobs=1, verbose=-1), 3),
        (RandomForestClassifier(6, max_depth=4, random_state=0), 3),
        (RandomForestClassifier(4, random_state=0), 2),  # whole votes, so many ties
    ],
)
def test_the_share_holds_on_new_rows_and_the_circuit_shrinks(model, classes):
    (x, y), (unseen, _) = table(classes, 1500, seed=0), table(classes, 8000, seed=1)
    exact = treesynth.compile(model.fit(x, y), x)
    design = treesynth.compile(model, x, agreement=0.98)
    assert 0.98 <= np.mean(design.predict(unseen) == model.predict(unseen)) < 1
    assert design.manifest["estimate"]["luts"] < exact.manifest["estimate"]["luts"]
    assert_circuit_matches(design, design.sample(unseen).x)


def test_declared_ports_threshold_validation_and_seed():
    (x, y), (other, truth) = make_data(rows=1000), make_data(rows=1000, seed=1)
    model = XGBClassifier(n_estimators=8, max_depth=3).fit(x, y)
    options = {
        "agreement": 0.99,
        "threshold": 0.7,
        "input": {"x0": "s12"},
        "validation": (other, truth),
    }
    design = treesynth.compile(model, x, **options)
    agreement = np.mean(design.predict(other) == (model.predict_proba(other)[:, 1] > 0.7))
    assert design.manifest["results"]["validation"]["agreement"] == agreement >= 0.99
    assert str(design.model.ports[0]) == "s12"
    assert design.verilog == treesynth.compile(model, x, **options).verilog
    assert treesynth.simulate(design, other)["passed"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_grids_port_has_an_edge_at_each_threshold(kind):
    values = make_data([kind], missing=0.1)[0][:, 0]
    grid = Grid.of(values, np.nanquantile(values, [0.1, 0.9]), None)
    top = 1 << grid.bits
    thresholds = {top // 2, max(1, top // 4 * 3)}
    for threshold in thresholds:
        passing = grid.port(thresholds).carry(values) <= grid.cut(threshold)
        np.testing.assert_array_equal(passing, (grid.codes(values) < threshold) & ~np.isnan(values))


def test_it_needs_a_classifier_and_rows():
    x, y = make_data()
    with pytest.raises(UserError, match="needs a classifier"):
        treesynth.compile(GradientBoostingRegressor(n_estimators=2).fit(x, y), x, agreement=0.99)
    with pytest.raises(UserError, match="pass --data"):
        treesynth.compile(RandomForestClassifier(2).fit(x, y), agreement=0.99)
