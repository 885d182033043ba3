import re
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from support import assert_circuit_matches, make_data

import treesynth
from treesynth.flow.cells import measure_cells
from treesynth.flow.cells.library import built_in
from treesynth.flow.tools import ToolTimeout
from treesynth.importers import import_model
from treesynth.ir.ensemble import Ensemble, Feature, Test
from treesynth.ir.interpret import Interpreter
from treesynth.options import ENCODINGS, PARTITIONS
from treesynth.reduce.logic.codes import Code
from treesynth.reduce.logic.depths import forests_for
from treesynth.reduce.logic.espresso import evaluate, minimise
from treesynth.reduce.logic.groups import Group
from treesynth.reduce.logic.pool import Pool
from treesynth.reduce.logic.votes import Votes, collect_votes
from treesynth.reduce.search import split_rows
from treesynth.reduce.task import Task
from treesynth.rows.matching import Sample


def trained(classes, trees=12, depth=4, rows=600):
    x, y = make_data(("integers", "tenths", "integers"), classes, rows)
    return RandomForestClassifier(trees, max_depth=depth, random_state=0).fit(x, y), (x, y)


def pool_of(votes, labels):
    return Pool(Votes([], votes.astype(np.int16), labels.astype(int), votes, int(labels.max()) + 1))


@settings(max_examples=15)
@given(st.integers(1, 7), st.integers(1, 3), st.integers(0, 999))
def test_a_cover_agrees_with_its_table(inputs, outputs, seed):
    bits = (np.arange(1 << inputs)[:, None] >> np.arange(inputs) & 1).astype(bool)
    marks = np.random.default_rng(seed).choice(list("01-"), (len(bits), outputs))
    table = [("".join("01"[int(b)] for b in row), "".join(out)) for row, out in zip(bits, marks)]
    cover = minimise(table)
    assert (evaluate(cover, bits, outputs) == (marks == "1"))[marks != "-"].all()
    assert len(cover) <= (marks == "1").any(axis=1).sum()


def test_espresso_cannot_kill_or_hang_the_caller():
    with pytest.raises(treesynth.CheckFailed, match="Espresso failed"):
        minimise([("1-", "1"), ("11", "0")])
    rows = np.random.default_rng(0).choice(list("01"), (3000, 121))
    with pytest.raises(ToolTimeout):
        minimise([("".join(row[1:]), row[0]) for row in rows], time_limit=0.5)


def test_without_pyeda_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyeda", None)
    with pytest.raises(treesynth.UserError, match="pip install pyeda"):
        treesynth.compile(*trained(2), method="logic")


def test_minimising_finds_the_trees_that_matter_and_their_function():
    random = np.random.default_rng(0)
    votes = random.random((3000, 20)) < 0.5
    labels = (votes[:, 3] & votes[:, 7] | ~votes[:, 11] & votes[:, 3]) ^ (random.random(3000) < 0.1)
    votes[:, 11] ^= True  # so that it speaks for the label, as a tree does
    pool = pool_of(votes, labels)
    group = Group.reduce(pool, pool.ranked(np.arange(20), 6), Code.of("binary", 2))
    assert group.trees == [3, 7, 11]
    (line,) = group.equations("class")
    products = {frozenset(p.split(" & ")) for p in line.removeprefix("class = ").split(" | ")}
    assert products == {frozenset({"t3", "t7"}), frozenset({"t3", "t11"})}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("classes", [2, 3, 5, 8])
def test_every_code_word_has_a_class_and_the_decoder_gives_it(encoding, classes):
    code = Code.of(encoding, classes)
    words = (np.arange(1 << code.width)[:, None] >> np.arange(code.width) & 1).astype(bool)
    assert (code.decode(code.words) == np.arange(classes)).all()
    if encoding == "gray":
        assert ((code.words[1:] != code.words[:-1]).sum(axis=1) == 1).all()
    decoder = Ensemble(
        features=tuple(Feature(f"b{bit}") for bit in range(code.width)),
        signals=tuple(Test(bit, (0.5,), below=False) for bit in range(code.width)),
        trees=(code.decoder(range(code.width), np.arange(classes)[:, None]),),
        bias=(0.0,),
        classes=None,
    )
    assert (Interpreter(decoder).predict(words * 1.0) == code.decode(words)).all()


