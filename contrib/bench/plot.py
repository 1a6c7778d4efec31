#!/usr/bin/env python3
"""Draws time against size from the output of gpuccl-bench --csv.

usage: plot.py OUTPUT.svg LABEL=FILE...
Each collective and number of ranks gets a panel, and each label a line.
"""

import argparse
import csv
from collections import defaultdict

from matplotlib import pyplot

Panel = tuple[int, str]
Curves = dict[str, dict[int, float]]


def read(sources: list[str]) -> dict[Panel, Curves]:
    panels: dict[Panel, Curves] = defaultdict(lambda: defaultdict(dict))
    for source in sources:
        label, _, path = source.partition("=")
        with open(path, newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                curves = panels[int(row["ranks"]), row["collective"]]
                curves[label][int(row["bytes"])] = float(row["avg_us"])
    return panels


def draw(panels: dict[Panel, Curves], labels: list[str], output: str) -> None:
    counts = sorted({ranks for ranks, _ in panels})
    collectives = sorted({collective for _, collective in panels})
    pyplot.rcParams.update({"svg.fonttype": "none", "text.parse_math": False})
    figure, grid = pyplot.subplots(
        len(counts),
        len(collectives),
        figsize=(5 * len(collectives), 3.6 * len(counts)),
        squeeze=False,
        layout="constrained",
    )
    for (ranks, collective), curves in panels.items():
        axes = grid[counts.index(ranks)][collectives.index(collective)]
        for label, times in curves.items():
            points = zip(*sorted(times.items()), strict=True)
            axes.loglog(*points, ".-", label=label, color=f"C{labels.index(label)}")
        ticks = {4: "4 B", 2**10: "1 KiB", 2**15: "32 KiB", 2**20: "1 MiB", 2**25: "32 MiB"}
        axes.set_xticks([*ticks, 2**30], [*ticks.values(), "1 GiB"])
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.set(title=f"{collective}, {ranks} ranks", ylabel="µs")
        axes.legend(fontsize="small")
    figure.savefig(output, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("sources", nargs="+", metavar="LABEL=FILE")
    given = parser.parse_args()
    try:
        panels = read(given.sources)
    except (OSError, KeyError, TypeError, ValueError) as error:
        parser.error(f"each source is LABEL=FILE, from gpuccl-bench --csv: {error!r}")
    if not panels:
        parser.error("the files have no rows")
    draw(panels, [source.partition("=")[0] for source in given.sources], given.output)


if __name__ == "__main__":
    main()
