"""One call of a rule, against tuned numpy, ByzFL and Flower, on the same gradients."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import byzfl  # type: ignore[import-untyped]
import numpy as np
import torch
from flwr.app import ArrayRecord, RecordDict
from flwr.server.strategy import aggregate as flower
from flwr.serverapp.strategy.multikrum import select_multikrum
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from ..bridge import open_bridge
from ..common import Floats, honest_gradients
from ..page import table
from .part import Row, figure
from .tuned import Tuned

Call = Callable[[], object]

SHAPES = [(10, 1_000), (32, 100_000), (100, 100_000), (32, 1_000_000)]
RULES = "auto", "trimmed-mean", "median", "krum", "geometric-median", "centered-clipping"
NUMPY, BYZFL, FLOWER = PEERS = ("tuned numpy", "ByzFL", "Flower")


def byzfl_calls(rule: str, rows: Floats, f: int) -> list[Call]:
    rules: dict[str, Callable[[Any], object]] = {
        "trimmed-mean": byzfl.TrMean(f),
        "median": byzfl.Median(),
        "auto": lambda vectors: byzfl.TrMean(f)(byzfl.NNM(f)(vectors)),
        "krum": byzfl.Krum(f),
        "geometric-median": byzfl.GeometricMedian(),
        "centered-clipping": lambda vectors: byzfl.CenteredClipping()(vectors),
    }
    return [partial(rules[rule], vectors) for vectors in (rows, torch.from_numpy(rows))]


def flower_calls(rule: str, rows: Floats, f: int) -> list[Call]:
    results: Any = [([row], 1) for row in rows]
    if rule == "krum":
        records = [RecordDict({"arrays": ArrayRecord([row])}) for row in rows]
        return [partial(select_multikrum, records, f, 1), partial(flower.aggregate_krum, results, f, 0)]
    calls: dict[str, list[Call]] = {
        "trimmed-mean": [partial(flower.aggregate_trimmed_avg, results, (f + 0.5) / len(rows))],
        "median": [partial(flower.aggregate_median, results)],
    }
    return calls.get(rule, [])


def fastest(calls: list[Call], seconds: float) -> float | None:
    """Return the shortest time of any of the calls, in milliseconds. Each is made thrice, unless far behind."""
    best = math.inf
    for call in calls:
        times: list[float] = []
        while len(times) < 3 or sum(times) < seconds:
            before = time.perf_counter()
            call()
            times.append(time.perf_counter() - before)
            if times[0] > max(seconds, 3 * best):
                break
        best = min(best, *times)
    return 1000 * best if calls else None


def measure(quick: bool) -> Iterator[Row]:
    seconds = 0.02 if quick else 0.15
    for clients, size in SHAPES[:1] if quick else SHAPES:
        rows, f = honest_gradients(clients, size), clients // 5
        for threads in (1, 2):
            torch.set_num_threads(threads)
            with open_bridge(threads) as bridge, ThreadPoolExecutor(threads) as pool:
                for rule in RULES:
                    bridge.start(size, {"clients": clients, "tolerate": f, "aggregator": rule, "optimizer.step": 1.0})
                    ours = bridge.aggregate(rows, seconds)
                    tuned = [getattr(Tuned(rows, f, n, pool), rule.replace("-", "_")) for n in range(threads, 0, -1)]
                    row = {"rule": rule, "clients": clients, "values": size, "threads": threads}
                    with threadpool_limits(1):  # it brings threads of its own
                        if np.linalg.norm(tuned[0]() - ours.row) > 0.01 * np.linalg.norm(ours.row):
                            raise RuntimeError(f"robustgd and tuned numpy disagree: {row}")
                        times = {"robustgd": 1000 * ours.seconds, NUMPY: fastest(tuned, seconds)}
                    with threadpool_limits(threads):
                        times[BYZFL] = fastest(byzfl_calls(rule, rows, f), seconds)
                        times[FLOWER] = fastest(flower_calls(rule, rows, f), seconds)
                    yield row | times


def lead(row: Row, peer: str) -> float:
    return float(row[peer] / row["robustgd"])


def shape(row: Row) -> str:
    return f"{row['clients']} x {row['values']:,}"


def report(rows: list[Row]) -> str:
    by_rule = {rule: [row for row in rows if row["rule"] == rule] for rule in RULES}
    lines = (
        [f"`{rule}`", shape(row), str(row["threads"]), figure(row["robustgd"])]
        + [f"{figure(row[peer])} ({lead(row, peer):.1f}x)" if row[peer] else "" for peer in PEERS]
        for rule, cases in by_rule.items()
        for row in cases
    )
    header = ["Rule", "Clients x values", "Threads", "robustgd, ms", *PEERS]
    return f"ByzFL has no `auto`, so its figure there is for NNM and the trimmed mean.\n\n{table(header, lines)}"
