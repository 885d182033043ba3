"""Ensembles as JSON, which runs no code when it is loaded."""

from typing import Any

import msgspec
import numpy as np

from treesynth.ir.ensemble import Ensemble
from treesynth.ir.verify import verify_ensemble


class Models(msgspec.Struct, frozen=True):
    """The integer model that the circuit computes, and the model that it was made from."""

    hardware: Ensemble
    source: Ensemble


def _array(_: type, cells: Any) -> np.ndarray:
    """Node indices are a flat list, and leaf values a list of rows."""
    nested = bool(cells) and isinstance(cells[0], list)
    return np.array(msgspec.convert(cells, list[list[float]] if nested else list[int]))


def dump(models: Models) -> bytes:
    return msgspec.json.encode(models, enc_hook=lambda value: value.tolist()) + b"\n"


def parse(text: bytes) -> Models:
    """Raises a ValueError for anything but two well-formed models."""
    models = msgspec.json.decode(text, type=Models, dec_hook=_array)
    return Models(verify_ensemble(models.hardware), verify_ensemble(models.source))
