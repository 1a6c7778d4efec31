#!/usr/bin/env python3
"""Draws time against size from the output of gpuccl-bench --csv.

Each collective gets a column, each number of ranks a row, and each label a line. Files whose
labels end in @TITLE share a row with that title instead.
"""

import argparse
import csv
from collections import defaultdict

from matplotlib import pyplot, ticker

Panel = tuple[str, str]
Curves = dict[str, dict[int, float]]


def read(sources: list[str]) -> dict[Panel, Curves]:
    panels: dict[Panel, Curves] = defaultdict(lambda: defaultdict(dict))
    for source in sources:
        name, _, path = source.partition("=")
        label, _, title = name.partition("@")
        with open(path, newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                curves = panels[title or f"{int(row['ranks'])} ranks", row["collective"]]
                curves[label][int(row["bytes"])] = float(row["avg_us"])
    return panels


def draw(panels: dict[Panel, Curves], columns: int | None, output: str) -> None:
    labels = list(dict.fromkeys(label for curves in panels.values() for label in curves))
    titles = list(dict.fromkeys(title for title, _ in panels))
    collectives = list(dict.fromkeys(collective for _, collective in panels))
    places = [(title, collective) for title in titles for collective in collectives]
    columns = columns or len(collectives)
    rows = -(-len(places) // columns)
    pyplot.rcParams.update({"svg.fonttype": "none", "text.parse_math": False})
    figure = pyplot.figure(figsize=(4.2 * columns, 3 * rows), layout="constrained")
    for (title, collective), curves in panels.items():
        axes = figure.add_subplot(rows, columns, places.index((title, collective)) + 1)
        for label, times in curves.items():
            points = zip(*sorted(times.items()), strict=True)
            axes.loglog(*points, ".-", label=label, color=f"C{labels.index(label)}")
        ticks = {32: "32 B", 2**10: "1 KiB", 2**15: "32 KiB", 2**20: "1 MiB", 2**25: "32 MiB"}
        limits = axes.get_xlim()
        axes.set_xticks([*ticks, 2**30], [*ticks.values(), "1 GiB"])
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.set(title=f"{collective}, {title}", ylabel="µs", xlim=limits)
        axes.legend(fontsize="small")
    figure.savefig(output, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("sources", nargs="+", metavar="LABEL=FILE")
    parser.add_argument("--collectives", metavar="LIST", help="only these")
    parser.add_argument("--columns", type=int, choices=range(1, 9), help="panels side by side")
    given = parser.parse_args()
    try:
        panels = read(given.sources)
    except (OSError, KeyError, TypeError, ValueError) as error:
        parser.error(f"each source is LABEL=FILE, from gpuccl-bench --csv: {error!r}")
    if given.collectives:
        wanted = given.collectives.replace(",", " ").split()
        panels = {panel: curves for panel, curves in panels.items() if panel[1] in wanted}
    if not panels:
        parser.error("the files have no such rows")
    draw(panels, given.columns, given.output)


if __name__ == "__main__":
    main()
