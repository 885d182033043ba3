"""A cocotb bench that makes a board top's serial line available to another process.

That process sends orders over a socket, and time passes only while one is carried out:

    ("write", bytes)             send these
    ("low", seconds)             hold the line low, as a glitch or a break does
    ("read", count, seconds)     answer with this many bytes, or with fewer if time runs out
"""

import json
import logging
import os
import sys
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import Timer
from cocotbext.uart import UartSink, UartSource


def pause(seconds: float) -> Timer:
    return Timer(max(1, round(seconds * 1e9)), "ns")


@cocotb.test()
async def serves_its_serial_line(dut: Any) -> None:
    settings = json.loads(os.environ["SERIAL_BENCH"])
    baud, byte_seconds = settings["baud"], 10 / settings["baud"]
    dut.rx.value = 1
    Clock(dut.clk, 2 * round(5e5 / settings["megahertz"]), "ps", impl="gpi").start(start_high=False)
    await pause(byte_seconds)
    source, sink = UartSource(dut.rx, baud), UartSink(dut.tx, baud)
    for end in (source, sink):
        end.log.setLevel(logging.WARNING)

    with Client(settings["socket"]) as host:
        while order := host.recv():
            match order:
                case "write", data:
                    source.write_nowait(data)
                    await source.wait()
                case "low", seconds:
                    dut.rx.value = 0
                    await pause(seconds)
                    dut.rx.value = 1
                    await pause(1 / baud)
                case "read", count, seconds:
                    while sink.count() < count and seconds > 0:
                        await pause(byte_seconds)
                        seconds -= byte_seconds
                    host.send(bytes(sink.read_nowait(min(count, sink.count()))))


if __name__ == "__main__":
    from cocotb_tools.runner import get_results, get_runner

    simulator, top, *sources = sys.argv[1:]
    runner = get_runner(simulator)
    runner.build(
        sources=[Path(source) for source in sources],
        hdl_toplevel=top,
        build_args=[] if simulator == "icarus" else ["-Wno-fatal", "--no-timing"],
        timescale=("1ns", "1ps"),
    )
    sys.exit(get_results(runner.test("serial_bench", top))[1])
