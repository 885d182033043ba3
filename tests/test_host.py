"""The driver against board tops in a simulator, and through pyserial on a pseudo-terminal."""

import contextlib
import os
import select
import threading
import tty

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from support import make_data

import treesynth
from treesynth import CheckFailed, UserError, protocol
from treesynth.board import find_board
from treesynth.cli import commands
from treesynth.flow.simulated_board import simulated_line
from treesynth.host import Device, Link, Shape
from treesynth.protocol import Command

X, Y = make_data(("integers", "tenths"), classes=3)
FOREST = RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, Y)
OTHER = RandomForestClassifier(4, max_depth=2, random_state=1).fit(
    X, np.array(["no", "yes"])[Y % 2]
)
ARTY = find_board("arty-a7")  # it is not placed, so it is quick to build


def on_arty(model, folder, **options):
    design = treesynth.compile(model, X, folder, **options)
    treesynth.build(design, "arty-a7", baud=12_500_000)
    return design


@pytest.fixture(scope="module")
def unrolled(tmp_path_factory):
    return on_arty(FOREST, tmp_path_factory.mktemp("unrolled"))


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engine")
    return on_arty(FOREST, folder, engine="memory", lanes=2, capacity={"features": 3, "bits": 9})


def test_a_clean_line_needs_nothing_twice_and_a_foul_one_changes_no_answer(unrolled):
    with simulated_line(unrolled, ARTY) as line:
        device = Device(unrolled, line, delay=0)
        np.testing.assert_array_equal(device.predict(X), FOREST.predict(X))
        assert device.link.resent == 0
        line.fault_rate = 0.02
        np.testing.assert_array_equal(device.predict(X), FOREST.predict(X))
        assert line.faults > 50 and device.link.resent > 30


def test_an_answer_longer_than_its_row(tmp_path):
    model = GradientBoostingRegressor(n_estimators=30, max_depth=1, random_state=0).fit(X, Y)
    design = on_arty(model, tmp_path, stages=40)
    with simulated_line(design, ARTY) as line:
        device = Device(design, line, delay=0)
        np.testing.assert_array_equal(device.predict(X[:40]), design.predict(X[:40]))
        assert device.link.resent == 0


def test_a_board_with_another_model_is_refused(unrolled):
    other = treesynth.compile(OTHER, X)
    with simulated_line(unrolled, ARTY) as line:
        for load in (False, True):
            with pytest.raises(UserError, match=r"holds another model .* build --program"):
                Device(other, line, load=load, delay=0)


def test_a_new_model_loads_through_line_faults(engine):
    other = treesynth.compile(OTHER, X)
    with simulated_line(engine, ARTY) as line:
        first = Device(engine, line, delay=0)
        with pytest.raises(UserError, match="pass --load"):
            Device(other, line, delay=0)
        with pytest.raises(UserError, match="needs --capacity bits=32"):
            Device(treesynth.compile(OTHER), line, load=True, delay=0)
        np.testing.assert_array_equal(first.predict(X[:20]), FOREST.predict(X[:20]))

        line.fault_rate = 0.01
        second = Device(other, line, load=True, delay=0)
        assert second.link.resent
        np.testing.assert_array_equal(second.predict(X[:20]), OTHER.predict(X[:20]))
        with pytest.raises(CheckFailed, match="model changed"):
            first.predict(X[:3])


def test_half_a_model_gives_no_answers(engine):
    with simulated_line(engine, ARTY) as line:
        device = Device(engine, line, delay=0)
        device.link.exchange(Command.LOAD_START, [0], Shape())
        device.link.exchange(Command.LOAD_WORD, [1, 2, 3, 4, 5], Shape(32))
        with pytest.raises(CheckFailed, match="does not answer"):
            device.predict(X[:1])
        with pytest.raises(UserError, match="no whole model"):
            Device(engine, line, delay=0)
        device = Device(engine, line, load=True, delay=0)
        np.testing.assert_array_equal(device.predict(X[:9]), FOREST.predict(X[:9]))


class LateEcho:
    """Echoes each payload, but now and then holds everything back past the host's patience."""

    baudrate = 115_200

    def __init__(self):
        self.pending, self.timely, self.chance = b"", 0, np.random.default_rng(0)

    def write(self, data):
        for tag, payload in protocol.decode(data, Command.PREDICT, 14):
            self.pending += protocol.encode(Command.PREDICT, tag, payload, 14)
        self.timely = self.chance.choice(
            [0, len(self.pending) // 2, len(self.pending)], p=[0.2, 0.3, 0.5]
        )

    def flush(self):
        pass

    def read(self, size):
        size = min(size, self.timely)
        self.timely -= size
        data, self.pending = self.pending[:size], self.pending[size:]
        return data


def test_late_replies_are_never_taken_for_later_rows():
    link, numbers = Link(LateEcho(), delay=0), list(range(1500))
    assert link.exchange(Command.PREDICT, numbers, Shape(14, 14)) == numbers
    assert link.resent > 200


def test_a_line_that_only_babbles_is_given_up():
    line = LateEcho()
    line.read = lambda size: b"login: "[:size]
    with pytest.raises(CheckFailed, match="does not answer at 115200 baud"):
        Link(line, delay=0).exchange(Command.IDENTIFY, [0], Shape())


@contextlib.contextmanager
def terminal_to(line):
    """A pseudo-terminal whose other end is a simulated board."""
    near, far = os.openpty()
    tty.setraw(far)
    done = threading.Event()

    def relay():
        line.timeout = 300 / line.baudrate
        while not done.is_set():
            if select.select([near], [], [], 0.01)[0]:
                line.write(os.read(near, 4096))
                os.write(near, line.read(4096))

    (thread := threading.Thread(target=relay)).start()
    try:
        yield os.ttyname(far)
    finally:
        done.set()
        thread.join()
        os.close(near)
        os.close(far)


def test_predict_over_a_serial_port(unrolled, tmp_path):
    np.save(rows := tmp_path / "rows.npy", X[:6])
    treesynth.compile(OTHER, X, tmp_path / "other")
    with simulated_line(unrolled, ARTY) as line, terminal_to(line) as port:
        run = CliRunner().invoke(
            commands, ["predict", str(unrolled.folder), str(rows), "--port", port]
        )
        assert run.stdout.split() == [str(label) for label in FOREST.predict(X[:6])]
        run = CliRunner().invoke(
            commands, ["predict", str(tmp_path / "other"), str(rows), "--port", port]
        )
        assert (run.exit_code, run.stdout) == (2, "")
        assert "another model" in run.stderr


def test_mistakes(unrolled, tmp_path):
    (tmp_path / "file").touch()
    for name in ("file", "absent"):
        with pytest.raises(UserError, match="cannot be used"):
            treesynth.predict(unrolled, X, port=str(tmp_path / name))
    with pytest.raises(UserError, match="go with --port"):
        treesynth.predict(unrolled, X, load=True)
