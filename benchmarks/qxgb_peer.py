"""QXGB itself, from rows to LUTs, at one row of settings from the peers' table."""

import tempfile
from pathlib import Path

import numpy as np
from alkaid.codegen import RTLModel
from alkaid.converter import trace_model
from alkaid.trace import FVArray, trace
from qxgb import QXGBClassifier

from treesynth.flow.fpga import measure


def scaled(train, test, bits, clip):
    """Both sets as codes of so many bits, over the training rows' range."""
    low, high = np.quantile(train, [clip, 1 - clip], axis=0)
    step = np.where(high > low, high - low, 1) / (2**bits - 1)
    return [np.clip(np.rint((x - low) / step), 0, 2**bits - 1) for x in (train, test)]


def tournament(scores):
    players = [(scores[k : k + 1], k) for k in range(len(scores))]
    while len(players) > 1:
        winners = []
        for (left, first), (right, second) in zip(players[::2], players[1::2]):
            wins = right > left
            winners.append((np.where(wins, right, left), np.where(wins, second, first)))
        players = winners + players[2 * len(winners) :]
    return players[0][1]


def run_qxgb(train, test, row):
    """The accuracy is that of alkaid's bit-exact interpreter, on the logic that is measured."""
    settings = {k: float(v) for k, v in (pair.split("=") for pair in row.settings.split())}
    classes, labels = np.unique(train.iloc[:, -1], return_inverse=True)
    columns = (table.iloc[:, :-1].to_numpy(float) for table in (train, test))
    x, x_test = scaled(*columns, row.input_bits, row.clip)
    binary = {"num_class": 1, "objective": "binary:logitraw"}  # the form that QXGB can quantise
    model = QXGBClassifier(
        scale=settings["scale"],
        bias=settings["bias"],
        n_estimators=int(settings["rounds"]),
        max_depth=int(settings["depth"]),
        gamma=settings["gamma"],
        learning_rate=settings["eta"],
        n_jobs=1,
        **(binary if len(classes) == 2 else {}),
    ).fit(x, labels)
    inputs = FVArray.new(x.shape[1]).quantize(0, row.input_bits, 0).as_new()
    _, scores = trace_model(model.ibooster(), inputs=inputs, mode="mux")
    # QXGB stops at scores, so the decision is added.
    if len(classes) == 2:
        # Its integer form rounds the intercept, which can move the best cutoff by a step.
        sums = trace(inputs, scores).predict(x, n_threads=1).ravel()
        cutoff = max((0, -1, 1), key=lambda cutoff: np.mean((sums > cutoff) == labels))
        logic = trace(inputs, scores > cutoff)
    else:
        logic = trace(inputs, tournament(scores))
    answers = classes[logic.predict(x_test, n_threads=1).ravel().astype(int)]
    with tempfile.TemporaryDirectory() as folder:
        RTLModel(logic, folder, "model").write()
        sources = sorted(Path(folder, "src").rglob("*.v"))
        usage = measure("\n".join(file.read_text() for file in sources), "model")["xilinx"]
    accuracy = 100 * float(np.mean(answers == test.iloc[:, -1].to_numpy()))
    return {"accuracy": accuracy, "luts": usage.luts, "levels": usage.levels}
