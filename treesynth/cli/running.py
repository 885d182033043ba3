"""Commands that run a build, in software or on a board."""

from typing import Any

import click

import treesynth
from treesynth.cli.common import Result, command, terminal


@command(lambda result: click.echo("\n".join(map(str, result["predictions"]))))
@click.argument("design", metavar="DIR")
@click.argument("rows")
@click.option("--port", metavar="DEVICE", help="Ask the board on this serial port.")
@click.option("--baud", type=int, metavar="N", help="[default: that of the bitstream in DIR]")
@click.option("--load", is_flag=True, help="First load the model into the board's memory engine.")
def predict(**arguments: Any) -> Result:
    """Print the hardware's answer for each row."""
    return {"predictions": treesynth.predict(**arguments).tolist()}


def _show_build(result: Result) -> None:
    facts = {key: value for key, value in result.items() if key not in ("utilisation", "sources")}
    if not facts.pop("placed"):
        facts["placed"] = "not here: run the project in Vivado"
    for name, resource in result.get("utilisation", {}).items():
        used, available = resource["used"], resource["available"]
        facts[name] = f"{used:,} of {available:,} ({used / available:.0%})"
    terminal().show_facts(facts.items())


@command(_show_build)
@click.argument("design", metavar="DIR")
@click.option(
    "--board",
    required=True,
    metavar="NAME",
    help="One of `treesynth boards`, or the path of your own TOML file.",
)
@click.option(
    "--baud", type=int, default=115_200, show_default=True, help="The serial line's rate."
)
@click.option("--program", is_flag=True, help="Then configure the FPGA, with openFPGALoader.")
@click.option("--flash", is_flag=True, help="Let --program overwrite the board's flash.")
def build(**arguments: Any) -> Result:
    """Make a bitstream that answers over a board's serial port."""
    return treesynth.build(**arguments)


def _show_boards(result: Result) -> None:
    shown = ("family", "cells", "block_rams", "clock_mhz", "output")
    rows = {name: {key: facts[key] for key in shown} for name, facts in result["boards"].items()}
    terminal().show_table("board", rows)


@command(_show_boards)
def boards() -> Result:
    """List the built-in boards."""
    return {"boards": treesynth.list_boards()}


COMMANDS = (predict, build, boards)
