"""A server with a small model and no client."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from ..page import table
from . import daemon, flower
from .part import Row, figure
from .process import Server, scratch

SERVERS: dict[str, Callable[[Path], AbstractContextManager[Server]]] = {
    "robustgd": lambda folder: daemon.serve(folder, {"size": 1_000, "clients": 10}),
    "Flower": lambda folder: flower.serve(folder, 1_000, 10, tls=False, tuning=flower.Tuning({})),
}
COLUMNS = {
    "anonymous_mb": "Anonymous memory, MB",
    "resident_mb": "Resident memory, MB",
    "ready_ms": "Time to ready, ms",
    "cpu_percent": "Share of a core, %",
}


def watch(name: str, seconds: float) -> tuple[float, ...]:
    with scratch() as folder, SERVERS[name](folder) as server:
        time.sleep(seconds / 5)
        before = server.cpu()
        time.sleep(seconds)
        load = (server.cpu() - before) / seconds
        return server.megabytes("RssAnon"), server.megabytes("VmRSS"), 1000 * server.ready_seconds, 100 * load


def measure(quick: bool) -> Iterator[Row]:
    seconds, starts = (0.3, 1) if quick else (2.5, 3)
    for name in SERVERS:
        medians = map(statistics.median, zip(*(watch(name, seconds) for _ in range(starts)), strict=True))
        yield {"server": name} | dict(zip(COLUMNS, medians, strict=True))


def report(rows: list[Row]) -> str:
    return table(["Idle", *COLUMNS.values()], ([row["server"], *(figure(row[key]) for key in COLUMNS)] for row in rows))
