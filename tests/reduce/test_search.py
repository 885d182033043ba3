"""What holds for both logic minimisation and stumps."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.utils.estimator_checks import check_estimator
from support import assert_circuit_matches, make_data

import treesynth
from treesynth.flow.fpga import measure
from treesynth.options import Options
from treesynth.reduce.search import Candidate, Search, Split
from treesynth.reduce.task import Task
from treesynth.rows.matching import Sample

both = pytest.mark.parametrize("method", ["logic", "ssf"])
SMALL = {"trees": 12, "depth": 4}


def messy(rows, seed):
    x, y = make_data(("integers", "reals", "flags"), classes=3, rows=rows, missing=0.05, seed=seed)
    colours = np.where(np.isnan(x[:, 2]), None, np.where(x[:, 2] > 0, "red", "blue"))
    columns = {"count": x[:, 0], "level": x[:, 1], "colour": colours}
    return pd.DataFrame(columns | {"kind": np.array(["low", "mid", "top"])[y]})


@both
def test_fit_takes_categories_missing_values_and_declared_ports(method):
    test = messy(1000, seed=1)
    design = treesynth.fit(messy(1500, 0), method=method, input={"count": "s7,missing"}, **SMALL)
    ports = {entry["name"]: entry for entry in design.manifest["inputs"]}
    assert (ports["count"]["bits"], ports["count"]["signed"]) == (7, True)
    assert ports["colour"]["kind"] == "category"
    simulated = treesynth.simulate(design, test)
    assert simulated["accuracy"] > simulated["source_accuracy"] - 0.04
    assert "out-of-bag" in design.manifest["results"]["chosen_on"]


@both
def test_a_boosted_model_is_reduced_with_its_loss_marked_unmeasured(method):
    x, y = make_data(classes=3, rows=600)
    model = GradientBoostingClassifier(n_estimators=4, random_state=0).fit(x, y)
    design = treesynth.compile(model, (x, y), method=method, input={"x2": "s6,scale=0.125"})
    assert design.manifest["results"]["loss"].startswith("unmeasured")
    assert design.score(x, y) > model.score(x, y) - 0.05
    assert_circuit_matches(design, x)


@both
def test_a_budget_of_luts_is_kept(method):
    rows = make_data(("integers",) * 4, rows=1000)
    design = treesynth.fit(rows, method=method, max_luts=60, family="ice40", trees=12)
    luts = measure(design.verilog, "model", ("ice40",))["ice40"].luts
    assert 15 < luts == design.manifest["results"]["measured_luts"] <= 60


@both
def test_one_missing_value_gets_a_code_whichever_row_it_is_in(method):
    x, y = make_data(("integers",), rows=80)
    for row in range(6):
        holed = np.where(np.arange(80)[:, None] == row, np.nan, x)
        design = treesynth.fit((holed, y), method=method, trees=3, depth=2)
        assert "missing" in design.manifest["inputs"][0]


@both
def test_the_same_seed_gives_the_same_bytes(method):
    first, second = (treesynth.fit(make_data(), method=method, **SMALL) for _ in range(2))
    assert (first.verilog, first.manifest) == (second.verilog, second.manifest)


@both
def test_what_cannot_be_reduced_is_refused(method):
    x, y = make_data(missing=0.1)
    forest = RandomForestClassifier(3, random_state=0).fit(x, y)
    with pytest.raises(treesynth.UserError, match="is for classifiers"):
        treesynth.fit(make_data(classes=0), method=method, **SMALL)
    with pytest.raises(treesynth.UserError, match="needs rows with labels"):
        treesynth.compile(forest, x, method=method)
    with pytest.raises(treesynth.UserError, match="declare it as s8,missing"):
        treesynth.compile(forest, (x, y), method=method, input={"x0": "s8"})


@both
def test_features_that_say_nothing_give_a_constant(method):
    design = treesynth.fit((np.ones((60, 2)), np.arange(60) % 4 > 0), method=method, **SMALL)
    assert design.predict(np.ones((3, 2))).all()


class Sized(Task):
    """A task whose "ensembles" are their own size, which Yosys finds half as large again."""

    def estimate(self, ensemble):
        return ensemble

    def measure(self, ensemble):
        return ensemble * 3 // 2


def choose(**options):
    y = np.arange(10_000) % 2
    split = Split(y, None, Sample(y[:, None], y), y, "validation")
    search = Search(Sized(None, None, options=Options(**options)), split, points=1)
    mistakes = {10: 3000, 20: 300, 40: 99, 80: 50, 160: 70}
    search.follow(
        Candidate(size, y ^ (np.arange(len(y)) < n), size, {}) for size, n in mistakes.items()
    )
    return search.result().ensemble


def test_the_choice_follows_the_budget():
    assert choose() == 80  # 40 is within a point, but not by a standard error
    assert choose(max_loss=5) == 20
    assert choose(max_loss=0) == 80
    assert [choose(max_luts=luts) for luts in (15, 59, 60, 1000)] == [10, 20, 40, 80]
    with pytest.raises(treesynth.UserError, match="takes 15 LUTs"):
        choose(max_luts=14)


@pytest.mark.parametrize("name", ["LogicForestClassifier", "StumpForestClassifier", "StumpEncoder"])
def test_estimators_pass_scikit_learn_s_checks(name):
    forest = RandomForestClassifier(3, max_depth=3)
    check_estimator(getattr(treesynth, name)(forest, random_state=0), on_skip=None)


@pytest.mark.parametrize("name", ["LogicForestClassifier", "StumpForestClassifier"])
def test_a_fitted_estimator_compiles_to_its_own_answers(name):
    x, y = make_data(classes=3)
    table, labels = pd.DataFrame(x, columns=list("abc")), np.array(list("xyz"))[y]
    model = getattr(treesynth, name)(RandomForestClassifier(9, max_depth=3), random_state=0)
    design = treesynth.compile(model.fit(table, labels), table)
    np.testing.assert_array_equal(design.predict(table), model.predict(table))
