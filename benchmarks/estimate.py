"""The quick LUT estimate against Yosys, on data sets that its weights were not fitted to.

    python benchmarks/estimate.py DATA

DATA holds NAME/train.csv.gz.
"""

import sys
import time
from pathlib import Path

import pandas as pd

import treesynth
from treesynth.fabrics import FABRICS
from treesynth.flow.fpga import measure
from treesynth.hdl.core import Core
from treesynth.hdl.export import to_verilog
from treesynth.lower.cost import estimate_luts
from treesynth.lower.datapath import make_circuit
from treesynth.lower.schedule import make_schedule

FOREST = {"trees": 12, "depth": 5}
DESIGNS = [
    ("bank", "exact", {"method": "exact"}),
    ("room", "exact", {"method": "exact"}),
    ("credit", "narrowed", {"agreement": 0.99}),
    ("drybean", "narrowed", {"agreement": 0.99}),
    ("shoppers", "logic", {"method": "logic", "groups": 3}),
    ("har_pucrio", "logic", {"method": "logic"}),
    ("drybean", "stumps", {"method": "ssf"}),
    ("har_pucrio", "stumps", {"method": "ssf"}),
    ("drybean", "refit", {"max_luts": 60}),
    ("eeg_eye", "refit", {"max_luts": 200}),
]

if __name__ == "__main__":
    print("| Data | Method | Family | Yosys | Estimate | Error | Time, ms |\n" + "|---" * 7 + "|")
    for name, method, options in DESIGNS:
        rows = pd.read_csv(Path(sys.argv[1], name, "train.csv.gz")).head(2000)
        model = treesynth.fit(rows, **FOREST, **options)
        for family in ("xilinx", "ice40"):
            circuit, start = make_circuit(model.model, FABRICS[family]), time.process_time()
            estimate = estimate_luts(circuit, FABRICS[family])
            milliseconds = (time.process_time() - start) * 1e3
            core = Core(circuit, make_schedule(circuit, FABRICS[family]))
            luts = measure(to_verilog(core, "model"), "model", (family,))[family].luts
            figures = f"{luts:,} | {estimate:,} | {estimate / luts - 1:+.0%} | {milliseconds:.1f}"
            print(f"| {name} | {method} | {family} | {figures} |", flush=True)
