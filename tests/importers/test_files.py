import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMClassifier
from sklearn import ensemble
from support import make_data
from xgboost import XGBClassifier

import treesynth
from treesynth import UserError

X, Y = make_data(classes=3)
SAVERS = {
    "model.json": (XGBClassifier(n_estimators=2), XGBClassifier.save_model),
    "model.ubj": (XGBClassifier(n_estimators=2), XGBClassifier.save_model),
    "model.txt": (
        LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=1),
        lambda m, path: m.booster_.save_model(path),
    ),
    "forest.skops": (ensemble.RandomForestClassifier(3, random_state=0), skops.io.dump),
    "boosted.skops": (ensemble.GradientBoostingClassifier(n_estimators=2), skops.io.dump),
    "histogram.skops": (ensemble.HistGradientBoostingClassifier(max_iter=2), skops.io.dump),
    "xgboost.skops": (XGBClassifier(n_estimators=2), skops.io.dump),
    "lightgbm.skops": (LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=1), skops.io.dump),
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", SAVERS)
def test_saved_models_load_whole_and_not_in_part(name, tmp_path):
    model, save = SAVERS[name]
    save(model.fit(X, Y), path := tmp_path / name)
    assert (treesynth.compile(path, X).predict(X) == model.predict(X)).all()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.raises(UserError, match=r"damaged|cut short"):
        treesynth.compile(path)


@pytest.mark.parametrize("name", ["model.json", "model.txt"])
def test_text_models_as_windows_saves_them(name, tmp_path):
    model, save = SAVERS[name]
    save(model.fit(X, Y), path := tmp_path / name)
    expected = treesynth.compile(path).verilog
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert treesynth.compile(path).verilog == expected


def test_categories_survive_skops(tmp_path):
    frame = pd.DataFrame({"kind": pd.Categorical(np.array(["a", "b", "c"])[Y])})
    skops.io.dump(ensemble.HistGradientBoostingClassifier(max_iter=2).fit(frame, Y), tmp_path / "m")
    assert (treesynth.compile(tmp_path / "m").predict(frame) == Y).all()


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return Path.touch, (Path(self.path),)


@pytest.mark.parametrize("name", ["model.pkl", "model.json"])
def test_a_pickle_is_not_opened_without_trust(name, tmp_path):
    (tmp_path / name).write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    with pytest.raises(UserError, match=r"can run any code.*--trust"):
        treesynth.compile(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_skops_with_foreign_types_needs_trust(tmp_path):
    skops.io.dump([print, np.sqrt, pickle.loads], tmp_path / "model.skops")
    with pytest.raises(UserError, match=r"loads.*--trust"):
        treesynth.compile(tmp_path / "model.skops")


@pytest.mark.parametrize("compress", [0, 3, ("gzip", 3), ("xz", 3)])
def test_joblib_loads_with_trust(compress, tmp_path):
    model = ensemble.RandomForestClassifier(3, random_state=0).fit(X, Y)
    joblib.dump(model, tmp_path / "model", compress=compress)
    assert (treesynth.compile(tmp_path / "model", trust=True).predict(X) == model.predict(X)).all()


@pytest.mark.parametrize("content", [b"", b"x1,x2\n1,2\n", b'{"a": 1}'])
def test_other_files_are_not_models(content, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(UserError, match="not a model"):
        treesynth.compile(tmp_path / "model")
