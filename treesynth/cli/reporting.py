"""Commands that measure a build."""

from typing import Any

import click

import treesynth
from treesynth.cli.common import Result, command, terminal
from treesynth.fabrics import FABRICS


def _show_report(result: Result) -> None:
    terminal().show_table("family", result["fpga"])
    terminal().show_facts((key, value) for key, value in result.items() if key != "fpga")


@command(_show_report)
@click.argument("design", metavar="DIR")
@click.option("--data", metavar="ROWS", help="Rows on which to compare with the source model.")
@click.option("--family", multiple=True, type=click.Choice(list(FABRICS)), help="[default: all]")
def report(**arguments: Any) -> Result:
    """Measure size and depth with Yosys."""
    return treesynth.report(**arguments)


COMMANDS = (report,)
