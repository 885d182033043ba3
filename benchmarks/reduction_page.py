"""The page of results for benchmarks/reduction.py. Every figure and verdict comes from the run."""

import os
import platform
import textwrap
from collections.abc import Iterable, Iterator
from statistics import mean
from typing import Any

# Alkhoury and Welke, Splitting Stump Forests, Discovery Science 2024
PAPER_COMPRESSION = {
    "adult": 0.017,
    "bank": 0.005,
    "rice": 0.037,
    "room": 0.025,
    "shoppers": 0.02,
    "spambase": 0.012,
}
PAPER_ACCURACY = {"adult": 86.6, "letter": 92.0, "magic": 86.6, "satlog": 87.4, "spambase": 94.5}

Figures = dict[str, Any]


def prose(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 110, break_on_hyphens=False)


def table(heading: str, rows: Iterable[Iterable[Any]]) -> str:
    lines = [heading, " | ".join("---" for _ in heading.split("|"))]
    lines += (" | ".join(map(str, row)) for row in rows)
    return "\n".join(f"| {line} |" for line in lines)


def verdict(holds: bool) -> str:
    return "yes" if holds else "**no**"


def gain(result: Figures) -> float:
    return result["accuracy"] - result["source_accuracy"]


def averages(results: list[Figures]) -> tuple[float, float]:
    return mean(result["kept"] for result in results), mean(map(gain, results))


def saving(designs: Figures, name: str, figure: str) -> float:
    """The mean of each set's saving, in percent."""
    return 100 - 100 * mean(row[name][figure] / row["forest"][figure] for row in designs.values())


def claims(figures: Figures) -> str:
    designs, rows = figures["designs"], []
    for forests, results in (
        ("depth 6", [row["flat"] for row in designs.values()]),
        ("unpruned", [flat for flat, _ in figures["deep"].values()]),
    ):
        kept, change = averages(results)
        rows.append(
            (
                f"Flat logic, {forests}: at most 9.4% of the trees, within 1 point",
                "9.43%, at comparable error",
                f"{kept:.1f}%, {change:+.2f} points",
                verdict(kept <= 9.4 and change >= -1),
            )
        )
    _, change = averages([row["hierarchical"] for row in designs.values()])
    area, energy = (saving(designs, "hierarchical", figure) for figure in ("area", "energy"))
    for target, published, measured, holds in (
        ("the forest's accuracy", "better", f"{change:+.2f} points", change >= 0),
        ("62% less area", "62% less", f"{area:.0f}% less", area >= 62),
        ("50% less energy", "21.5% less power", f"{energy:.0f}% less", energy >= 50),
    ):
        rows.append((f"Hierarchical logic, depth 6: {target}", published, measured, verdict(holds)))
    for place, form in enumerate(("as published", "by the default search")):
        met = sum(
            pair[place]["compression"] <= PAPER_COMPRESSION[name] and gain(pair[place]) >= -2
            for name, pair in figures["compression"].items()
        )
        target = f"Stumps, {form}: six compression ratios within 2 points"
        rows.append((target, "0.005 to 0.037", f"{met} of 6", verdict(met == 6)))
    for other, words in (("random", "random"), ("lowest", "low-scoring")):
        wins = sum(row["balanced"] > row[other] for row in figures["selections"].values())
        target = f"Balanced nodes beat as many {words} ones"
        rows.append((target, "they do", f"on {wins} of 6 sets", verdict(wins == 6)))
    return table("Target | Published | Measured | Holds", rows)


def hardware(figures: Figures, most_luts: int) -> Iterator[str]:
    designs = figures["designs"]
    every = [design for row in designs.values() for design in row.values()]
    ratios = [d["luts"] / d["estimated_luts"] for d in every if d.get("luts", 0) >= 100]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}" if ratios else "an unknown number of"
    yield "## Hardware"
    yield prose("""Each set has one random forest of 100 trees of depth 6, as `treesynth fit
        --trees 100 --depth 6` trains it. A change in accuracy is against that forest with
        scikit-learn's soft vote. Area and energy are against its hard vote, which needs no wide leaves
        and so is the smaller circuit. Shallow trees leave the forest short of its best on some sets,
        which favours the reduced designs; unpruned forests follow below.""")
    yield table(
        "Design | What it is",
        [
            ("forest", "A majority vote of all 100 trees"),
            ("flat", "`--method logic --groups 1 --max-loss 0`"),
            ("vote", "A majority vote of the best trees out of bag, as many as flat logic keeps"),
            ("hierarchical", "`--method logic --groups 7 --max-loss 0`"),
            ("stumps", "`--method ssf`"),
        ],
    )
    yield prose(f"""Designs have the default pipeline. Area and energy per inference are
        [estimates](energy.md) in the built-in sky130 cells, with toggles from all test rows in file
        order. LUTs are Yosys' 6-input count; `~` marks the compiler's own estimate, given where that is
        over {most_luts:,}. On the measured designs of 100 LUTs or more, Yosys gave {spread}
        times the estimate. Icarus ran each design's Verilog on the first 500 test rows and on every
        threshold, and the gates ran on all test rows: {len(every)} designs,
        {sum(design["mismatches"] for design in every)} mismatches.""")
    rows = []
    for name in next(iter(designs.values())):
        kept, change = averages([row[name] for row in designs.values()])
        savings = (f"{saving(designs, name, figure):.1f}%" for figure in ("area", "energy"))
        rows.append((name, f"{change:+.2f}", f"{kept:.1f}", *savings))
    yield table("Mean over the sets | Points | Trees or stumps | Area saved | Energy saved", rows)
    yield table(
        "Set (soft vote) | Design | Accuracy | Trees or stumps | LUTs | Area, µm² | Energy, pJ",
        (
            (
                f"{data} ({design['source_accuracy']:.2f})" * (name == "forest"),
                name,
                f"{design['accuracy']:.2f}",
                design["kept"],
                f"{design['luts']:,}" if "luts" in design else f"~{design['estimated_luts']:,}",
                f"{design['area']:,.0f}",
                f"{design['energy']:,.{1 if design['energy'] >= 1 else 2}f}",
            )
            for data, row in designs.items()
            for name, design in row.items()
        ),
    )


