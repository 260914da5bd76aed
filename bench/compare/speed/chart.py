"""The chart of docs/performance.md."""

from pathlib import Path

from matplotlib.figure import Figure

from . import rounds
from .part import Row

COLOUR, FLOWER_COLOUR = "#0072b2", "#d55e00"  # Okabe and Ito's, which colour-blind readers can tell apart


def draw(file: Path, rows: list[Row]) -> None:
    """Draw each headline scenario's lead over Flower, with a panel for each size."""
    canvas = Figure((11, 3.4), layout="constrained")
    panels = canvas.subplots(1, len(rounds.SIZES), sharey=True)
    names = list(rounds.HEADLINE)
    for axes, size in zip(panels, rounds.SIZES, strict=True):
        shown = [row for row in rows if row["scenario"] in names and row["values"] == size and row["flower"]]
        bars = axes.barh([names.index(row["scenario"]) for row in shown], list(map(rounds.lead, shown)), color=COLOUR)
        axes.bar_label(bars, fmt="{:.1f}x", padding=3, fontsize=9)
        axes.axvline(1, color=FLOWER_COLOUR, label="Flower")
        axes.set_title(f"{size:,} values", fontsize=11)
        axes.margins(x=0.2)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(names)), [rounds.HEADLINE[name].title for name in names], fontsize=9)
    panels[0].invert_yaxis()
    panels[-1].legend(frameon=False, loc="lower right")
    canvas.suptitle("Rounds a second with ten clients, as a multiple of Flower's")
    canvas.savefig(file, dpi=110)