def test_partitions_cover_the_pool_and_keep_their_promises():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=4000)
    wrong = random.random((4000, 4)) < (0.1, 0.2, 0.3, 0.4)
    pool = pool_of(np.repeat(labels[:, None] ^ wrong, 3, axis=1), labels)  # four sets of triplets
    for strategy in PARTITIONS:
        groups = pool.partition(3, strategy, seed=1)
        assert sorted(np.concatenate(groups)) == list(range(12))
        even = all((group // 3).tolist() == [0, 1, 2, 3] for group in groups)
        assert even == (strategy != "random")


def test_deep_trees_are_judged_as_on_rows_that_they_never_saw():
    x, y = make_data(rows=4000)
    imported = import_model(RandomForestClassifier(30, random_state=0).fit(x[:2000], y[:2000]))
    task = Task(imported.ensemble, Sample(x[:2000], y[:2000]), bags=imported.bags(x[:2000]))
    votes = collect_votes(task, split_rows(task))
    fresh = Interpreter(task.forest).leaves(x[2000:]).T
    real = np.mean([c[leaves] == y[2000:] for c, leaves in zip(votes.node_classes, fresh)])
    assert (votes.fitting == votes.labels[:, None]).mean() == pytest.approx(real, abs=0.02)


def test_a_tree_cut_short_is_the_tree_grown_short():
    x, y = make_data(classes=3, rows=500)
    deep, short = (
        import_model(DecisionTreeClassifier(max_depth=depth, random_state=0).fit(x, y)).ensemble
        for depth in (None, 1)
    )
    (cut,) = forests_for(1, deep, x)
    np.testing.assert_allclose(
        Interpreter(cut).outputs(x), Interpreter(short).outputs(x), atol=1e-5
    )


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_printed_function_of_the_library_s_trees_is_the_design(classes, encoding):
    forest, (x, y) = trained(classes)
    design = treesynth.compile(forest, (x, y), method="logic", groups=1, encoding=encoding)
    code, results = Code.of(encoding, classes), design.manifest["results"]
    bits = {
        f"t{i}": code.words[t.predict(x).astype(int)].T for i, t in enumerate(forest.estimators_)
    }
    names = {name: rows[0] if code.width == 1 else rows for name, rows in bits.items()}
    word = [
        np.broadcast_to(eval(line.split(" = ")[1], names), len(x)) for line in results["function"]
    ]
    np.testing.assert_array_equal(code.decode(np.array(word, dtype=bool).T), design.predict(x))
    assert len(set(re.findall(r"t\d+", str(results["function"])))) == results["trees"]["kept"] < 12
    assert_circuit_matches(design, x)


@pytest.mark.parametrize("partition", PARTITIONS)
def test_groups_vote_and_report_their_true_accuracy(partition):
    forest, rows = trained(3)
    fresh = make_data(("integers", "tenths", "integers"), 3, 500, seed=1)
    design = treesynth.compile(
        forest, rows, validation=fresh, method="logic", groups=4, partition=partition
    )
    results = design.manifest["results"]
    assert (results["groups"], results["partition"]) == (4, partition)
    assert results["held_out"]["accuracy"] == design.score(fresh) > forest.score(*fresh) - 0.04
    assert_circuit_matches(design, rows[0])


def test_a_smaller_budget_keeps_fewer_groups():
    design = treesynth.compile(*trained(3), method="logic", groups=6, max_luts=20, family="ice40")
    assert design.manifest["results"]["groups"] < 6


@pytest.mark.parametrize(("classes", "share"), [(2, 0.97), (3, 0.85)])
def test_switching_groups_off_saves_energy(classes, share):
    forest, rows = trained(classes)
    fresh = make_data(("integers", "tenths", "integers"), classes, 300, seed=1)
    options = {"method": "logic", "groups": 4, "switchable": True, "stages": 1}
    design = treesynth.compile(forest, rows, validation=fresh, **options)
    promised, energies = design.manifest["results"]["groups_off_accuracy"], []
    assert design.score(fresh) == promised["0"]
    for off in (0, 3):
        table = pd.DataFrame(fresh[0], columns=["x0", "x1", "x2"]).assign(groups_off=off)
        assert design.score(table, fresh[1]) == promised[str(off)]
        energies.append(measure_cells(design, built_in(), table.to_numpy(float))["energy_pj"])
    assert energies[1] < share * energies[0]


def test_trees_that_know_the_rows_by_heart_are_refused():
    x, y = make_data()
    with pytest.raises(treesynth.UserError, match="cannot tell the trees apart"):
        treesynth.compile(ExtraTreesClassifier(5, random_state=0).fit(x, y), (x, y), method="logic")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": 13}, "more than the forest's 12 trees"),
        ({"groups": 1, "switchable": True}, "at least two groups"),
        ({"threshold": 0.3}, "needs a probability"),
    ],
)
def test_impossible_options_are_named(options, message):
    with pytest.raises(treesynth.UserError, match=message):
        treesynth.compile(*trained(2), method="logic", **options)
