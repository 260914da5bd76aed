"""The chart of docs/performance.md."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import aggregation, rounds
from .part import Row, figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = {
    rounds.DEFAULT: "#0072b2",
    rounds.PYTHON: "#56b4e9",
    rounds.FLOWER: "#d55e00",
    aggregation.NUMPY: "#009e73",
    aggregation.BYZFL: "#cc79a7",
}


def bars(axes: Axes, title: str, groups: list[str], series: dict[str, list[float]]) -> None:
    width = 0.85 / len(series)
    log = max(map(max, series.values())) > 30 * min(map(min, series.values()))
    for i, (name, values) in enumerate(series.items()):
        places = np.arange(len(groups)) + (i - (len(series) - 1) / 2) * width
        drawn = axes.bar(places, values, width, label=name, color=COLOURS[name], log=log)
        axes.bar_label(drawn, [figure(value) for value in values], fontsize=8)
    axes.set_xticks(range(len(groups)), groups, fontsize=9)
    axes.set_title(title, fontsize=11)
    axes.margins(y=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=8, ncols=len(series), loc="upper center", columnspacing=1)


def draw(file: Path, whole_rounds: list[Row], rules: list[Row]) -> None:
    canvas = Figure((11, 7), layout="constrained")
    *panels, last = canvas.subplots(2, 2).flat
    sizes = [f"{row['values']:,} values" for row in whole_rounds if row["server"] == rounds.FLOWER]
    for axes, (key, title) in zip(panels, rounds.COLUMNS.items(), strict=True):
        names = (rounds.DEFAULT, rounds.PYTHON, rounds.FLOWER)
        series = {name: [row[key] for row in whole_rounds if row["server"] == name] for name in names}
        better = "higher" if key == "rounds_per_second" else "lower"
        bars(axes, f"{title}, with ten clients ({better} is better)", sizes, series)

    cases = [row for row in rules if row["rule"] == "auto" and row["threads"] == 1]
    series = {name: [row[name] for row in cases] for name in ("robustgd", aggregation.NUMPY, aggregation.BYZFL)}
    bars(last, "The default rule, ms on one thread (lower is better)", list(map(aggregation.shape, cases)), series)
    canvas.savefig(file, dpi=110)
