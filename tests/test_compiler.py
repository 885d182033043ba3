import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from support import assert_circuit_matches, make_data

import treesynth
from treesynth import UserError
from treesynth.ir.ensemble import apply_link

X, Y = make_data()
FOREST = RandomForestClassifier(10, random_state=0).fit(X, Y)
BOOSTED = GradientBoostingClassifier(n_estimators=10, random_state=0).fit(X, Y)


@pytest.mark.parametrize("model", [FOREST, BOOSTED])
@pytest.mark.parametrize("threshold", [0.3, 0.75])
def test_threshold_and_scores(model, threshold):
    design, chance = (
        treesynth.compile(model, X, threshold=threshold, scores=True),
        model.predict_proba(X)[:, 1],
    )
    assert (design.predict(X) == (chance > threshold + 1e-12)).all()
    number = design.manifest["scores"]
    scores = design.codes(X)["out_scores"][:, 0] * number["scale"] + number["offset"]
    np.testing.assert_allclose(apply_link(number["link"], scores), chance, atol=1e-3)
    assert_circuit_matches(design, X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stage": 1}, "no option 'stage'; did you mean 'stages'"),
        ({"method": "exakt"}, "did you mean 'exact'"),
        ({"stages": -1}, "--stages must be from 0 to 256, not -1"),
        ({"stages": 1, "clock": 100}, "not both"),
        ({"threshold": 1}, "between 0 and 1"),
        ({"agreement": 99.5}, "such as 0.995"),
        ({"groups": 3}, "--groups goes with --method logic"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(UserError, match=message):
        treesynth.compile(FOREST, **options)


def test_threshold_needs_two_classes():
    with pytest.raises(UserError, match="one of two classes"):
        treesynth.compile(RandomForestClassifier(2).fit(*make_data(classes=3)), threshold=0.3)
