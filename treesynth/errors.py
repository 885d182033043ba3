"""The two ways in which a run can fail without treesynth being at fault."""

import difflib
from collections.abc import Iterable
from typing import Any


class UserError(ValueError):
    """The input or the options cannot be used. The command line exits with status 2."""


class CheckFailed(RuntimeError):
    """A check or an outside tool ran and failed. The command line exits with status 1."""

    def __init__(self, message: str, result: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.result = result or {}


def suggest(name: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the closest choice, or the first few."""
    known = list(choices)
    if close := difflib.get_close_matches(name, known, n=1):
        return f"did you mean {close[0]!r}?"
    return "there are " + ", ".join(map(repr, known[:8])) + (", ..." if len(known) > 8 else "")
