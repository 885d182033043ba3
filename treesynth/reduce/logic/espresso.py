"""Two-level minimisation by pyeda's Espresso.

Espresso holds the interpreter's lock, has no bound on its time, and calls `exit` on a table that it
dislikes. So it gets a process of its own, with a time limit.
"""

import json
import sys
from functools import lru_cache
from importlib.util import find_spec

import numpy as np

from treesynth.errors import UserError
from treesynth.flow.tools import run_tool

Cube = tuple[str, str]
"""A row of a PLA: one of `0`, `1` and `-` for each input, and the same for each output."""

_TIME_LIMIT = 300.0  # seconds; the tables that tables.py makes take a few at most
_WORKER = """
import json, sys
from pyeda.boolalg.espresso import FTYPE, RTYPE, espresso, set_config

table = [
    (tuple(" 01-".index(m) for m in inputs), tuple("01-".index(m) for m in outputs))
    for inputs, outputs in json.load(sys.stdin)
]
set_config(remove_essential=True, force_irredundant=True, unwrap_onset=True)
cover = espresso(len(table[0][0]), len(table[0][1]), table, intype=FTYPE | RTYPE)
json.dump([["".join(" 01-"[n] for n in i), "".join(map(str, o))] for i, o in cover], sys.stdout)
"""


class NoPyeda(UserError):
    """The optional package that holds Espresso is not installed."""


def require_pyeda() -> None:
    if find_spec("pyeda") is None:
        raise NoPyeda(
            "--method logic needs pyeda: install it with `pip install pyeda`. "
            "With GCC 14 or later, set CFLAGS=-Wno-incompatible-pointer-types first"
        )


def minimise(table: list[Cube], time_limit: float = _TIME_LIMIT) -> list[Cube]:
    """Few cubes that set each output where the table does, and nowhere that it clears it."""
    if not any("1" in outputs for _, outputs in table):
        return []
    cover = json.loads(_run(json.dumps(table), time_limit))
    return sorted((inputs, outputs) for inputs, outputs in cover)


@lru_cache(maxsize=64)  # small groups mostly have the same few tables
def _run(table: str, time_limit: float) -> str:
    command = [sys.executable, "-P", "-c", _WORKER]
    return run_tool("Espresso", command, stdin=table, timeout=time_limit)


def evaluate(cover: list[Cube], bits: np.ndarray, width: int) -> np.ndarray:
    """The outputs for each row of inputs."""
    words = np.zeros((len(bits), width), dtype=bool)
    for inputs, outputs in cover:
        marks = np.array(list(inputs))
        inside = bits[:, marks == "1"].all(axis=1) & ~bits[:, marks == "0"].any(axis=1)
        words[inside] |= np.array(list(outputs)) == "1"
    return words
