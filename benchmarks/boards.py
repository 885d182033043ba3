"""Bitstreams for every board, whether --clock is met, and the memory engine on a large forest.

    python benchmarks/boards.py SHARED WORK [boards] [icestick] [magic] [clocks] [engine]

SHARED holds data/ and models/. Builds and results are kept in WORK, so a stopped run resumes there.
Models are made from training rows alone. Fmax is nextpnr's, for the whole board top.
"""

import json
import sys
from pathlib import Path

import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier

import treesynth
from treesynth.board import find_board
from treesynth.flow.simulated_board import simulated_line
from treesynth.host import Device

FAST = 1_000_000  # baud; a slow line is slow to simulate
# The delay model was fitted on other models: of magic, rice, drybean and satlog.
CLOCK_TRIES = {
    "pendigits": [("ulx3s-85f", 150), ("ulx3s-85f", 80)],
    "spambase": [("ulx3s-85f", 125), ("icebreaker", 36), ("tang-nano-9k", 80)],
    "waveform": [("ulx3s-85f", 160), ("ulx3s-85f", 100), ("icebreaker", 24)],
    "california": [("ulx3s-85f", 150), ("ulx3s-85f", 60), ("tang-nano-9k", 100)],
    "adult": [("ulx3s-85f", 140), ("icestick", 90), ("icestick", 50), ("tang-nano-9k", 60)],
}


