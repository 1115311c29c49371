"""Draws what `benchmarks.turns --save` wrote. It runs in the peers' environment.

PYTHON benchmarks/plot.py MEDIANS.json PICTURE.png
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

LINES = {
    "LangGraph": {"color": "#8c6bb1"},
    "pydantic-ai": {"color": "#d95f02"},
    "OpenAI Agents SDK": {"color": "#1b9e77"},
    "minimal host": {"color": "#888888", "linestyle": ":"},
    "sessiond": {"color": "#1f4e9e", "linewidth": 3},
}


def main(source, target):
    medians, figure = (
        json.loads(Path(source).read_text()),
        Figure((7, 4), 110, layout="constrained"),
    )
    axes = figure.subplots()
    for name, style in LINES.items():
        sizes = list(map(int, medians[name]))
        axes.loglog(sizes, list(medians[name].values()), marker="o", label=name, **style)
    axes.minorticks_off()
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.set_yticks(ticks := [5, 10, 20, 50, 100, 200], map(str, ticks))
    axes.set(
        xlabel="Messages in the thread", ylabel="Median ms", title="What a host adds to a turn"
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
