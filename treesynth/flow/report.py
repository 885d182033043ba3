"""The size, speed and energy of a design, or of several side by side."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from treesynth.design import Design, Folder, load
from treesynth.errors import UserError, suggest
from treesynth.fabrics import FABRICS
from treesynth.flow.cells import measure_cells
from treesynth.flow.cells.liberty import read_liberty
from treesynth.flow.cells.library import Library, built_in
from treesynth.flow.fpga import measure
from treesynth.rows.matching import Sample
from treesynth.rows.table import read_rows

logger = logging.getLogger(__name__)


def report(
    design: Folder | Design | list[Folder | Design] | tuple[Folder | Design, ...],
    data: Any = None,
    *,
    label: str | None = None,
    family: Sequence[str] = (),
    liberty: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """What Yosys makes of a design, on some FPGA families or on all, and in standard cells.

    Rows give its accuracy and its energy per inference. A list of designs gives each one's report
    under "designs".
    """
    families = (family,) if isinstance(family, str) else tuple(family or FABRICS)
    if unknown := [name for name in families if name not in FABRICS]:
        raise UserError(f"there is no family {unknown[0]!r}; {suggest(unknown[0], FABRICS)}")
    library = built_in() if liberty is None else read_liberty(liberty)
    given = design if isinstance(design, list | tuple) else [design]

    # All input is read before the first synthesis, so that a mistake shows at once.
    designs = [load(each) for each in given]
    if any("engine" in each.manifest for each in designs):
        raise UserError(
            "report maps designs to gates, and a memory engine is mostly RAM: "
            "`treesynth build DIR --board NAME` gives its size"
        )
    rows = None if data is None else read_rows(data)
    samples = [None if rows is None else each.sample(rows, label) for each in designs]
    reports = {}
    for place, (each, sample) in enumerate(zip(designs, samples), 1):
        name = str(each.folder or each.manifest["top"])
        name += f" ({place})" * (name in reports)
        logger.info("Synthesising %s for %s and %s", name, ", ".join(families), library.name)
        reports[name] = _report(each, sample, families, library)
    return {"designs": reports} if given is design else reports[name]


def _report(
    design: Design, sample: Sample | None, families: tuple[str, ...], library: Library
) -> dict[str, Any]:
    manifest = design.manifest
    result = {key: manifest[key] for key in ("top", "method", "latency")}
    if sample is not None:
        result["data"] = design.compare(sample)
    result["cells"] = measure_cells(design, library, None if sample is None else sample.x)
    usage = measure(design.verilog, manifest["top"], families)
    return result | {"fpga": {name: asdict(used) for name, used in usage.items()}}
