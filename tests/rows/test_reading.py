import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treesynth import UserError
from treesynth.ir.ensemble import Feature
from treesynth.rows.binding import Binding
from treesynth.rows.table import read_rows

FEATURES = (Feature("width"), Feature("big count"), Feature("kind", ("a b", "NA", "07")))
CLEAN = "width,big count,kind,label\n1.5,10,a b,no\n-0.25,,NA,yes\n3,1200,07,yes\n"
EXPECTED = [[1.5, 10, 0], [-0.25, np.nan, 1], [3, 1200, 2]]
SAVED_AS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Sensor log, March\n\n" + CLEAN,
    "padded title": "Sensor log,,,\n,,,\n" + CLEAN + ",,,\n\n",
    "blank rows": CLEAN.replace("no\n", "no\n\n  \n"),
    "spaces": CLEAN.replace(",", ", "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "letter case": CLEAN.upper(),
    "question mark": CLEAN.replace(",,", ",?,"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "no header": CLEAN.partition("\n")[2],
    "index column": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
}


def read(source):
    return Binding(FEATURES, ("no", "yes"), named=True).bind(read_rows(source))[1]


def assert_expected(source):
    np.testing.assert_array_equal(read(source).x, EXPECTED)
    assert read(source).y.tolist() == [0, 1, 1]


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_as_people_save_it(form, tmp_path):
    (tmp_path / "rows.csv").write_bytes(SAVED_AS[form].encode())
    assert_expected(tmp_path / "rows.csv")


def test_other_containers(tmp_path):
    frame = pd.DataFrame(EXPECTED, columns=[feature.name for feature in FEATURES])
    frame = frame.assign(kind=FEATURES[2].categories, label=["no", "yes", "yes"])
    frame.to_parquet(tmp_path / "rows.parquet")
    frame.to_excel(tmp_path / "rows.xlsx", index=False, startrow=2)
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    for source in (*tmp_path.iterdir(), frame, frame.to_numpy(), (frame.iloc[:, :3], frame.label)):
        assert_expected(source)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("1200", "many"), "row 3, column 'big count': 'many' is not a number"),
        (CLEAN.replace("1200", '"1,200"'), "'1,200' is not a number; .*thousands separator"),
        (SAVED_AS["decimal commas"].replace("1200", "1.200"), "'1.200' is not a number"),
        (CLEAN + "4,5\n", "line 5: 2 cells where the other rows have 4"),
        (CLEAN.replace("kind", "width"), "more than one column named 'width'"),
        (CLEAN.replace("a b", "x").replace("NA", "y").replace("07", "z"), "no cell is one of"),
        (CLEAN.partition("\n")[0], "has no rows"),
        ("", "holds no table"),
        (CLEAN.replace("a b", "\udce9"), "line 2: not UTF-8"),
    ],
)
def test_bad_text_names_the_cause(content, message, tmp_path):
    (tmp_path / "rows.csv").write_bytes(content.encode(errors="surrogateescape"))
    with pytest.raises(UserError, match=message):
        read(tmp_path / "rows.csv")


@pytest.mark.parametrize("name", ["rows.csv.gz", "rows.xlsx", "rows.parquet", "rows.npy"])
def test_damaged_containers(name, tmp_path):
    (tmp_path / name).write_bytes(gzip.compress(CLEAN.encode())[:30])
    with pytest.raises(UserError, match="damaged"):
        read_rows(tmp_path / name)


@settings(max_examples=30)
@given(st.lists(st.floats(), min_size=2, max_size=9))
def test_numbers_are_read_to_the_last_bit(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("rows") / "rows.csv"
    path.write_text("a,b\n" + "".join(f"{value!r},1\n" for value in values))
    rows = read_rows(path)
    np.testing.assert_array_equal(rows.numbers(rows.column(0)), values)


@settings(max_examples=150)
@given(st.text('ab1.,;"\t\n\r -', max_size=40))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_bytes(text.encode())
    try:
        assert len(read_rows(path)) >= 1
    except UserError as error:
        assert "fuzz.csv" in str(error)
