"""Every other path that users call, at an odd size and at ten times that."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..bridge import Settings, open_bridge
from ..common import honest_gradients
from ..page import table
from . import messages
from .daemon import MODEL, command, serve
from .part import Row, figure
from .process import scratch

SLACK = 2.5  # for logarithms, and for data that leaves a cache
SECONDS = 0.05
LINEAR_RULES = ("mean", "median", "trimmed-mean", "geometric-median", "centered-clipping", "fltrust")
PAIRWISE_RULES = ("auto", "krum", "multi-krum", "bulyan")
METHODS = ("advgd", "ra-tmm", "ra-agd", "gd", "heavy-ball", "agd", "tmm", "sapd")


@dataclass
class Path:
    seconds: Callable[[int], dict[str, float]]  # from a size to the time of each thing that it measures
    size: int
    unit: str
    power: int = 1  # of the size, with which the job itself grows


def rule(name: str, **more: object) -> Settings:
    return {"aggregator": name, "optimizer.step": 1.0} | ({"reference": "lab"} if name == "fltrust" else {}) | more


def staged(*stages: str) -> dict[str, Settings]:
    return {f"`{stage}` before `median`": rule("median", before=[stage]) for stage in stages}


LINEAR = {f"`{name}`": rule(name) for name in LINEAR_RULES} | staged("arc", "bucketing")
PAIRWISE = {f"`{name}`": rule(name) for name in PAIRWISE_RULES} | staged("nnm")
TRUSTING: Settings = {"tolerate": 0, "optimizer.smoothness": 100.0, "optimizer.convexity": 1.0}  # as sapd must be
OPTIMIZERS: dict[str, Settings] = {f"A step of `{name}`": {**TRUSTING, "optimizer.method": name} for name in METHODS}
OPTIMIZERS["A step of `adam`"] = {"tolerate": 0, "optimizer.method": "adam", "optimizer.step": 0.001}
OPTIMIZERS['A step of `step = "auto"`'] = {"tolerate": 0, "optimizer.step": "auto"}


def in_engine(models: dict[str, Settings], clients: int, size: int, whole_step: bool = False) -> dict[str, float]:
    rows, times = honest_gradients(clients, size), {}
    with open_bridge(threads=1) as bridge:
        for name, settings in models.items():
            bridge.start(size, {"clients": clients, **settings})
            reply = bridge.step(rows, seconds=SECONDS) if whole_step else bridge.aggregate(rows, SECONDS)
            times[name] = reply.cpu_seconds
    return times


def large_state(size: int) -> dict[str, float]:
    with scratch() as folder:
        np.save(folder / "start.npy", honest_gradients(1, size)[0])
        with serve(folder, {"init": "start.npy"}) as daemon:
            times = {"First start, from `init`": daemon.cpu()}
        with serve(folder, {"init": "start.npy"}) as daemon:
            times["Start from saved state"] = daemon.cpu()
            for kind in ("npy", "safetensors", "json"):
                times[f"`export` to .{kind}"], _ = daemon.command("export", MODEL, "--out", f"model.{kind}")
    return times


def offline(title: str, line: str, size: int) -> dict[str, float]:
    with scratch() as folder:
        np.save(folder / "spectrum.npy", np.linspace(1, 100, size))
        return {title: command(folder, *line.format(size).split())[0]}


def cli(title: str, line: str, size: int, unit: str) -> Path:
    return Path(partial(offline, title, line), size, unit)


PATHS = [
    Path(partial(messages.json_round, mqtt=False), 9_973, "values"),
    Path(partial(messages.json_round, mqtt=True), 9_973, "values"),
    Path(lambda size: in_engine(LINEAR | PAIRWISE, 23, size), 77_777, "values, 23 clients"),
    Path(lambda clients: in_engine(LINEAR, clients, 7_777), 43, "clients, 7,777 values"),
    Path(lambda clients: in_engine(PAIRWISE, clients, 7_777), 43, "clients, 7,777 values", power=2),
    Path(lambda size: in_engine(OPTIMIZERS, 7, size, whole_step=True), 177_777, "values, 7 clients"),
    Path(lambda n: in_engine({"A step under `auto`": rule("auto")}, n, 777, True), 409, "clients, 777 values", power=2),
    Path(large_state, 777_777, "values"),
    Path(messages.known_clients, 10_000, "known clients"),
    cli("`design`, exact", "design --spectrum-file spectrum.npy --noise 1", 7_777, "eigenvalues"),
    cli(
        "`design`, largest budget",
        "design --method advgd --smoothness 10 --convexity 1 --start-gap 1 --target-gap 0.1 --rounds {}",
        77_777,
        "rounds",
    ),
    cli("`simulate advgd`", "simulate advgd --rounds {}", 1_111, "rounds"),
    cli("`simulate momentum`", "simulate momentum --problem quadratic --runs 5 --rounds {}", 777, "rounds"),
    cli("`simulate fleet`", "simulate fleet --attack alie --rounds {}", 333, "rounds"),
]


def measure(quick: bool) -> Iterator[Row]:
    for path in PATHS:
        size = max(19, path.size // 100) if quick else path.size
        small, large = path.seconds(size), path.seconds(10 * size)
        for name in small:
            times = {"small_ms": 1000 * small[name], "large_ms": 1000 * large[name]}
            yield {"path": name, "size": size, "unit": path.unit, "job": 10**path.power} | times


def report(rows: list[Row]) -> str:
    def too_fast(row: Row) -> bool:
        return bool(row["large_ms"] / row["small_ms"] > SLACK * row["job"])

    def cells(row: Row) -> list[str]:
        growth = f"{row['large_ms'] / row['small_ms']:.1f}x" + (" **flagged**" if too_fast(row) else "")
        times = map(figure, (row["small_ms"], row["large_ms"]))
        return [row["path"], f"{row['size']:,} {row['unit']}", *times, growth, f"{row['job']}x"]

    header = ["Path", "Size", "ms", "ms at ten times the size", "Growth", "The job's growth"]
    return table(header, map(cells, rows))
