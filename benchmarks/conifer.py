"""The same three models through treesynth, exact and at --agreement 0.995, beside conifer's figures.

    python benchmarks/conifer.py SHARED [exact] [narrowed]

SHARED holds data/, models/ and yardstick/conifer.tsv. Every design is made by the command line from
the training rows alone, then simulated on the test rows and held against the library's `predict`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import pandas as pd
import skops.io
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

# Each build's options, and the build of conifer's that it is held against.
BUILDS = {"exact": ([], "default"), "narrowed": (["--agreement", "0.995"], "smallest")}


def command(*words):
    line = [sys.executable, "-m", "treesynth", *map(str, words), "--json"]
    return json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)


def source_model(case, shared, scratch):
    """The model, and its file."""
    if case.model.endswith(".json"):
        model = XGBClassifier()
        model.load_model(shared / case.model)
        return model, shared / case.model
    train = pd.read_csv(shared / "data" / case.set / "train.csv.gz")
    model = RandomForestClassifier(16, max_depth=6, random_state=0)
    skops.io.dump(model.fit(train.iloc[:, :-1], train.iloc[:, -1]), scratch / "forest.skops")
    return model, scratch / "forest.skops"


def measure(case, options, shared, scratch):
    (model, file), folder = source_model(case, shared, scratch), scratch / case.set
    train, test = (shared / "data" / case.set / f"{part}.csv.gz" for part in ("train", "test"))
    built = command("compile", file, "--data", train, "-o", folder, *options)
    command("simulate", folder, "--data", test)  # fails unless the Verilog equals `predict`
    ours = command("predict", folder, test)["predictions"]
    differing = int((model.predict(pd.read_csv(test).iloc[:, :-1]) != ours).sum())
    size = command("report", folder, "--family", "xilinx")["fpga"]["xilinx"]
    return size | {"differing": differing, "rows": len(ours), "latency": built["latency"]}


def table(name, shared, scratch):
    options, theirs = BUILDS[name]
    print("\n| Model | Compiler | Agreement | LUTs | Flip-flops | Clocks |\n" + "|---" * 6 + "|")
    ratios = []
    for _, case in pd.read_csv(shared / "yardstick" / "conifer.tsv", sep="\t").iterrows():
        ours = measure(case, options, shared, scratch)
        luts, flip_flops = case[f"{theirs}_luts"], case[f"{theirs}_flip_flops"]
        ratios.append((luts / ours["luts"], flip_flops / ours["flip_flops"]))
        share = 1 - ours["differing"] / ours["rows"]
        agreement = f"{share:.2%} ({ours['differing']} of {ours['rows']:,} differ)"
        size = f"{ours['luts']:,} | {ours['flip_flops']:,} | {ours['latency']}"
        print(f"| {case.set} | treesynth | {agreement} | {size} |")
        size = f"{luts:,} | {flip_flops:,} | {case.clocks}"
        print(f"| | conifer, {theirs} | {case[f'{theirs}_agreement']:.2f}% | {size} |", flush=True)
    luts, flip_flops = map(geometric_mean, zip(*ratios))
    print(
        f"\nGeometric means: {luts:.1f} times fewer LUTs, {flip_flops:.1f} times fewer flip-flops."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for build in sys.argv[2:] or BUILDS:
            table(build, Path(sys.argv[1]), Path(temporary))
