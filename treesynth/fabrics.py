"""What the compiler needs to know about each FPGA family."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fabric:
    name: str
    lut_inputs: int
    level_ns: float
    """One LUT and its routing."""
    carry_levels: float
    """One bit of a carry chain, in LUT levels."""
    register_ns: float
    """Clock to output, and set-up."""


FABRICS = {
    fabric.name: fabric
    for fabric in (
        Fabric("xilinx", lut_inputs=6, level_ns=0.8, carry_levels=0.04, register_ns=1.0),
        Fabric("ecp5", lut_inputs=4, level_ns=1.2, carry_levels=0.05, register_ns=1.2),
        Fabric("ice40", lut_inputs=4, level_ns=1.7, carry_levels=0.09, register_ns=1.5),
        Fabric("gowin", lut_inputs=4, level_ns=1.7, carry_levels=0.05, register_ns=1.5),
    )
}
DEFAULT_FABRIC = FABRICS["xilinx"]
