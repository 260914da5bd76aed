"""What a fleet trains with: robustgd's engine, or a peer's rule with the same step sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..bridge import Bridge, Settings
from ..common import Floats
from .data import Indices


@dataclass
class Answers:
    """One round's answers, by client."""

    clients: list[str]
    rows: Floats
    losses: Floats
    examples: Indices  # as claimed

    def without(self, names: Sequence[str]) -> "Answers":
        if not names:
            return self
        kept = [i for i, name in enumerate(self.clients) if name not in names]
        return Answers([self.clients[i] for i in kept], self.rows[kept], self.losses[kept], self.examples[kept])


Rule = Callable[[Answers], Floats]


class Server(Protocol):
    params: Floats
    alerts: list[dict[str, Any]]

    def preview(self, answers: Answers) -> Floats:
        """Return the gradient that a step would apply."""

    def step(self, answers: Answers) -> None: ...

    def model(self) -> Floats:
        """Return the result of training so far."""


class Engine:
    def __init__(self, bridge: Bridge, settings: Settings, params: Floats, seed: int) -> None:
        self.bridge = bridge
        self.params = bridge.start(len(params), settings, params, seed).row
        self.quarantined: list[str] = []
        self.alerts: list[dict[str, Any]] = []

    def columns(self, answers: Answers) -> dict[str, Any]:
        return {"clients": answers.clients, "losses": answers.losses.tolist(), "examples": answers.examples.tolist()}

    def preview(self, answers: Answers) -> Floats:
        answers = answers.without(self.quarantined)
        return self.bridge.preview(answers.rows, **self.columns(answers)).row

    def step(self, answers: Answers) -> None:
        answers = answers.without(self.quarantined)
        reply = self.bridge.step(answers.rows, **self.columns(answers))
        self.params, self.quarantined = reply.row, reply.quarantined
        self.alerts += reply.alerts

    def model(self) -> Floats:
        return self.bridge.model()


class Peer:
    def __init__(self, rule: Rule, bridge: Bridge, settings: Settings, params: Floats) -> None:
        self.rule, self.params = rule, params
        self.step_sizes = iter(bridge.start(len(params), settings).step_sizes)
        self.alerts: list[dict[str, Any]] = []

    def preview(self, answers: Answers) -> Floats:
        return self.rule(answers)

    def step(self, answers: Answers) -> None:
        self.params = self.params - next(self.step_sizes) * self.rule(answers).astype(np.float32)

    def model(self) -> Floats:
        return self.params