def logic(figures: Figures) -> Iterator[str]:
    deep, large = figures["deep"], figures["large"]
    yield "## Logic on unpruned forests"
    yield prose("""These are the 100 trees that `fit` trains by default, with no hardware made. Flat
        is as above, and the default is `--method logic` alone. The last column is the change that the
        default reported from out-of-bag rows, to hold against the change on test rows.""")
    rows = [
        (name, pair[0]["source_accuracy"], *averages(pair[:1]), *averages(pair[1:]), -pair[1]["points_lost"])
        for name, pair in deep.items()
    ]  # fmt: skip
    rows.append(("mean", *map(mean, list(zip(*rows))[1:])))
    formats = ("", ".2f", ".3g", "+.2f", ".3g", "+.2f", "+.2f")
    yield table(
        "Set | Forest | Flat: trees | Points | Default: trees | Points | Reported",
        (map(format, row, formats) for row in rows),
    )
    yield prose(f"""With 500 unpruned trees on letter (26 classes), the default took
        {large["reduce_seconds"]:.0f} CPU seconds, and kept {large["kept"]} trees at
        {large["accuracy"]:.2f}% against the forest's {large["source_accuracy"]:.2f}%.""")
    yield "## Encodings, partitions and the switch"
    yield prose("""The hierarchical design of depth 6 with one option changed, as the mean over
        drybean, pendigits and satlog. The defaults are `binary` and `diverse`.""")
    variants = ((name, *averages(results)) for name, results in figures["variants"].items())
    yield table(
        "Option | Trees | Points", ((f"`{n}`", f"{k:.1f}", f"{c:+.2f}") for n, k, c in variants)
    )
    yield prose("""`--groups 5 --switchable` on satlog at depth 6, in pJ per inference. Groups share
        comparators and the clock, and neither stops when a group is off.""")
    switched = figures["switched"]
    rows = [
        (off, f"{settings[0][0]:.2f}", *(f"{energy:.1f}" for _, energy in settings))
        for off, settings in enumerate(zip(*(design["settings"] for design in switched)))
    ]
    rows.append(("no switch", rows[0][1], *(f"{design['plain']:.1f}" for design in switched)))
    stages = " | ".join(f"Latency {design['latency']}" for design in switched)
    yield table(f"Groups off | Accuracy | {stages}", rows)


def stumps(figures: Figures) -> Iterator[str]:
    yield "## Stumps"
    yield prose("""Compression is stumps over all nodes of a forest of 64 trees of depth 15. The
        published form is `--balance` from 0.05 to 0.45 on forests of 16, 32 and 64 trees of depth 5, 10
        and 15, with no rounding: of these, the one with the fewest stumps that is within 2 points on
        held-out rows. The default search is `--method ssf` on the largest forest alone. One class is
        much the commonest in adult, bank, room and shoppers, which makes 2 points a loose bound there.""")
    yield table(
        "Set | Forest | Paper | Published form: stumps | Ratio | Points | Default: stumps | Ratio | Points",
        (
            (
                name,
                f"{pair[0]['source_accuracy']:.2f}",
                PAPER_COMPRESSION[name],
                *(f"{r['kept']} | {r['compression']:.5f} | {gain(r):+.2f}" for r in pair),
            )
            for name, pair in figures["compression"].items()
        ),
    )
    yield prose("""Accuracy of `StumpEncoder` with logistic regression, on the nodes with a balance
        of at least 0.4, on as many at random, and on as many of the lowest. Each figure is the mean over
        five forests of 16 trees of depth 5, with categories as numbers.""")
    yield table(
        "Set | Balanced | Random | Lowest",
        (
            (name, *(f"{row[key]:.2f}" for key in ("balanced", "random", "lowest")))
            for name, row in figures["selections"].items()
        ),
    )
    yield prose("""Accuracy of `--balance 0.05` on 64 trees of depth 5. The paper's figure is the
        cross-validated best of a grid, and its letter file repeats rows.""")
    yield table(
        "Set | Forest | Stumps | Accuracy | Paper",
        (
            (name, f"{r['source_accuracy']:.2f}", r["kept"], f"{r['accuracy']:.2f}", PAPER_ACCURACY[name])
            for name, r in figures["published"].items()
        ),
    )  # fmt: skip


def page(figures: Figures, most_luts: int, seconds: float) -> str:
    parts = [
        "# Results: logic minimisation and stumps",
        "This page is written by",
        f"    python benchmarks/reduction.py DATA --work DIR --most-luts {most_luts}",
        prose(f"""which took {seconds / 60:.0f} CPU minutes on a {os.cpu_count()}-core
            {platform.machine()} machine. It covers {len(figures["designs"])} public sets from the UCI
            repository, each with one split and one seed. Accuracy is in percent of test rows, which play
            no part in any choice. [logic.md](logic.md) and [stumps.md](stumps.md) describe the methods."""),
        "## Against the published claims",
        prose("""The claims about logic are from Wang and Blanton's abstracts, which had other data,
            forests and cells. Those about stumps are from Alkhoury and Welke's paper. Measured figures
            are means over the sets."""),
        claims(figures),
        *hardware(figures, most_luts),
        *logic(figures),
        *stumps(figures),
    ]
    return "\n\n".join(parts) + "\n"