class Benchmark:
    def __init__(self, shared, work):
        self.shared, self.work = shared, work
        work.mkdir(parents=True, exist_ok=True)

    def rows(self, name, part):
        return pd.read_csv(self.shared / "data" / name / f"{part}.csv.gz")

    def kept(self, name, measure):
        path = self.work / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(measure()))
        return json.loads(path.read_text())

    def fitted(self, name, model):
        train = self.rows(name, "train").dropna()
        features = pd.get_dummies(train.iloc[:, :-1]).astype(float)
        return model.fit(features, train.iloc[:, -1]), features

    def boards(self):
        """One small exact forest on every board that is placed here."""
        forest, train = self.fitted("rice", RandomForestClassifier(5, max_depth=3, random_state=0))
        folder, test = self.work / "rice", self.rows("rice", "test")[:40]
        heading("Board", "Part", "Cells", "Clock, MHz", "Fmax, MHz", "Netlist simulation")
        for name, board in treesynth.list_boards().items():
            if board["output"] != "bitstream":
                continue

            def measure(name=name):
                treesynth.compile(forest, train, folder, board=name)
                built = treesynth.build(folder, name, baud=FAST)
                return built | treesynth.simulate(folder, test, board=name)

            result = self.kept(name, measure)
            figures = used(result, "cells"), f"{result['clock_mhz']:g}", result["fmax_mhz"]
            row(name, result["device"], *figures, simulated(result))

    def icestick(self):
        def measure():
            folder, test = self.work / "pendigits", self.rows("pendigits", "test")
            treesynth.fit(self.rows("pendigits", "train"), folder, board="icestick")
            result = treesynth.build(folder, "icestick") | treesynth.simulate(folder, test)
            treesynth.build(folder, "icestick", baud=FAST)
            return result | {"line": treesynth.simulate(folder, test[:200], board="icestick")}

        result = self.kept("pendigits", measure)
        print(
            f"\npendigits on the iCEstick: {result['accuracy']:.2%} of {result['rows']:,} test rows, "
            f"{used(result, 'cells')} cells, {result['fmax_mhz']} MHz; netlist: {simulated(result['line'])}"
        )

    def magic(self):
        def measure():
            model, folder = self.shared / "models" / "magic_xgb50d4.json", self.work / "magic"
            options = {"agreement": 0.995, "board": "ulx3s-85f", "clock": 150}
            treesynth.compile(model, self.rows("magic", "train"), folder, **options)
            return attempt(folder, "ulx3s-85f") | treesynth.simulate(
                folder, self.rows("magic", "test")
            )

        result = self.kept("magic", measure)
        print(
            f"\nmagic at --agreement 0.995 --clock 150: {result['fmax_mhz']} MHz, "
            f"{used(result, 'cells')} cells, latency {result['latency']}, "
            f"{result['placements']} placements, agreement {result['agreement']:.2%} on test rows"
        )

    def clock_model(self, name):
        """A model, its rows, and the options that it is compiled with."""
        if name == "pendigits":
            model = self.shared / "models" / "pendigits_xgb10d4.json"
            return model, self.rows(name, "train"), {"agreement": 0.995}
        models = {
            "spambase": RandomForestClassifier(12, max_depth=5, random_state=0),
            "waveform": RandomForestClassifier(4, max_depth=5, random_state=0),
            "california": GradientBoostingRegressor(n_estimators=20, max_depth=3, random_state=0),
            "adult": RandomForestClassifier(8, max_depth=3, random_state=0),
        }
        return *self.fitted(name, models[name]), {}

    def clocks(self):
        heading("Model", "Board", "--clock", "Latency", "Cells", "Fmax, MHz", "Placements", "Met")
        met = []
        for name, tries in CLOCK_TRIES.items():
            for board, clock in tries:

                def measure(name=name, board=board, clock=clock):
                    (model, rows, options), folder = self.clock_model(name), self.work / "clock"
                    design = treesynth.compile(
                        model, rows, folder, board=board, clock=clock, **options
                    )
                    return attempt(folder, board) | {"latency": design.manifest["latency"]}

                result = self.kept(f"{name}-{board}-{clock}", measure)
                met.append(result["fmax_mhz"] >= clock)
                figures = (
                    result["utilisation"]["cells"]["used"],
                    result["fmax_mhz"],
                    result["placements"],
                )
                row(name, board, clock, result["latency"], *figures, "yes" if met[-1] else "no")
        print(f"\n--clock was met in {sum(met)} of {len(met)} tries.")

    def engine(self):
        def measure():
            forest = RandomForestClassifier(40, max_leaf_nodes=256, random_state=0)
            forest, train = self.fitted("magic", forest)
            folder, test = self.work / "engine", self.rows("magic", "test").iloc[:, :-1]
            design = treesynth.compile(forest, train, folder, board="ulx3s-85f", engine="memory")
            built = treesynth.build(folder, "ulx3s-85f", baud=3_125_000)
            core = treesynth.simulate(folder, test[:1000])
            other, rows = self.fitted(
                "magic", RandomForestClassifier(4, max_depth=3, random_state=1)
            )
            loaded = treesynth.compile(other, rows)
            with simulated_line(design, find_board("ulx3s-85f")) as line:
                line.fault_rate = 0.003
                first = Device(design, line, delay=0).predict(test[:40])
                second = Device(loaded, line, load=True, delay=0).predict(test[:40])
            trees = [tree.tree_ for tree in forest.estimators_]
            return built | {
                "nodes": sum(tree.node_count for tree in trees),
                "longest_paths": sum(tree.max_depth + 1 for tree in trees),
                "capacity": design.manifest["engine"],
                "core_rows": core["rows"] + core["threshold_rows"],
                "differing": int((design.predict(test) != forest.predict(test)).sum()),
                "wrong_on_the_line": int((first != forest.predict(test[:40])).sum()),
                "wrong_after_loading": int((second != other.predict(test[:40])).sum()),
                "line_faults": line.faults,
            }

        result = self.kept("engine", measure)
        heading("The engine on ulx3s-85f", "")
        for resource in ("cells", "block_rams"):
            row(resource, used(result, resource))
        for key in ("fmax_mhz", "lanes", "latency", *list(result)[list(result).index("nodes") :]):
            row(key, result[key])


def attempt(folder, board):
    """A build's figures, whether or not it meets its clock."""
    try:
        return treesynth.build(folder, board)
    except treesynth.CheckFailed as failure:
        if "fmax_mhz" not in failure.result:
            raise
        return failure.result


def simulated(result):
    return "{rows} rows, {line_faults} line faults, {mismatches} wrong".format(**result)


def used(result, resource):
    return "{used:,} of {available:,}".format(**result["utilisation"][resource])


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    benchmark = Benchmark(Path(sys.argv[1]), Path(sys.argv[2]))
    for part in sys.argv[3:] or ["boards", "icestick", "magic", "clocks", "engine"]:
        getattr(benchmark, part)()
