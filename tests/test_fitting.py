import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from support import make_data

import treesynth
from treesynth import UserError
from treesynth.fitting import aimed_at_board
from treesynth.flow.fpga import measure
from treesynth.importers import import_model
from treesynth.options import Options
from treesynth.reduce.task import Task

X, Y = make_data(["integers"] * 4, rows=3000)
SMALL = RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, Y)
LARGE = RandomForestClassifier(16, max_depth=8, random_state=0).fit(X, Y)


def test_a_board_gives_a_family_a_clock_and_a_budget():
    def aimed(**options):
        task = Task(import_model(SMALL, False).ensemble, None, options=Options(**options))
        return aimed_at_board(task).options

    lossy = aimed(board="icestick", method="refit")
    assert (lossy.family, lossy.clock) == ("ice40", 12)
    assert 700 < lossy.max_luts < 1280 - 250
    assert aimed(board="icestick", method="refit", max_luts=50).max_luts == 50
    assert aimed(board="icestick", method="refit", max_loss=1).max_luts is None
    exact = aimed(board="ulx3s-85f", stages=3)
    assert (exact.max_luts, exact.clock) == (None, None)


def test_a_board_picks_the_engine_and_says_which():
    small, large = (treesynth.compile(m, X, board="icebreaker") for m in (SMALL, LARGE))
    assert small.manifest["results"]["board"] == {"name": "icebreaker", "engine": "unrolled"}
    assert large.manifest["results"]["board"]["engine"] == "memory"
    assert "interval" in large.manifest and "interval" not in small.manifest
    np.testing.assert_array_equal(large.predict(X), LARGE.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"unrolled, .* of 1,280 cells; a memory engine .* of 16 block RAMs.*--agreement"),
        ({"engine": "memory", "lanes": 8}, "--lanes 8 needs about .* Lower --lanes"),
        ({"family": "ecp5"}, "family ice40"),
    ],
)
def test_a_board_that_is_too_small(options, message):
    with pytest.raises(UserError, match=message):
        treesynth.compile(LARGE, X, board="icestick", **options)


def test_an_exact_design_is_held_to_max_luts():
    luts = measure(treesynth.compile(SMALL, X, family="ice40").verilog, "model", ("ice40",))[
        "ice40"
    ].luts
    assert treesynth.compile(SMALL, X, family="ice40", max_luts=luts).manifest["exact"]
    for budget in (luts - 1, 5):
        with pytest.raises(UserError, match=f"over --max-luts {budget}: add --agreement"):
            treesynth.compile(SMALL, X, family="ice40", max_luts=budget)
