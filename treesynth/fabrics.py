"""What the compiler needs to know about each FPGA family."""

from dataclasses import dataclass, replace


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
    ram_shapes: tuple[tuple[int, int], ...]
    """The depths and widths that one block RAM can take."""

    def megahertz(self, levels: float) -> float:
        """The clock at which a path of so many LUTs just fits."""
        return 1000 / (self.register_ns + max(1, levels) * self.level_ns)


_RAM_4K = ((256, 16), (512, 8), (1024, 4), (2048, 2))
_RAM_18K = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))

# The delays are those of a family's slowest common part: UltraPlus for iCE40, grade 6 for ECP5.
FABRICS = {
    fabric.name: fabric
    for fabric in (
        Fabric("xilinx", 6, level_ns=0.8, carry_levels=0.04, register_ns=1.0, ram_shapes=_RAM_18K),
        Fabric("ecp5", 4, level_ns=1.3, carry_levels=0.05, register_ns=1.4, ram_shapes=_RAM_18K),
        Fabric("ice40", 4, level_ns=3.8, carry_levels=0.09, register_ns=3.4, ram_shapes=_RAM_4K),
        Fabric("gowin", 4, level_ns=1.9, carry_levels=0.04, register_ns=1.9, ram_shapes=_RAM_18K),
    )
}
DEFAULT_FABRIC = FABRICS["xilinx"]
_QUICKER_PARTS = {"ICE40HX": 2.5, "ICE40LP": 1.7}


def fabric_of_part(family: str, device: str) -> Fabric:
    fabric, speed = FABRICS[family], _QUICKER_PARTS.get(device.upper()[:7], 1)
    return replace(fabric, level_ns=fabric.level_ns / speed, register_ns=fabric.register_ns / speed)
