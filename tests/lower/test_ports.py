import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treesynth
from treesynth import UserError
from treesynth.lower.ports import parse_port


def zigzag(values):
    """A tree with a threshold between each two neighbouring values."""
    rows = pd.DataFrame({"x": values})
    return DecisionTreeClassifier().fit(rows, np.arange(len(rows)) % 2), rows


@pytest.mark.parametrize(
    ("values", "port"),
    [
        (range(16), "u4"),
        (range(-8, 8), "s4"),
        (range(1000, 1016), "u4,offset=1000.0"),
        (np.arange(16) / 100, "u4,scale=0.01"),
        (np.arange(16, dtype=np.float32) / 10, "u4,scale=0.1"),
        ([*range(7), np.nan], "u3,missing"),
        (np.arange(16) / 7, "float32"),
        (np.arange(160, 176, dtype=np.float32) / 7, "float32"),
        ([0, 1, 1e12, 2e12], "float32"),
    ],
)
def test_narrowest_exact_port(values, port):
    model, rows = zigzag(values)
    design = treesynth.compile(model, rows)
    assert str(design.model.ports[0]) == port
    assert (design.predict(rows) == model.predict(rows)).all()


def test_ports_are_floating_point_without_rows():
    assert treesynth.compile(zigzag(range(4))[0]).manifest["inputs"][0]["kind"] == "float32"


def test_a_value_between_codes_is_refused_only_if_it_changes_a_comparison():
    model, rows = zigzag([0, 1, 2, 3])
    design = treesynth.compile(model, rows)
    assert design.predict([[0.2], [0.8], [77]]).tolist() == [0, 1, 1]
    with pytest.raises(UserError, match=r"row 2, column 'x'.*cannot carry 0.5.*--input x=float32"):
        design.predict([[0], [0.5]])
    with pytest.raises(UserError, match="no code for a missing value"):
        design.predict([[np.nan]])


def test_declared_port_is_kept_and_checked():
    model, rows = zigzag([0, 0.25, 0.5, 0.75])
    (entry,) = treesynth.compile(model, rows, input={"x": "s12,scale=0.25"}).manifest["inputs"]
    assert (entry["bits"], entry["signed"], entry["scale"], entry["min"]) == (12, True, 0.25, -2048)
    with pytest.raises(UserError, match=r"cannot carry 0\.25"):
        treesynth.compile(model, rows, input={"x": "u12"})
    with pytest.raises(UserError, match="no feature 'xx'; did you mean 'x'"):
        treesynth.compile(model, rows, input={"xx": "u12"})


@pytest.mark.parametrize("text", ["u12", "s3,scale=0.5,offset=-1.0,missing", "float64"])
def test_formats_round_trip(text):
    assert str(parse_port(text)) == text


@pytest.mark.parametrize("text", ["", "12", "u0", "u99", "u8,scale=0", "u8,scale=nan", "u8,step=2"])
def test_bad_formats(text):
    with pytest.raises(UserError, match="not a port format"):
        parse_port(text)
