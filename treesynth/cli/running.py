"""Commands that run a build, in software or on a board."""

from typing import Any

import click

import treesynth
from treesynth.cli.common import Result, command


@command(lambda result: click.echo("\n".join(map(str, result["predictions"]))))
@click.argument("design", metavar="DIR")
@click.argument("rows")
def predict(**arguments: Any) -> Result:
    """Print the hardware's answer for each row."""
    return {"predictions": treesynth.predict(**arguments).tolist()}


COMMANDS = (predict,)
