"""A server with a small model and no client."""

import statistics
from collections.abc import Iterator

from ..page import table
from . import servers
from .part import Report, Row, Target, figure

GOALS = {
    "idle_rss_mb": ("memory", 30, " MB"),
    "ready_ms": ("time to ready", 50, " ms"),
    "idle_cpu_percent": ("share of a core", 0.1, " %"),
}


def measure(quick: bool) -> Iterator[Row]:
    seconds, starts = (0.3, 1) if quick else (4, 3)
    for name, runs in {
        "robustgd": [servers.go_clients(1000, 10, 0.05, idle=seconds) for _ in range(starts)],
        "Flower": [servers.flower(1000, 0, seconds) for _ in range(starts)],
    }.items():
        yield {"server": name} | {key: statistics.median(run[key] for run in runs) for key in GOALS}


def report(rows: list[Row]) -> Report:
    header = ["Server", *(f"{title.capitalize()},{unit}" for title, _, unit in GOALS.values())]
    lines = ([row["server"], *(figure(row[key]) for key in GOALS)] for row in rows)
    targets = [
        Target(f"Idle: {title}", rows[0][key], goal, unit, at_most=True) for key, (title, goal, unit) in GOALS.items()
    ]
    return Report(table(header, lines), targets)
