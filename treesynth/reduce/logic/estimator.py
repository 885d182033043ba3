"""Logic minimisation as a scikit-learn estimator."""

from typing import Any

from treesynth.reduce.estimator import ReducedForestClassifier


class LogicForestClassifier(ReducedForestClassifier):
    """A few of a forest's trees, joined by a minimised Boolean function in place of the vote.

    The parameters are the options of `--method logic`.
    """

    method = "logic"

    def __init__(
        self,
        forest: Any = None,
        *,
        groups: int | None = None,
        partition: str | None = None,
        encoding: str | None = None,
        max_loss: float | None = None,
        max_luts: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.forest = forest
        self.groups = groups
        self.partition = partition
        self.encoding = encoding
        self.max_loss = max_loss
        self.max_luts = max_luts
        self.random_state = random_state

    @property
    def function_(self) -> str:
        """The minimised function, an equation a line."""
        return "\n".join(self.facts_["function"])
