import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from support import make_data
from xgboost import XGBClassifier

import treesynth
from treesynth import UserError

X, Y = make_data()
FOREST = RandomForestClassifier(4, max_depth=3, random_state=0).fit(X, Y)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture(scope="module")
def designs():
    return [
        treesynth.compile(FOREST, X, name=name, stages=stages)
        for name, stages in (("a", 1), ("b", 2))
    ]


def test_the_same_inputs_give_the_same_bytes(tmp_path):
    for name in ("one", "two"):
        treesynth.compile(FOREST, X, tmp_path / name)
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
    assert (treesynth.predict(tmp_path / "one", X) == FOREST.predict(X)).all()


def test_a_new_build_removes_the_old_one_and_nothing_else(designs, tmp_path):
    designs[0].save(tmp_path).add_files({"a.bit": b"stale"})
    (tmp_path / "notes.txt").write_text("mine")
    designs[1].save(tmp_path)
    assert {"b.v", "notes.txt"} <= contents(tmp_path).keys()
    assert not {"a.v", "a.bit"} & contents(tmp_path).keys()


def test_a_file_of_the_users_is_never_overwritten(tmp_path):
    (tmp_path / "model.v").write_text("mine")
    with pytest.raises(UserError, match="treesynth did not write it"):
        treesynth.compile(FOREST, X, tmp_path)
    assert contents(tmp_path) == {"model.v": b"mine"}


def test_a_build_copied_without_hidden_files_can_be_rebuilt(designs, tmp_path):
    (tmp_path / "copy").mkdir()
    for name, content in contents(designs[0].save(tmp_path / "first").folder).items():
        (tmp_path / "copy" / name).write_bytes(content)
    assert contents(designs[1].save(tmp_path / "copy").folder) == contents(
        designs[1].save(tmp_path / "new").folder
    )


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_build_whole(designs, failure, tmp_path, monkeypatch):
    before, write = contents(designs[0].save(tmp_path).folder), Path.write_bytes

    def fail_late(path, content):
        if path.name == "vectors.txt":
            raise failure
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", fail_late)
    with pytest.raises(type(failure)):
        designs[1].save(tmp_path)
    assert contents(tmp_path) == before


def test_ctrl_c_while_files_are_renamed_waits_for_the_last(designs, tmp_path, monkeypatch):
    whole, rename = contents(designs[1].save(tmp_path / "whole").folder), os.replace
    designs[0].save(tmp_path / "build")

    def interrupted(source, target):
        signal.raise_signal(signal.SIGINT)
        rename(source, target)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        designs[1].save(tmp_path / "build")
    assert contents(tmp_path / "build") == whole


def test_two_runs_into_one_folder_leave_one_whole_build(designs, tmp_path):
    whole = [contents(design.save(tmp_path / str(i)).folder) for i, design in enumerate(designs)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda design: design.save(tmp_path / "both"), designs * 6))
    assert contents(tmp_path / "both") in whole


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("manifest.json", '"format": 1', '"format": 2', "upgrade treesynth"),
        ("manifest.json", '"latency"', '"clocks"', "lacks 'latency'"),
        ("manifest.json", "}", "", "damaged"),
        ("manifest.json", '"top": "a"', '"top": "a; shell"', "cannot name a module"),
        ("ensemble.json", '"bias":[', '"bias":[1,', "damaged"),
    ],
)
def test_a_damaged_folder_is_refused(designs, name, old, new, message, tmp_path):
    designs[0].save(tmp_path)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        treesynth.load(tmp_path)


def test_the_manifest_alone_says_how_to_pack_a_row(tmp_path):
    x, y = make_data(missing=0.1)
    design = treesynth.compile(XGBClassifier(n_estimators=3).fit(x, y), x, tmp_path)

    def code(entry, value):
        if entry["kind"] == "float32":
            return int(np.float32(value).view(np.uint32))
        if np.isnan(value):
            return entry["missing"]
        nearest = np.floor((value - entry["offset"]) / entry["scale"] + 0.5)
        return int(np.clip(nearest, entry["min"], entry["max"])) % (1 << entry["bits"])

    inputs = json.loads((tmp_path / "manifest.json").read_text())["inputs"]
    assert [entry["kind"] for entry in inputs] == ["fixed", "fixed", "float32"]
    assert design.pack(x) == [sum(code(e, v) << e["lsb"] for e, v in zip(inputs, row)) for row in x]
