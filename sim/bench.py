"""A cocotb bench for the core in this folder. It needs cocotb and a simulator, but not treesynth.

    python bench.py [--simulator icarus|verilator] [--waves]

It feeds vectors.txt to the core, with idle gaps and a reset, and checks on every clock that
`out_valid` and the answer come exactly `latency` clocks after their sample.
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import Timer

HERE = Path(__file__).resolve().parent
IDLE, RESET = -1, -2
SHOWN = 5


def plan(count: int, latency: int) -> Iterator[int]:
    """What happens on each clock: a row's number, a gap, or a reset."""
    chance = random.Random(0)
    # The first rows are cut off by a reset while in flight, so all rows follow again.
    yield from (row % count for row in range(latency + 2))
    yield RESET
    for row in range(count):
        if chance.random() < 0.05:
            yield from [IDLE] * chance.randint(1, 3)
        yield row
    yield from [IDLE] * (latency + 2)


def read(port: Any) -> int | None:
    """None stands for X or Z."""
    bits = str(port.value)
    return None if bits.strip("01") else int(bits, 2)


@cocotb.test()
async def answers_every_row_on_time(dut: Any) -> None:
    latency = json.loads((HERE / "manifest.json").read_text())["latency"]
    heading, *lines = (HERE / "vectors.txt").read_text().splitlines()
    ports = [getattr(dut, name) for name in heading.split()[1:]]
    vectors = [[int(word, 16) for word in line.split()] for line in lines]
    half, noise = Timer(5, "ns"), random.Random(1)

    dut.rst.value, dut.in_valid.value, dut.in_data.value = 1, 0, 0
    for level in (0, 1):
        dut.clk.value = level
        await half

    in_flight = deque([IDLE] * latency)
    faults = []
    for clock, step in enumerate(plan(len(vectors), latency)):
        dut.clk.value, dut.rst.value = 0, int(step == RESET)
        # A sample that is offered during a reset must not come out either.
        dut.in_valid.value = int(step >= 0 or (step == RESET and latency > 0))
        dut.in_data.value = vectors[step][0] if step >= 0 else noise.getrandbits(len(dut.in_data))
        await half

        in_flight.append(step)
        row = in_flight.popleft()
        if (valid := read(dut.out_valid)) != (row >= 0):
            faults.append(f"clock {clock}: out_valid is {valid}, expected {int(row >= 0)}")
        elif row >= 0:
            seen = [read(port) for port in ports]
            if seen != vectors[row][1:]:
                faults.append(f"row {row + 1}: the core gave {seen}, expected {vectors[row][1:]}")
        if step == RESET:
            in_flight = deque([IDLE] * latency)
        dut.clk.value = 1
        await half

    outcome = {"mismatches": len(faults), "first": faults[:SHOWN]}
    Path("outcome.json").write_text(json.dumps(outcome))
    assert not faults, "; ".join(faults[:SHOWN])


def run(simulator: str, waves: bool, work: Path) -> bool:
    from cocotb_tools.runner import get_results, get_runner

    manifest = json.loads((HERE / "manifest.json").read_text())
    runner, icarus = get_runner(simulator), simulator == "icarus"
    runner.build(
        sources=[HERE / manifest["verilog"]],
        hdl_toplevel=manifest["top"],
        build_dir=work,
        build_args=[] if icarus else ["-Wno-fatal"] + ["--trace-fst"] * waves,
        timescale=("1ns", "1ps"),
        waves=waves,
    )
    results = runner.test("bench", manifest["top"], build_dir=work, waves=waves)
    for dump in work.glob("*.fst"):
        shutil.move(dump, HERE / "waves.fst")
    tests, failed = get_results(results)
    return tests > 0 and not failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulator", choices=["icarus", "verilator"], default="icarus")
    parser.add_argument("--waves", action="store_true", help="write waves.fst")
    parser.add_argument("--work", type=Path, help="keep the simulator's files in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        passed = run(arguments.simulator, arguments.waves, arguments.work or Path(scratch))
    print("PASSED" if passed else "FAILED")
    sys.exit(not passed)
