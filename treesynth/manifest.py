"""`manifest.json`: all that a program needs to drive the core, and the same as a Verilog header."""

import json
from importlib.metadata import version
from typing import Any

import msgspec

from treesynth.ir.ensemble import Feature
from treesynth.ir.ports import Float, Port
from treesynth.lower import Lowered
from treesynth.lower.cost import estimate_luts
from treesynth.lower.datapath import score_floor
from treesynth.lower.schedule import Schedule, flip_flops
from treesynth.options import Options

FORMAT = 1
MODEL_FILE = "ensemble.json"
Manifest = dict[str, Any]


def _input(feature: Feature, port: Port, lsb: int) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": feature.name, "lsb": lsb, "bits": port.bits}
    if isinstance(port, Float):
        return entry | {"kind": port.cast}
    if feature.categories is None:
        entry |= msgspec.to_builtins(port)
    else:
        entry |= {"kind": "category", "categories": list(feature.categories), "other": port.max}
    entry["missing"] = port.missing
    return {key: value for key, value in entry.items() if value is not None}


def make_manifest(lowered: Lowered, schedule: Schedule, options: Options) -> Manifest:
    model, circuit, inputs, lsb = lowered.model, lowered.circuit, [], 0
    for index, port in model.ports.items():
        inputs.append(_input(model.features[index], port, lsb))
        lsb += port.bits
    manifest: Manifest = {
        "format": FORMAT,
        "treesynth": version("treesynth"),
        "top": options.name,
        "verilog": f"{options.name}.v",
        "model": MODEL_FILE,
        "latency": schedule.latency,
        "inputs": inputs,
    }
    number = {
        "signed": False,
        "scale": model.scale,
        "offset": score_floor(model) * model.scale,
        "link": model.link,
    }
    if model.classes is None:
        manifest["output"] = {"bits": len(circuit.outputs["out_value"])} | number
    else:
        manifest["classes"] = list(model.classes)
    if scores := circuit.outputs.get("out_scores"):
        manifest["scores"] = {
            "count": len(model.bias),
            "bits": len(scores) // len(model.bias),
        } | number
    return manifest | {
        "error_bound": lowered.error_bound,
        "family": options.family,
        "estimate": {
            "luts": estimate_luts(circuit, options.fabric),
            "flip_flops": flip_flops(circuit, schedule),
            "megahertz": round(schedule.megahertz(options.fabric)),
        },
    }


def describe_input(entry: dict[str, Any]) -> str:
    """A port in words. Users' text appears as JSON strings, in ASCII and on one line."""
    if entry["kind"] == "fixed":
        text = f"{'signed' if entry['signed'] else 'unsigned'} {entry['min']} to {entry['max']}"
        text += f", step {entry['scale']!r}" * (entry["scale"] != 1)
        text += f", offset {entry['offset']!r}" * (entry["offset"] != 0)
    elif entry["kind"] == "category":
        text = f"index of {len(entry['categories'])} categories, other {entry['other']}"
    else:
        text = entry["kind"]
    return text + (f", missing {entry['missing']}" if "missing" in entry else "")


def verilog_header(manifest: Manifest) -> str:
    def quoted(text: Any) -> str:
        """Tools act on words in comments (`synthesis translate_off`), so spaces are escaped too."""
        return json.dumps(text).translate({ord(c): f"\\u{ord(c):04x}" for c in " */`"})

    lines = [
        f"{manifest['top']}: made by treesynth {manifest['treesynth']}. manifest.json has the details.",
        f"One sample per clock, answered {manifest['latency']} clocks later. rst is synchronous.",
        "A fixed-point code is floor((x - offset) / step + 0.5), saturated.",
        "",
    ]
    for entry in manifest["inputs"]:
        place = f"in_data[{entry['lsb']} +: {entry['bits']}]"
        lines.append(f"{place:<20} {quoted(entry['name'])}: {describe_input(entry)}")
    lines += [
        f"{f'out_class == {i}':<20} {quoted(c)}" for i, c in enumerate(manifest.get("classes", []))
    ]
    for key, port in (("output", "out_value"), ("scores", "out_scores")):
        if number := manifest.get(key):
            formula = f"{number['link']}(code * {number['scale']!r} + {number['offset']!r})"
            lines.append(f"{port:<20} {number.get('count', 1)} x {number['bits']} bits: {formula}")
    return "".join(f"// {line}".rstrip() + "\n" for line in lines)
