"""Model files, told apart by their first bytes."""

import codecs
import re
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from treesynth.errors import UserError

# pickle itself, then joblib's zlib, gzip, bz2, xz, lzma and lz4
_PICKLES = (b"\x80", b"\x78", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x5d\x00", b"\x04\x22\x4d\x18")
# What fitted models of the supported kinds hold, beyond what skops trusts by itself.
_SKOPS_TYPES = (
    "sklearn.tree._tree.Tree",
    "sklearn._loss.",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.utils.validation.check_array",
    "functools.partial",
    "collections.OrderedDict",
    "numpy.dtype",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGB",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBM",
)


def _needing(extra: str, module: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(f"this model file needs {extra}: pip install {extra}") from error


def _load_skops(path: Path, trust: bool) -> Any:
    skops = _needing("skops", "skops.io")
    types = skops.get_untrusted_types(file=path)
    if not trust and (foreign := [name for name in types if not name.startswith(_SKOPS_TYPES)]):
        raise UserError(
            f"{path} holds {', '.join(foreign)}, which can run code when loaded; "
            "pass --trust if you know where the file came from"
        )
    return skops.load(path, trusted=types)


def _load(path: Path, trust: bool) -> Any:
    with path.open("rb") as file:
        start = file.read(64)
    text = start.removeprefix(codecs.BOM_UTF8).lstrip()
    if text.startswith(b"{"):
        return _needing("xgboost", "treesynth.importers.xgboost").load(path)
    if text.split()[:1] == [b"tree"]:
        return _needing("lightgbm", "treesynth.importers.lightgbm").load(path)
    if start.startswith(b"PK"):
        return _load_skops(path, trust)
    if not start.startswith(_PICKLES) or (start[:2].isalnum() and not start.startswith(b"BZh")):
        raise UserError(
            f"{path} is not a model file. Supported: XGBoost's .json and .ubj, LightGBM's text, "
            "skops, and pickle or joblib with --trust"
        )
    if not trust:
        raise UserError(
            f"{path} looks like a pickle or joblib file, and loading one can run any code. "
            "Pass --trust if you know where it came from, or save the model with skops"
        )
    return import_module("joblib").load(path)


def load_model(path: Path, trust: bool) -> Any:
    try:
        return _load(path, trust)
    except (UserError, OSError):
        raise
    except Exception as error:  # each library has its own exceptions for a bad file
        first_line = (str(error).strip().splitlines() or [type(error).__name__])[0]
        reason = re.sub(r"^\[[\d:]+\] \S+: ", "", first_line)[:160]  # less XGBoost's time and place
        raise UserError(f"{path} is damaged or is not a model: {reason}") from error
