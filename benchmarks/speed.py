"""Time and memory of compiling and predicting, each beside its peer in the same run.

    python benchmarks/speed.py DATA [boosted] [forest] [predict]

DATA holds NAME/train.csv.gz and NAME/test.csv.gz. Each compile runs in a new process, so its time
includes starting Python, the imports and reading the files. Times are CPU seconds, with children.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from qxgb import QXGBClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import treesynth

QXGB_TO_VERILOG = """
import sys, xgboost
from alkaid.codegen import RTLModel
from alkaid.converter import trace_model
from alkaid.trace import FVArray, trace

booster = xgboost.Booster(model_file=sys.argv[1])
inputs = FVArray.new(booster.num_features()).quantize(0, 8, 0).as_new()
_, scores = trace_model(booster, inputs=inputs, mode="mux")
RTLModel(trace(inputs, scores), sys.argv[2], "model").write()
"""


def read(data, name, part="train"):
    table = pd.read_csv(data / name / f"{part}.csv.gz")
    return table.iloc[:, :-1].to_numpy(float), pd.factorize(table.iloc[:, -1], sort=True)[0]


def cost(*arguments, repeats=1):
    """The least CPU seconds of a Python process, and its peak megabytes."""
    runs = []
    for _ in range(repeats):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([sys.executable, *map(str, arguments)], **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, arguments
        runs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(runs)


def compile_cost(model, data, scratch, *more, repeats=1):
    rows = data / "magic" / "train.csv.gz"
    command = ["-m", "treesynth", "compile", model, "--data", rows, "-o", scratch / "build"]
    return cost(*command, *more, repeats=repeats)


def boosted(data, scratch):
    """500 trees of depth 6 on magic. qxgb gets the 8-bit inputs and whole leaves that it needs."""
    (x, y), size = read(data, "magic"), {"n_estimators": 500, "max_depth": 6, "n_jobs": 1}
    XGBClassifier(**size).fit(x, y).save_model(scratch / "plain.json")
    codes = np.round((x - x.min(axis=0)) / np.ptp(x, axis=0) * 255)
    peer = QXGBClassifier(16, -2.0, num_class=1, objective="binary:logitraw", **size)
    peer.fit(codes, y).ibooster().save_model(scratch / "whole.json")
    ours = compile_cost(scratch / "plain.json", data, scratch, repeats=2)
    theirs = cost("-c", QXGB_TO_VERILOG, scratch / "whole.json", scratch / "peer", repeats=2)
    print("| Compiler | CPU seconds | Peak MB |\n|---|---|---|")
    for name, (seconds, megabytes) in (("treesynth", ours), ("qxgb with alkaid", theirs)):
        print(f"| {name} | {seconds:.1f} | {megabytes:.0f} |")
    print(f"\ntreesynth is {theirs[0] / ours[0]:.1f} times as fast.\n")


def forest(data, scratch):
    """scikit-learn's default forest on magic, at three sizes."""
    print("| Trees | Nodes | CPU seconds | Per 100,000 nodes | Peak MB |\n|---|---|---|---|---|")
    for trees in (25, 50, 100):
        model = RandomForestClassifier(trees, random_state=0).fit(*read(data, "magic"))
        (scratch / "forest.pickle").write_bytes(pickle.dumps(model))
        nodes = sum(tree.tree_.node_count for tree in model.estimators_)
        seconds, megabytes = compile_cost(scratch / "forest.pickle", data, scratch, "--trust")
        print(
            f"| {trees} | {nodes:,} | {seconds:.1f} | {seconds / nodes * 1e5:.1f} | {megabytes:.0f} |"
        )
    print()


def predict(data, _):
    """100,000 rows from an array, on one thread."""

    def seconds(function, rows):
        times = []
        for _ in range(3):
            start = time.process_time()
            function(rows)
            times.append(time.process_time() - start)
        return min(times)

    print("| Model | Data | Library, ms | treesynth, ms | Times as fast |\n|---|---|---|---|---|")
    models = {
        "XGBoost, 50 rounds of depth 4": XGBClassifier(n_estimators=50, max_depth=4, n_jobs=1),
        "XGBoost, 100 rounds of depth 6": XGBClassifier(n_jobs=1),
        "LightGBM, 30 rounds": LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1),
        "HistGradientBoosting, 30 rounds": HistGradientBoostingClassifier(max_iter=30),
        "Random forest, 10 whole trees": RandomForestClassifier(10, random_state=0),
    }
    for name, model in models.items():
        for table in ("magic", "pendigits"):
            (x, y), (test, _) = read(data, table), read(data, table, "test")
            rows = test[np.random.default_rng(0).integers(len(test), size=100_000)]
            design = treesynth.compile(model.fit(x, y), x)
            theirs, ours = seconds(model.predict, rows), seconds(design.predict, rows)
            print(
                f"| {name} | {table} | {theirs * 1e3:.0f} | {ours * 1e3:.0f} | {theirs / ours:.1f} |"
            )


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for part in (boosted, forest, predict):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(Path(sys.argv[1]), Path(folder))
