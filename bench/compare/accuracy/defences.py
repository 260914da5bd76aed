"""The contestants: robustgd's engine, and the peers' rules with the same step sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import byzfl  # type: ignore[import-untyped]
import numpy as np
from flwr.server.strategy import aggregate as flower

from ..bridge import Bridge, Settings, client_name
from ..common import Floats
from .task import ATTACKERS, CLIENTS, SIZE

DEFAULT, QUARANTINE, UNDEFENDED = "robustgd, default", "robustgd, default with quarantine", "Flower FedAvg"


class Server(Protocol):
    params: Floats
    admitted: list[int]  # the clients who are not quarantined

    def aggregate(self, rows: Floats) -> Floats:
        """Show what the rule would make of the admitted clients' rows."""

    def step(self, rows: Floats) -> None: ...


def training(rounds: int) -> Settings:
    fleet = {"clients": CLIENTS, "tolerate": ATTACKERS, "rounds": rounds}
    return fleet | {"optimizer.step": 0.5, "optimizer.decay_after": 100.0}


class Engine:
    def __init__(self, settings: Settings, bridge: Bridge, rounds: int) -> None:
        self.bridge = bridge
        self.params = bridge.start(SIZE, {**training(rounds), **settings}).row
        self.admitted = list(range(CLIENTS))

    def aggregate(self, rows: Floats) -> Floats:
        return self.bridge.aggregate(rows).row

    def step(self, rows: Floats) -> None:
        reply = self.bridge.step(rows, self.admitted)
        self.params = reply.row
        self.admitted = [i for i in range(CLIENTS) if client_name(i) not in reply.quarantined]


class Peer:
    def __init__(self, stages: Sequence[Callable[[Floats], Floats]], bridge: Bridge, rounds: int) -> None:
        self.stages = stages
        start = bridge.start(SIZE, training(rounds))
        self.params, self.step_sizes = start.row, iter(start.step_sizes)
        self.admitted = list(range(CLIENTS))

    def aggregate(self, rows: Floats) -> Floats:
        for stage in self.stages:
            rows = stage(rows)
        return rows

    def step(self, rows: Floats) -> None:
        self.params = self.params - next(self.step_sizes) * self.aggregate(rows).astype(np.float32)


@dataclass
class Defence:
    start: Callable[[Bridge, int], Server]
    momentum: float = 0  # which each client keeps of its own gradients


def ours(**settings: object) -> Defence:
    return Defence(partial(Engine, settings))


def pipeline(*stages: Callable[[Floats], Floats], momentum: float = 0) -> Defence:
    return Defence(partial(Peer, stages), momentum)


def strategy(rule: Callable[..., Any], *arguments: object, **options: object) -> Defence:
    return pipeline(lambda rows: rule([([row], 1) for row in rows], *arguments, **options)[0])


OURS = {
    DEFAULT: ours(),
    "robustgd, arc + nnm + trimmed-mean": ours(aggregator="trimmed-mean", before=["arc", "nnm"]),
    **{f"robustgd, nnm + {rule}": ours(aggregator=rule, before=["nnm"]) for rule in ("median", "geometric-median")},
    **{
        f"robustgd, {rule}": ours(aggregator=rule)
        for rule in ("multi-krum", "bulyan", "geometric-median", "centered-clipping")
    },
}
QUARANTINING = {QUARANTINE: ours(**{"budget.on_suspect": "quarantine"})}

_arc, _nnm, _trim = byzfl.ARC(ATTACKERS), byzfl.NNM(ATTACKERS), byzfl.TrMean(ATTACKERS)
PEERS = {
    "ByzFL NNM + TrMean": pipeline(_nnm, _trim),
    "ByzFL ARC + NNM + TrMean": pipeline(_arc, _nnm, _trim),
    "ByzFL momentum + ARC + NNM + TrMean": pipeline(_arc, _nnm, _trim, momentum=0.9),
    "ByzFL ARC + NNM + GeometricMedian": pipeline(_arc, _nnm, byzfl.GeometricMedian()),
    "ByzFL NNM + MultiKrum": pipeline(_nnm, byzfl.MultiKrum(ATTACKERS)),
    "ByzFL GeometricMedian": pipeline(byzfl.GeometricMedian()),
    "Flower Krum": strategy(flower.aggregate_krum, ATTACKERS, 0),
    "Flower MultiKrum": strategy(flower.aggregate_krum, ATTACKERS, CLIENTS - ATTACKERS),
    "Flower Bulyan": strategy(flower.aggregate_bulyan, ATTACKERS, flower.aggregate_krum, to_keep=0),
    "Flower FedTrimmedAvg": strategy(flower.aggregate_trimmed_avg, ATTACKERS / CLIENTS),
    "Flower FedMedian": strategy(flower.aggregate_median),
    UNDEFENDED: strategy(flower.aggregate),
}
DEFENCES = OURS | QUARANTINING | PEERS
