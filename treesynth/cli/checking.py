"""Commands that check a build."""

from typing import Any

import click

import treesynth
from treesynth.cli.common import Result, command, show_facts

_SIMULATORS = click.Choice(["icarus", "verilator"])


@command(show_facts)
@click.argument("design", metavar="DIR")
@click.option("--data", metavar="ROWS", help="Rows to simulate, besides those on every threshold.")
@click.option("--label", metavar="COLUMN", help="The label column, for accuracy.")
@click.option("--simulator", type=_SIMULATORS, help="[default: icarus, or else verilator]")
@click.option(
    "--board",
    metavar="NAME",
    help="Drive what `build` made through its serial line, with line faults.",
)
@click.option("--waves", is_flag=True, help="Write waveforms into DIR.")
def simulate(**arguments: Any) -> Result:
    """Simulate the Verilog with cocotb; fail on any mismatch."""
    return treesynth.simulate(**arguments)


@command(show_facts)
@click.option("--simulator", type=_SIMULATORS, default="icarus", show_default=True)
def setup(simulator: str) -> Result:
    """Install a simulator for this user, if none is on PATH."""
    return treesynth.setup(simulator)


COMMANDS = (simulate, setup)
