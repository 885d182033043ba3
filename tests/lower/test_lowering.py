import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from support import ensembles, make_data

import treesynth
from treesynth.fabrics import FABRICS
from treesynth.ir.circuit import Circuit, Input, evaluate
from treesynth.ir.ensemble import Ensemble, Feature, Test, Tree
from treesynth.ir.interpret import Interpreter
from treesynth.ir.probes import probe_rows
from treesynth.ir.verify import Malformed, verify_circuit
from treesynth.lower import lower
from treesynth.lower.builder import Builder
from treesynth.lower.sums import exceeds, make_heap, total

fabrics = st.sampled_from([FABRICS["xilinx"], FABRICS["ice40"]])


@settings(max_examples=150)
@given(ensembles(), fabrics, st.booleans())
def test_circuit_decides_as_the_ensemble_does(ensemble, fabric, scores):
    lowered, rows = lower(ensemble, fabric=fabric, scores=scores), probe_rows(ensemble)
    codes = {index: port.encode(rows[:, index]) for index, port in lowered.model.ports.items()}
    outputs = evaluate(lowered.circuit, codes, len(rows))
    got = outputs["out_class"] if ensemble.classes else outputs["out_value"] + lowered.model.bias[0]
    assert lowered.error_bound == 0
    np.testing.assert_array_equal(got.astype(float), Interpreter(ensemble).predict(rows))


@settings(max_examples=120)
@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=40),
    st.integers(0, 300),
    fabrics,
    st.floats(0, 0.999),
)
def test_sums_of_any_heap(widths, constant, fabric, share):
    builder = Builder(fabric)
    words = [builder.add("x", Input(index), width) for index, width in enumerate(widths)]
    largest = sum((1 << width) - 1 for width in widths) + constant
    heap = make_heap([*words, tuple(constant >> bit & 1 for bit in range(9))], largest)
    limit = int(share * largest)
    outputs = {"sum": total(builder, "s", heap), "over": (exceeds(builder, "e", heap, limit),)}
    random = np.random.default_rng(0)
    codes = {
        i: np.r_[0, (1 << w) - 1, random.integers(1 << w, size=60)] for i, w in enumerate(widths)
    }
    got = evaluate(builder.finish(outputs, len(words)), codes, 62)
    expected = sum(codes.values()) + constant
    assert got["sum"].tolist() == expected.tolist()
    assert got["over"].tolist() == (expected > limit).tolist()


def two_level(cuts, leaves):
    tree = Tree.of([0, 1, -1, -1, -1], [1, 3, 0, 0, 0], [2, 4, 0, 0, 0], [0, 0, *leaves])
    signals = tuple(Test(feature, (cut,)) for feature, cut in cuts)
    features = (Feature("a"), Feature("b"))
    return Ensemble(features=features, signals=signals, trees=(tree,), bias=(0.0,), classes=None)


def test_a_test_that_the_path_implies_is_dropped():
    assert lower(two_level([(0, 3.0), (0, 5.0)], [1, 2, 3])).model.nodes == 3


def test_a_feature_that_changes_nothing_gets_no_port():
    assert list(lower(two_level([(0, 3.0), (1, 5.0)], [1, 2, 2])).model.ports) == [0]


def test_the_stated_bound_holds_on_other_rows():
    x, y = make_data(classes=3)
    model = GradientBoostingClassifier(n_estimators=20, random_state=0).fit(x, y)
    design, (other, _) = treesynth.compile(model, scores=True), make_data(rows=3000, seed=1)
    number = design.manifest["scores"]
    scores = design.codes(other)["out_scores"] * number["scale"] + number["offset"]
    errors = scores - model.decision_function(other)
    assert 0 < np.ptp(errors, axis=1).max() <= design.manifest["error_bound"] <= 1e-3
    assert np.abs(errors).max() <= 1e-3


def test_a_given_row_close_to_a_tie_gets_more_bits():
    leaves = [[0.3, 0.123456], [-0.4, -0.123455]]
    close = Ensemble(
        features=(Feature("x"),),
        signals=(Test(0, (0.5,)),),
        trees=(Tree.lookup([0], leaves[0]), Tree.lookup([0], leaves[1])),
        bias=(0.0,),
        classes=(0, 1),
        link="sigmoid",
    )
    row = np.zeros((1, 1))
    assert Interpreter(lower(close).model).predict(row) == [0]
    assert Interpreter(lower(close, row).model).predict(row) == [1]


def test_votes_are_exact():
    forest = RandomForestClassifier(6, random_state=0).fit(*make_data(classes=3))
    assert treesynth.compile(forest).manifest["error_bound"] == 0


def test_circuit_verifier_finds_an_undriven_wire():
    circuit = lower(two_level([(0, 3.0), (1, 5.0)], [1, 2, 3])).circuit
    with pytest.raises(Malformed, match="no driver"):
        verify_circuit(Circuit(circuit.nodes[1:], circuit.outputs))
