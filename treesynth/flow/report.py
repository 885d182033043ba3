"""The size of a design."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from treesynth.design import Design, Folder, load
from treesynth.errors import UserError, suggest
from treesynth.fabrics import FABRICS
from treesynth.flow.fpga import measure

logger = logging.getLogger(__name__)


def report(
    design: Folder | Design, data: Any = None, *, family: Sequence[str] = ()
) -> dict[str, Any]:
    """LUTs, flip-flops, carry cells and depth from Yosys, for some FPGA families or for all."""
    design = load(design)
    families = (family,) if isinstance(family, str) else tuple(family or FABRICS)
    if unknown := [name for name in families if name not in FABRICS]:
        raise UserError(f"there is no family {unknown[0]!r}; {suggest(unknown[0], FABRICS)}")
    result: dict[str, Any] = {key: design.manifest[key] for key in ("top", "latency")}
    if data is not None:
        result["data"] = design.compare(design.sample(data))
    logger.info("Synthesising for %s", ", ".join(families))
    usage = measure(design.verilog, design.manifest["top"], families)
    return result | {"fpga": {name: asdict(used) for name, used in usage.items()}}
