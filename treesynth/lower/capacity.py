"""The size of a memory engine: which models it takes, how its nodes are laid out, what it costs."""

import math
from dataclasses import asdict, dataclass

from treesynth.errors import UserError
from treesynth.fabrics import Fabric

DEPTH_STEP = 256  # the shallowest block RAM
WORD_BITS = 32  # a model loads in words of this width
STEP_BITS = 24
_VERSION = 1  # of the image's layout
_RAM_LEVELS = {"xilinx": 4, "ecp5": 8, "ice40": 1, "gowin": 4}  # a read, in LUTs
_DESCRIPTOR = {
    "version": 4,
    "lanes": 8,
    "depth_steps": 14,
    "features": 13,
    "bits": 7,
    "classes": 12,
    "score_bits": 6,
}


def index_bits(count: int) -> int:
    return max(1, (count - 1).bit_length())


@dataclass(frozen=True, kw_only=True)
class Capacity:
    lanes: int
    nodes: int
    """Over all lanes."""
    features: int
    bits: int
    """The widest input port."""
    classes: int
    """Zero for a regression."""
    score_bits: int

    def __post_init__(self) -> None:
        most = {name: (1 << width) - 1 for name, width in _DESCRIPTOR.items()}
        most |= {"bits": 64, "nodes": most["depth_steps"] * DEPTH_STEP * self.lanes}
        for name, size in asdict(self).items():
            if size > most[name]:
                raise UserError(
                    f"the memory engine takes {name} up to {most[name]:,}, not {size:,}"
                )

    @property
    def descriptor(self) -> int:
        """The capacity in 64 bits, as the hardware reports it."""
        sizes = asdict(self) | {"version": _VERSION, "depth_steps": self.depth // DEPTH_STEP}
        number = 0
        for name, width in reversed(_DESCRIPTOR.items()):
            number = number << width | sizes[name]
        return number

    @classmethod
    def described_by(cls, descriptor: int) -> "Capacity":
        sizes = {}
        for name, width in _DESCRIPTOR.items():
            descriptor, sizes[name] = divmod(descriptor, 1 << width)
        if sizes.pop("version") != _VERSION:
            raise UserError("this engine was built by a later treesynth: upgrade to drive it")
        nodes = sizes.pop("depth_steps") * DEPTH_STEP * sizes["lanes"]
        return cls(nodes=nodes, **sizes)

    @property
    def depth(self) -> int:
        """The nodes in one lane."""
        return self.nodes // self.lanes

    @property
    def totals(self) -> int:
        return max(1, self.classes)

    @property
    def node_fields(self) -> dict[str, int]:
        """The widths of a stored node's fields, lowest first. An addition's value starts at `low`."""
        address = index_bits(self.depth)
        return {
            "adds": 1,
            "mirrored": int(self.bits >= 32),  # only floating-point ports need it
            "index": index_bits(max(self.features, self.totals)),
            "yes": address,
            "low": self.bits,
            "high": self.bits,
            "no": address,
            "spare": max(0, self.score_bits - 2 * self.bits - address),
        }

    @property
    def node_bits(self) -> int:
        return sum(self.node_fields.values())

    @property
    def node_words(self) -> int:
        return math.ceil(self.node_bits / WORD_BITS)

    def latency(self, steps: int) -> int:
        """The lanes walk, then their totals leave one by one through a tree of adders."""
        return steps + self.totals + index_bits(self.lanes) + 1

    def block_rams(self, fabric: Fabric) -> int:
        return self.lanes * min(
            math.ceil(self.depth / depth) * math.ceil(self.node_bits / width)
            for depth, width in fabric.ram_shapes
        )

    def estimate(self, fabric: Fabric) -> dict[str, int]:
        """Roughly what Yosys makes of the engine, with its loader."""
        per_input = 0.85 if fabric.lut_inputs <= 4 else 0.33  # LUTs per input of a multiplexer
        row, sums = self.features * self.bits, self.totals * self.score_bits
        kept = sums * (per_input if fabric.name == "ice40" else 0.2)  # the others have LUT RAM
        lane = row * per_input + kept + 3 * self.bits + 3 * self.score_bits + 3 * self.totals + 30
        registers = self.score_bits + self.totals + sums * (fabric.name == "ice40")
        levels = 5 + math.log(max(2, self.features), fabric.lut_inputs - 2) + self.bits / 16
        return {
            "luts": round(self.lanes * lane + 2 * self.score_bits + 550),
            "flip_flops": self.lanes * registers + row + self.node_bits + self.score_bits + 150,
            "block_rams": self.block_rams(fabric),
            "megahertz": round(fabric.megahertz(levels + _RAM_LEVELS[fabric.name])),
        }
