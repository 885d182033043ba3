import sys

from sklearn.ensemble import RandomForestClassifier

import treesynth
from treesynth import tour


def test_without_pyeda_the_demo_says_how_to_get_that_row(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyeda", None)
    monkeypatch.delitem(tour._METHODS, "refit")  # which has its own tests, and takes longest
    monkeypatch.setattr(
        tour, "RandomForestClassifier", lambda _, **seed: RandomForestClassifier(5, **seed)
    )
    result = treesynth.demo(tmp_path)
    assert list(result["designs"]) == ["forest", "ssf"]
    assert "pip install pyeda" in result["notes"][0]
    forest, stumps = result["designs"].values()
    assert all(forest[key] > stumps[key] for key in ("luts", "area_um2", "energy_pj"))
    assert stumps["accuracy"] > 0.85 and forest["mismatches"] == stumps["mismatches"] == 0
