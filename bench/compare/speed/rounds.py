"""Whole rounds of robustgd beside Flower's undefended FedAvg. A scenario is a row of the tables, at several sizes."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..page import table
from . import flower
from .fleet import Ours, Setup, Timing, time_flower, time_robustgd
from .part import Row, figure

SIZES = 1_000, 100_000, 1_000_000


@dataclass(frozen=True)
class Scenario:
    title: str
    ours: Ours
    setup: Setup = Setup(values=0, clients=10)  # noqa: RUF009
    sizes: Sequence[int] = SIZES
    beside_flower: bool = True


TLS, SLOW = Setup(0, 10, tls=True), Setup(0, 10, slow_links=True)
NATS, GO_NATS = Ours(transport="nats"), Ours("go", "nats")
HEADLINE = {
    "python-http": Scenario("Python clients, HTTP", Ours()),
    "go-http": Scenario("Go clients, HTTP", Ours("go")),
    "python-https": Scenario("Python clients, HTTPS; Flower with TLS", Ours(), TLS),
    "slow-4bit": Scenario(
        "Python clients, 20 Mbit/s and 50 ms each, 4 bits", Ours(compression="4bit"), SLOW, SIZES[1:]
    ),
    "python-nats": Scenario("Python clients, NATS", NATS),
    "go-nats": Scenario("Go clients, NATS", GO_NATS),
}
OTHERS = {
    "slow-float32": Scenario("Python clients, 20 Mbit/s and 50 ms each, float32", Ours(), SLOW, SIZES[1:2]),
    "strategy": Scenario("The Flower strategy alone, HTTP; FedAvg alone", Ours(), Setup(0, 10, strategy=True)),
    "mqtt": Scenario("Paho clients, MQTT", Ours(transport="mqtt"), sizes=SIZES[:1]),
    "large": Scenario("Four Python clients, HTTP", Ours(), Setup(0, 4), [25_000_000]),
    "go-nats-tls": Scenario("Go clients, NATS with TLS; Flower with TLS", GO_NATS, TLS),
    "sync-always": Scenario('Go clients, HTTP, `sync = "always"`', Ours("go", sync="always")),
    "hundred": Scenario("100 Go clients, NATS", GO_NATS, Setup(0, 100), [100_000], beside_flower=False),
    "thousand": Scenario("1,000 Go clients, NATS", GO_NATS, Setup(0, 1_000), [1_000], beside_flower=False),
}
SCENARIOS = HEADLINE | OTHERS


@dataclass(frozen=True)
class Effort:
    seconds: float  # of a timed run
    runs: int  # of which each figure's best counts


def usual_runs(name: str) -> int:
    """One for each of Flower's tunings. Slow links set their own pace, and the other scenarios would take too long."""
    return 3 if name in HEADLINE and not SCENARIOS[name].setup.slow_links else 1


def measure(name: str, values: int, clients: int | None, effort: Effort, with_flower: bool) -> Row:
    scenario = SCENARIOS[name]
    setup = replace(scenario.setup, values=values, clients=clients or scenario.setup.clients)
    ours = _best(time_robustgd(setup, scenario.ours, effort.seconds) for _ in range(effort.runs))
    theirs = _flower_at_its_best(setup, effort) if with_flower and scenario.beside_flower else None
    return {"scenario": name, "values": values, "robustgd": ours._asdict(), "flower": theirs and theirs._asdict()}


@functools.cache
def _flower_at_its_best(setup: Setup, effort: Effort) -> Timing:
    tunings = itertools.islice(itertools.cycle(flower.tunings(setup.clients)), effort.runs)
    return _best(time_flower(setup, effort.seconds, tuning) for tuning in tunings)


def _best(runs: Iterable[Timing]) -> Timing:
    paces, *costs = zip(*runs, strict=True)
    return Timing(max(paces), *map(min, costs))


def lead(row: Row) -> float:
    return float(row["robustgd"]["rounds_per_second"] / row["flower"]["rounds_per_second"])


def in_order(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (list(SCENARIOS).index(row["scenario"]), row["values"]))


def headline(rows: list[Row]) -> str:
    """Rounds a second, with a column for each size."""
    cells = {
        (row["scenario"], row["values"]): "{} / {} = **{:.1f}x**".format(
            *(figure(row[server]["rounds_per_second"]) for server in ("robustgd", "flower")), lead(row)
        )
        for row in rows
        if row["flower"]
    }
    lines = ([scenario.title, *(cells.get((name, size), "") for size in SIZES)] for name, scenario in HEADLINE.items())
    header = ["Rounds a second: robustgd / Flower", *(f"{size:,} values" for size in SIZES)]
    return table(header, (line for line in lines if any(line[1:])))


def report(rows: list[Row]) -> str:
    """Every figure, with Flower's in brackets."""

    def cells(row: Row) -> list[str]:
        ours, theirs = row["robustgd"], row["flower"]
        figures = (figure(ours[key]) + (f" ({figure(theirs[key])})" if theirs else "") for key in Timing._fields)
        return [
            SCENARIOS[row["scenario"]].title,
            figure(row["values"]),
            f"{lead(row):.1f}x" if theirs else "",
            *figures,
        ]

    costs = "Server CPU, ms a round", "Clients' CPU, ms a round", "Server's peak memory, MB"
    return table(["Scenario", "Values", "Lead", "Rounds a second (Flower)", *costs], map(cells, in_order(rows)))
