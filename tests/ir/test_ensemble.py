import numpy as np
import pytest
from hypothesis import given, settings
from msgspec.structs import replace
from support import ensembles

from treesynth.ir import storage
from treesynth.ir.ensemble import LEAF, Cover, Ensemble, Feature, Table, Test, Tree
from treesynth.ir.interpret import Interpreter
from treesynth.ir.ports import Fixed, Float, cast_values, last_rank
from treesynth.ir.probes import probe_rows
from treesynth.ir.verify import Malformed, verify_ensemble
from treesynth.lower import lower

STUMP = Ensemble(
    features=(Feature("x"),),
    signals=(Test(0, (2.5,)),),
    trees=(Tree.lookup([0], [1, 0]),),
    bias=(0.0,),
    classes=("no", "yes"),
)


def totals_by_hand(ensemble, row):
    def leaf(tree, node=0):
        while tree.signal[node] != LEAF:
            node = tree.yes[node] if bits[tree.signal[node]] else tree.no[node]
        return tree.values[node]

    bits = []
    for signal in ensemble.signals:
        inputs = [bits[index] for index in signal.inputs]
        if isinstance(signal, Test):
            carried = ensemble.features[signal.feature].port.carry(row[[signal.feature]])
            (value,) = cast_values(carried, ensemble.cast)
            flips = sum(value > cut for cut in signal.cuts)
            bits.append(signal.missing if np.isnan(value) else signal.below == (flips % 2 == 0))
        elif isinstance(signal, Table):
            bits.append(signal.truth[sum(bit << i for i, bit in enumerate(inputs))])
        elif isinstance(signal, Cover):
            bits.append(
                any(all(m in ("-", "01"[b]) for m, b in zip(c, inputs)) for c in signal.cubes)
            )
        else:
            bits.append(bool(leaf(signal.tree)[0]))
        bits[-1] = bool(bits[-1])
    totals = np.array(ensemble.bias)
    for tree in ensemble.trees:
        totals[list(tree.outputs)] += leaf(tree)
    return totals


@settings(max_examples=40)
@given(ensembles())
def test_interpreter_follows_the_definition(ensemble):
    rows = probe_rows(ensemble, most=20)
    expected = [totals_by_hand(ensemble, row) for row in rows]
    np.testing.assert_array_equal(Interpreter(ensemble).totals(rows), expected)


@settings(max_examples=20)
@given(ensembles())
def test_storage_round_trip(ensemble):
    stored = storage.dump(storage.Models(ensemble, ensemble))
    assert storage.dump(storage.parse(stored)) == stored
    assert str(storage.parse(stored).hardware) == str(ensemble)


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"bias": (0.0, 0.0)}, "number of totals"),
        ({"signals": (Test(0, (2.0, 1.0)),)}, "rising"),
        ({"signals": (Test(3, (1.0,)),)}, "feature is unknown"),
        ({"signals": (Table((0,), (True, False)),)}, "later one"),
        ({"trees": (replace(STUMP.trees[0], yes=np.array([0, -1, -1])),)}, "before its parent"),
        ({"trees": (replace(STUMP.trees[0], yes=np.array([1, -1, -1])),)}, "not one tree"),
        ({"trees": (Tree.lookup([0], [np.nan, 0]),)}, "finite"),
    ],
)
def test_verifier_names_the_broken_rule(changes, rule):
    with pytest.raises(Malformed, match=rule):
        verify_ensemble(STUMP.replace(**changes))


def test_both_forms_print():
    assert "s0 = 'x' <= 2.5" in str(STUMP)
    assert "x_x:1 = input(0)" in str(lower(STUMP, np.array([[2.0], [3.0]])).circuit)


def test_fixed_codes_round_half_up_and_saturate():
    port = Fixed.full(4, 0.5, 1.0, signed=True, missing=True)
    values = np.array([1.24, 1.25, 0.5, 99, -99, np.inf, np.nan])
    assert port.encode(values).tolist() == [0, 1, 15, 6, 8, 6, 7]


def test_a_decimal_code_means_the_decimal():
    assert Fixed.full(8, 0.1).value(np.array([3]))[0] == 0.3


@pytest.mark.parametrize("port", [Float(32), Float(64), Fixed.full(20, 0.001, signed=True)])
@pytest.mark.parametrize("cast", ["float32", "float64"])
def test_last_rank_is_the_edge(port, cast):
    cuts = np.array([-7.3, -1e-35, 0.0, 1e-35, 0.1, 250.0])
    ranks = last_rank(port, cuts, cast)
    assert (cast_values(port.value(ranks), cast) <= cuts).all()
    assert (cast_values(port.value(ranks + 1), cast) > cuts).all()
