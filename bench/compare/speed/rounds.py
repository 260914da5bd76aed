"""Whole rounds of ten clients, against Flower's undefended FedAvg."""

from collections.abc import Callable, Iterator

from ..page import table
from . import servers
from .part import Report, Row, Target, figure

CLIENTS = 10
FLOWER, DEFAULT, PYTHON = "Flower FedAvg", "robustgd", "robustgd, Python clients"
# Each server's runs, of which the best figures count.
SERVERS: dict[str, list[Callable[[int, int, float], Row]]] = {
    FLOWER: [servers.flower, servers.flower_with_warm_heap],
    DEFAULT: [servers.go_clients] * 2,
    PYTHON: [servers.python_clients] * 2,
    'robustgd, sync = "always"': [lambda *run: servers.go_clients(*run, "--sync=always")],
    "robustgd, TLS": [lambda *run: servers.go_clients(*run, "--tls")],
}
COLUMNS = {
    "rounds_per_second": "Rounds a second",
    "server_cpu_ms_per_round": "Server CPU, ms a round",
    "peak_rss_mb": "Peak memory, MB",
}
# The advantage over Flower that is aimed at, by size.
GOALS = {
    "rounds_per_second": ("rounds a second, over Flower's", {1_000: 20, 100_000: 4, 1_000_000: 4}),
    "server_cpu_ms_per_round": ("Flower's CPU a round, over ours", {1_000: 12, 1_000_000: 2}),
    "peak_rss_mb": ("Flower's peak memory, over ours", {1_000: 3, 100_000: 3, 1_000_000: 3}),
}


def measure(quick: bool) -> Iterator[Row]:
    for size in [1_000] if quick else [1_000, 100_000, 1_000_000]:
        for name, starts in SERVERS.items():
            runs = [start(size, CLIENTS, 0.3 if quick else 3) for start in (starts[:1] if quick else starts)]
            best = {key: (max if key == "rounds_per_second" else min)(run[key] for run in runs) for key in COLUMNS}
            yield {"values": size, "server": name} | best


def report(rows: list[Row]) -> Report:
    flower = {row["values"]: row for row in rows if row["server"] == FLOWER}

    def advantage(row: Row, key: str) -> float:
        ratio = float(row[key] / flower[row["values"]][key])
        return ratio if key == "rounds_per_second" else 1 / ratio

    def cell(row: Row, key: str) -> str:
        return figure(row[key]) + (f" ({advantage(row, key):.1f}x)" if row["server"] != FLOWER else "")

    header = ["Values", "Server", *COLUMNS.values()]
    lines = ([f"{row['values']:,}", row["server"], *(cell(row, key) for key in COLUMNS)] for row in rows)
    targets = [
        Target(f"{row['values']:,} values: {title}", advantage(row, key), goals[row["values"]])
        for key, (title, goals) in GOALS.items()
        for row in rows
        if row["server"] == DEFAULT and row["values"] in goals
    ]
    return Report(table(header, lines), targets)
