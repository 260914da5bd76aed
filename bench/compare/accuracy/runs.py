"""Runs, each made once and then kept in bench/.work."""

import hashlib
import json
import statistics
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..bridge import Bridge, Settings, client_name
from ..common import WORK, build, say, versions
from .attacks import ATTACKS, CLEAN
from .data import load
from .defences import DEFENCES, Ours
from .fleets import FLEETS
from .models import accuracy
from .servers import Engine, Peer, Server
from .train import train

QUICK_ROUNDS = 3


class Cell(NamedTuple):
    fleet: str
    defence: str
    attack: str = CLEAN

    def __str__(self) -> str:
        return " / ".join(self)


@dataclass
class Outcome:
    accuracy: float
    suspects: list[str]  # honest clients that an alert called suspect
    ignored: list[str]  # honest clients that an alert called ignored


@dataclass
class Options:
    data: Path
    first_seed: int
    settings: Settings  # further ones, for the engine
    again: str | None  # kept runs with this in their name are made again
    quick: bool


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


class Runs:
    """The peers' runs stand until their versions change, and robustgd's until the engine or its settings do."""

    def __init__(self, options: Options, bridge: Bridge) -> None:
        self.options, self.bridge = options, bridge
        self.engine = digest(hashlib.sha256(build("bench/bridge").read_bytes()).digest(), options.settings)
        self.file = WORK / f"accuracy-{digest(versions())}.jsonl"
        self.kept: dict[str, Outcome] = {}
        self.used: dict[Cell, list[Outcome]] = {}
        if self.file.exists() and not options.quick:
            for key, outcome in map(json.loads, self.file.read_text().splitlines()):
                if options.again is None or options.again not in key:
                    self.kept[key] = Outcome(**outcome)

    def outcomes(self, cell: Cell, seeds: int) -> list[Outcome]:
        found = [self.outcome(cell, self.options.first_seed + i) for i in range(seeds)]
        if len(found) > len(self.used.get(cell, [])):
            self.used[cell] = found
            say(f"{cell}: {statistics.mean(outcome.accuracy for outcome in found):.2f} %")
        return found

    def accuracies(self, cell: Cell, seeds: int) -> list[float]:
        return [outcome.accuracy for outcome in self.outcomes(cell, seeds)]

    def outcome(self, cell: Cell, seed: int) -> Outcome:
        key = f"{cell} / {seed}" + (f" / {self.engine}" if isinstance(DEFENCES[cell.defence], Ours) else "")
        if key not in self.kept:
            self.kept[key] = self.run(cell, seed)
            if not self.options.quick:
                with self.file.open("a") as file:
                    file.write(json.dumps([key, asdict(self.kept[key])]) + "\n")
        return self.kept[key]

    def run(self, cell: Cell, seed: int) -> Outcome:
        fleet, defence = FLEETS[cell.fleet], DEFENCES[cell.defence]
        if self.options.quick:
            fleet = replace(fleet, rounds=QUICK_ROUNDS)
        data = load(self.options.data, fleet.pool)
        params = fleet.model.start(data.train.images.shape[1], np.random.default_rng([seed, 4]))
        server: Server
        if isinstance(defence, Ours):
            settings = {**fleet.settings(), **defence.settings(fleet), **self.options.settings}
            server = Engine(self.bridge, {k: v for k, v in settings.items() if v is not None}, params, seed)
        else:
            server = Peer(defence.rule(fleet), self.bridge, fleet.settings(), params)
        last = train(fleet, data.train, server, defence.momentum, ATTACKS[cell.attack], seed)

        honest = {client_name(i) for i in range(fleet.clients - (0 if cell.attack == CLEAN else fleet.tolerate))}

        def named(event: str) -> list[str]:
            alerts = [alert for alert in server.alerts if alert["event"] == event]
            return sorted(honest & {name for alert in alerts for name in alert.get("clients", [alert.get("client")])})

        return Outcome(
            round(accuracy(fleet.model, last, fleet.test_set(data.test)), 3),
            named("client_suspect"),
            named("client_ignored"),
        )
