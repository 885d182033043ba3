import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from support import assert_circuit_matches, make_data

import treesynth
from treesynth.importers import import_model
from treesynth.ir.ensemble import Ensemble, Feature, Test
from treesynth.ir.interpret import Interpreter
from treesynth.reduce.ssf.estimator import StumpEncoder
from treesynth.reduce.ssf.grid import on_grids
from treesynth.reduce.ssf.head import Answers, Head
from treesynth.reduce.ssf.model import stump_forest
from treesynth.reduce.ssf.stumps import balanced_stumps, distinct, multi_hot, node_balances

BARE = Ensemble(
    features=(Feature("a"), Feature("b")), signals=(), trees=(), bias=(0.0,), classes=(0, 1)
)


def trained(classes=2, rows=800, **settings):
    x, y = make_data(classes=classes, rows=rows)
    forest = RandomForestClassifier(8, max_depth=5, random_state=0, **settings)
    return forest.fit(x, y), (x, y)


def test_balances_are_those_of_scikit_learn_s_own_counts():
    forest, (x, _) = trained(bootstrap=False)
    expected = []
    for tree in (member.tree_ for member in forest.estimators_):
        rows, inner = tree.n_node_samples, tree.children_left >= 0
        sides = np.minimum(rows[tree.children_left], rows[tree.children_right])
        expected += (sides / rows)[inner].tolist()
    assert sorted(node_balances(import_model(forest).ensemble, x)[1]) == sorted(expected)


def test_the_encoder_gives_a_bit_per_distinct_balanced_test():
    forest, (x, y) = trained()

    def encoder(**settings):
        return StumpEncoder(FrozenEstimator(forest), random_state=0, **settings).fit(x, y)

    usual = encoder(balance=0.3)
    seen = x.astype(np.float32).astype(float)
    expected = [seen[:, stump.feature] <= stump.cuts[0] for stump in usual.stumps_]
    np.testing.assert_array_equal(usual.transform(x), np.transpose(expected))
    assert set(encoder(balance=0.45).stumps_) < set(usual.stumps_)
    assert all(stump.cuts[0] % 1 == 0 for stump in encoder(decimals=0).stumps_)
    assert len({tuple(encoder(selection=s).stumps_) for s in ("balanced", "random", "lowest")}) == 3


@pytest.mark.parametrize("classes", [2, 3])
def test_the_published_form_is_logistic_regression_on_the_encoding(classes):
    forest, rows = trained(classes)
    fresh = make_data(classes=classes, rows=500, seed=1)
    design = treesynth.compile(forest, rows, validation=fresh, method="ssf", balance=0.4)
    encoder = StumpEncoder(FrozenEstimator(forest), balance=0.4).fit(*rows)
    head = LogisticRegression(max_iter=1000).fit(encoder.transform(rows[0]), rows[1])
    assert design.manifest["results"]["stumps"]["kept"] == len(encoder.stumps_)
    assert np.mean(design.predict(fresh[0]) == head.predict(encoder.transform(fresh[0]))) > 0.99
    assert_circuit_matches(design, fresh[0])


@given(
    st.lists(
        st.builds(
            Test,
            st.integers(0, 1),
            st.sets(st.integers(0, 8), max_size=3).map(lambda cuts: tuple(sorted(cuts))),
            st.booleans(),
            st.booleans(),
        ),
        min_size=1,
        max_size=20,
    ).map(distinct),
    st.integers(0, 999),
)
def test_merging_per_feature_keeps_the_weighted_sum(stumps, seed):
    random = np.random.default_rng(seed)
    x = random.choice([*np.arange(-1, 10, 0.5), np.nan], (200, 2))
    weights = random.integers(-2, 3, (len(stumps) + 1, 3)).astype(float)
    model = stump_forest(BARE.replace(classes=(0, 1, 2)), stumps, weights)
    bits = np.c_[multi_hot(BARE, stumps, x), np.ones(len(x))]
    np.testing.assert_array_equal(Interpreter(model).totals(x), bits @ weights)
    assert len(model.trees) <= 2 * 3
    sums = Answers(BARE, stumps, x).sums(np.arange(len(x)), np.ones((len(x), 1)))
    np.testing.assert_array_equal(sums[:, 0], bits.sum(axis=0))


@given(st.sampled_from([1e-7, 0.1, 1, 3, 1e9]), st.sampled_from([0, -40, 5000]), st.integers(3, 9))
def test_rounding_moves_a_threshold_by_under_a_step(scale, offset, bits):
    x = (np.random.default_rng(0).integers(200, size=(300, 2)) + offset) * scale
    stumps = [Test(0, (cut,)) for cut in np.repeat((offset + np.arange(20.5, 180, 40)) * scale, 9)]
    ported, rounded = on_grids(BARE, stumps, x, bits)
    port = ported.ports[0]
    assert port.bits <= bits
    for stump in stumps:
        near = np.abs(x[:, 0] - stump.cuts[0]) <= port.scale
        assert (stump(x[:, 0]) == multi_hot(ported, rounded, x).T)[:, ~near].all(axis=1).any()


def test_weights_trained_as_few_bits_beat_rounded_ones():
    forest, (x, y) = trained(classes=4, rows=3000)
    source = import_model(forest).ensemble
    stumps = balanced_stumps(source, x, 0.05)
    head = Head(Answers(source, stumps, x), y, 4)
    for _ in range(40):
        head.add_weight()
    (whole, step), (fine, fine_step) = head.whole(1), head.whole(10**6)
    rounded = np.clip(np.rint(fine * fine_step / step), -1, 1)
    rounded[-1] = fine[-1] * fine_step / step

    def loss(weights):
        return log_loss(y, Interpreter(stump_forest(source, stumps, weights, step)).outputs(x))

    assert set(whole[:-1].ravel()) == {-1, 0, 1} and np.count_nonzero(whole[:-1]) <= 40
    assert loss(whole) < 0.9 * loss(rounded)


def test_a_budget_of_bytes_is_kept():
    forest, rows = trained()
    small, large = (
        treesynth.compile(forest, rows, method="ssf", max_bytes=size).manifest["results"]
        for size in (60, 600)
    )
    assert small["bytes"] == 25 * small["stumps"]["kept"] <= 60 < large["bytes"] <= 600
    assert small["held_out"]["accuracy"] < large["held_out"]["accuracy"]
    with pytest.raises(treesynth.UserError, match="each stump takes 25 bytes"):
        treesynth.compile(forest, rows, method="ssf", max_bytes=24)


def test_a_threshold_moves_the_decision():
    forest, rows = trained()
    shares = [
        treesynth.compile(forest, rows, method="ssf", threshold=p).predict(rows[0]).mean()
        for p in (0.1, 0.5, 0.9)
    ]
    assert shares[0] > shares[1] + 0.05 > shares[2] + 0.1
