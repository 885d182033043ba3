"""From an Ensemble to a smaller one.

Each name in `options.METHODS` other than "exact" is a module here with `reduce(task) -> Reduction`.
"""

from importlib import import_module

from treesynth.reduce.task import Reduction, Task


def reduce(task: Task) -> Reduction:
    options = task.options
    if options.agreement is not None:
        return import_module("treesynth.reduce.narrow").reduce(task)
    if options.method != "exact":
        return import_module(f"treesynth.reduce.{options.method}").reduce(task)
    return Reduction(task.forest)
