"""The whole flow on the handwritten digits that scikit-learn ships."""

import logging
from pathlib import Path
from typing import Any

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from treesynth.compiler import compile
from treesynth.design import Folder
from treesynth.errors import CheckFailed
from treesynth.flow.report import report
from treesynth.flow.simulate import simulate
from treesynth.flow.simulators import setup

logger = logging.getLogger(__name__)


def demo(output: Folder = "treesynth-demo") -> dict[str, Any]:
    """Train a forest, compile it, simulate it on rows that it has not seen, and measure it."""
    setup()
    digits = load_digits(as_frame=True).frame
    train, test = train_test_split(digits, test_size=0.25, random_state=0, stratify=digits.target)
    logger.info("Training a random forest on %d images of digits", len(train))
    forest = RandomForestClassifier(10, max_depth=6, random_state=0)
    forest.fit(train.drop(columns="target"), train.target)

    design = compile(forest, train, Path(output) / "forest")
    if (design.predict(test) != forest.predict(test.drop(columns="target"))).any():
        raise CheckFailed("the design differs from scikit-learn on the test rows")
    simulated, size = simulate(design, test), report(design, family=["xilinx"])["fpga"]["xilinx"]
    row = {key: simulated[key] for key in ("accuracy", "agreement", "mismatches", "latency")}
    row |= {key: size[key] for key in ("luts", "flip_flops")}
    return {
        "data": "digits",
        "test_rows": len(test),
        "folder": str(output),
        "designs": {"forest": row},
    }
