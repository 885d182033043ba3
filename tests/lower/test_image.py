import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from support import ensembles, make_data

import treesynth
from treesynth import UserError
from treesynth.ir.ensemble import Ensemble, Feature, Table, Test, Tree
from treesynth.ir.interpret import Interpreter
from treesynth.ir.probes import probe_rows
from treesynth.lower import lower
from treesynth.lower.capacity import Capacity
from treesynth.lower.image import Program, make_image

X, Y = make_data(classes=3, missing=0.05)
FOREST = RandomForestClassifier(12, random_state=0).fit(X, Y)


def walk(image, row):
    """The totals, from the image alone, as docs/engine.md describes it."""
    capacity, totals = image.capacity, [0] * image.capacity.totals
    bits, half = capacity.bits, 1 << capacity.bits - 1
    for nodes in image.lanes:
        address = 0
        for _ in range(image.steps):
            rest, node = nodes[address], {}
            for name, width in capacity.node_fields.items():
                node["value"] = rest if name == "low" else node.get("value")
                rest, node[name] = divmod(rest, 1 << width)
            code = row >> node["index"] * bits & 2 * half - 1
            code ^= half - 1 if node["mirrored"] and code >= half else 0
            totals[node["index"] if node["adds"] else 0] += node["value"] * node["adds"]
            address = node["yes" if node["adds"] or node["low"] <= code <= node["high"] else "no"]
    return totals


@settings(max_examples=60)
@given(
    ensembles().filter(lambda model: all(isinstance(s, Test) for s in model.signals)),
    st.integers(1, 4),
    st.sampled_from([{}, {"bits": 64}]),
)
def test_an_image_means_what_its_model_means(ensemble, lanes, wanted):
    model = lower(ensemble).model
    program = Program(model)
    image = make_image(program, program.capacity(lanes, wanted), identity=1)
    x = probe_rows(model)[:40]
    x[-1] = np.where(np.isnan(x).any(axis=0), -np.nan, x[-1])  # a NaN may have either sign
    rows = np.zeros(len(x), dtype=object)
    for lsb, (index, port) in zip(image.lsbs, model.ports.items()):
        rows |= port.encode(x[:, index]).astype(object) << lsb
    totals = np.array([walk(image, row) for row in rows])
    if model.classes:
        np.testing.assert_array_equal(
            totals.argmax(axis=1) ^ image.swapped, Interpreter(model).predict(x)
        )
    else:
        np.testing.assert_array_equal(totals, Interpreter(model).sums(x))
    assert Capacity.described_by(image.capacity.descriptor) == image.capacity


@pytest.mark.parametrize("port", ["float32", "float64", "s16,scale=0.01,missing"])
def test_a_threshold_is_one_node_on_any_port(port):
    x, y = make_data(["tenths"] * 3, missing=0.1)
    forest = RandomForestClassifier(3, random_state=0).fit(x, y)
    model = treesynth.compile(forest, x, input={"*": port}, engine="memory").model
    assert Program(model).needs["nodes"] <= model.nodes // 2 + 3 + 2  # with a leaf each, and biases


@pytest.mark.parametrize(
    ("capacity", "message"),
    [
        ({"nodes": 100}, r"engine with nodes=256: it needs --capacity nodes=\d+"),
        ({"features": 2, "bits": 8}, "needs --capacity features=3 --capacity bits=32"),
        ({"classes": 2}, "classes=3"),
        ({"classes": 0}, "built for regressions"),
        ({"score_bits": 2}, "needs --capacity score_bits"),
        ({"node": 9}, "did you mean 'nodes'"),
        ({"features": -1}, "at least 1"),
        ({"bits": 65}, "bits up to 64"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_by_name(capacity, message):
    with pytest.raises(UserError, match=message):
        treesynth.compile(FOREST, X, engine="memory", lanes=1, capacity=capacity)


def test_a_regression_does_not_go_into_a_classifier_s_engine():
    with pytest.raises(UserError, match="built for classifiers"):
        model = RandomForestRegressor(2, max_depth=2).fit(X, Y)
        treesynth.compile(model, X, engine="memory", capacity={"classes": 2})


def test_logic_between_the_tests_is_refused_by_name():
    model = Ensemble(
        features=(Feature("x"),),
        signals=(Test(0, (1.0,)), Test(0, (5.0,)), Table((0, 1), (False, True, True, False))),
        trees=(Tree.lookup([2], [0, 1]),),
        bias=(0.0,),
        classes=(0, 1),
    )
    with pytest.raises(UserError, match="Table signals: use --engine unrolled"):
        Program(lower(model).model)
