"""Whole rounds of large fleets, each client on a connection of its own."""

from collections.abc import Iterator

from ..page import table
from . import servers
from .part import Report, Row, Target, figure

COLUMNS = {
    "clients": "Clients",
    "size": "Values",
    "rounds_per_second": "Rounds a second",
    "server_cpu_ms_per_round": "Server CPU, ms a round",
    "client_cpu_ms_per_round": "Clients' CPU, ms a round",
    "peak_rss_mb": "Peak memory, MB",
}


def measure(quick: bool) -> Iterator[Row]:
    for clients, size in [(100, 1_000)] if quick else [(1_000, 1_000), (100, 100_000)]:
        run = servers.go_clients(size, clients, 0.3 if quick else 5)
        yield {key: run[key] for key in COLUMNS}


def report(rows: list[Row]) -> Report:
    targets = []
    for row in rows:
        fleet = f"{row['clients']:,} clients of {row['size']:,} values"
        targets.append(Target(f"{fleet}: rounds a second", row["rounds_per_second"], 10, ""))
        targets.append(Target(f"{fleet}: peak memory", row["peak_rss_mb"], 300, " MB", at_most=True))
    return Report(table(list(COLUMNS.values()), ([figure(row[key]) for key in COLUMNS] for row in rows)), targets)
