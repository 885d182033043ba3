"""Writes the example cores in this folder, from data that scikit-learn ships: `make rtl`."""

from pathlib import Path

from sklearn import datasets
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import treesynth

EXAMPLES = {
    "iris_tree": (datasets.load_iris, DecisionTreeClassifier(max_depth=3, random_state=0), 0),
    "wine_forest": (datasets.load_wine, RandomForestClassifier(3, max_depth=2, random_state=0), 2),
    "diabetes_boosted": (
        lambda as_frame: datasets.load_diabetes(as_frame=as_frame, scaled=False),
        GradientBoostingRegressor(n_estimators=3, max_depth=2, random_state=0),
        1,
    ),
}


def verilog(name: str) -> str:
    load, model, stages = EXAMPLES[name]
    table = load(as_frame=True)
    model.fit(table.data, table.target)
    return treesynth.compile(model, table.data, name=name, stages=stages).verilog


if __name__ == "__main__":
    for example in EXAMPLES:
        Path(__file__).with_name(f"{example}.v").write_text(verilog(example))
