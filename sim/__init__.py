"""The cocotb benches. Each runs without treesynth."""
