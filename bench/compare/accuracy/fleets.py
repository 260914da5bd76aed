"""The fleets: who holds which examples, what they train, and what they send in a round."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..bridge import Settings
from ..common import Floats
from .data import CLASSES, RARE_CLASSES, Examples, Indices, Random, Split, classes_each, dirichlet, even, with_lone_site
from .models import Logistic, Model, Network

Relabel = Callable[[Indices], Indices]
Work = Callable[[int, Floats, Relabel | None], tuple[Floats, Floats]]  # a round's gradients and losses, by client

RIDGE = 1e-4


@dataclass(frozen=True, kw_only=True)
class Fleet(ABC):
    scored_rounds: ClassVar[int]  # the last model alone is as much luck as merit

    title: str
    model: Model
    clients: int
    tolerate: int  # the last so many clients are the attackers, if there is an attack
    rounds: int
    pool: int = 4  # pixels are merged in squares with this side
    attendance: tuple[float, float] = (1, 1)  # the least and the greatest chance that a client answers a round

    @abstractmethod
    def optimizer(self) -> Settings: ...

    @abstractmethod
    def work(self, data: Examples, random: Random) -> Work:
        """Deal out the data, and return what computes the clients' true answers."""

    @abstractmethod
    def examples(self) -> list[int]:
        """Return the number of examples behind each client's answer."""

    def test_set(self, test: Examples) -> Examples:
        return test

    def settings(self) -> Settings:
        return {"clients": self.clients, "tolerate": self.tolerate, "rounds": self.rounds, **self.optimizer()}

    def calendar(self, attacked: bool, random: Random) -> list[Indices]:
        """Return who answers each round: enough clients to close it, and every attacker."""
        chances = random.permutation(np.linspace(*self.attendance, self.clients))
        if attacked:
            chances[-self.tolerate :] = 1
        quorum = max((self.clients + 1) // 2, 2 * self.tolerate + 1)
        rounds: list[Indices] = []
        while len(rounds) < self.rounds:
            if len(present := np.flatnonzero(random.random(self.clients) < chances)) >= quorum:
                rounds.append(present)
        return rounds


@dataclass(frozen=True, kw_only=True)
class GradientFleet(Fleet):
    """Each client sends the gradient of one batch."""

    scored_rounds = 10

    split: Split
    step: float = 0.5
    batch: int = 32

    def optimizer(self) -> Settings:
        return {"optimizer.step": self.step, "optimizer.decay_after": 100}

    def examples(self) -> list[int]:
        return [self.batch] * self.clients

    def work(self, data: Examples, random: Random) -> Work:
        holdings = data.deal(self.split, self.clients, random)
        batches = np.stack([random.choice(held, (self.rounds, self.batch)) for held in holdings], axis=1)

        def answer(round_number: int, params: Floats, relabel: Relabel | None) -> tuple[Floats, Floats]:
            labels = data.labels[batches[round_number]]
            if relabel:
                labels[-self.tolerate :] = relabel(labels[-self.tolerate :])
            gradients, losses = self.model.gradients(params, data.images.take(batches[round_number], axis=0), labels)
            gradients += RIDGE * params
            return gradients, losses

        return answer


@dataclass(frozen=True, kw_only=True)
class Sites(Fleet):
    """Each site trains for an epoch and sends the change."""

    scored_rounds = 1
    local_step: ClassVar = 0.1
    batch: ClassVar = 32

    def optimizer(self) -> Settings:
        return {"optimizer.method": "gd", "optimizer.eta": 1.0}

    @abstractmethod
    def holdings(self, data: Examples, random: Random) -> list[Examples]: ...

    def work(self, data: Examples, random: Random) -> Work:
        holdings = self.holdings(data, random)

        def epoch(held: Examples, params: Floats, relabel: Relabel | None) -> tuple[Floats, float]:
            local, losses, order = params.copy(), [], random.permutation(len(held.labels))
            images, labels = held.images[None, order], held.labels[None, order]
            if relabel and held is holdings[-1]:
                labels = relabel(labels)
            for first in range(0, len(order), self.batch):
                batch = np.s_[:, first : first + self.batch]
                [gradient], [loss] = self.model.gradients(local, images[batch], labels[batch])
                local -= self.local_step * gradient
                losses.append(loss)
            return params - local, float(np.mean(losses))

        def answer(round_number: int, params: Floats, relabel: Relabel | None) -> tuple[Floats, Floats]:
            changes, losses = zip(*(epoch(held, params, relabel) for held in holdings), strict=True)
            return np.stack(changes), np.array(losses, np.float32)

        return answer


@dataclass(frozen=True, kw_only=True)
class Hospitals(Sites):
    """Sites of unequal size. The largest has every class alike, and the rest Dirichlet(0.5) shares of common ones."""

    sizes: ClassVar = (10_000, 3_000, 1_000, 500, 200, 100)

    def examples(self) -> list[int]:
        return list(self.sizes)

    def holdings(self, data: Examples, random: Random) -> list[Examples]:
        def draw(size: int) -> Indices:
            shares = np.ones(CLASSES)
            if size < max(self.sizes):
                shares = np.pad(random.dirichlet([0.5] * (CLASSES - RARE_CLASSES)), (0, RARE_CLASSES))
            chances = shares[data.labels]
            return random.choice(len(chances), size, replace=False, p=chances / chances.sum())

        return [data.take(draw(size)) for size in self.sizes]


@dataclass(frozen=True, kw_only=True)
class EqualSites(Sites):
    size: ClassVar = 1_000

    split: Split

    def examples(self) -> list[int]:
        return [self.size] * self.clients

    def holdings(self, data: Examples, random: Random) -> list[Examples]:
        dealt = data.deal(self.split, self.clients, random)
        return [data.take(random.choice(held, self.size, replace=False)) for held in dealt]


@dataclass(frozen=True, kw_only=True)
class OtherScanner(EqualSites):
    """The first site's images are turned by a right angle, and so is its part of the test set."""

    def holdings(self, data: Examples, random: Random) -> list[Examples]:
        first, *others = super().holdings(data, random)
        return [first.turned(every=1), *others]

    def test_set(self, test: Examples) -> Examples:
        return test.turned(every=self.clients)


MAIN = "full-size"
HOSPITALS = "hospitals"

_BASE = GradientFleet(title="", model=Logistic(), clients=20, tolerate=4, rounds=300, split=dirichlet(0.5))
_UNEVEN = replace(_BASE, title="Dirichlet(0.1)", split=dirichlet(0.1))
FLEETS: dict[str, Fleet] = {
    MAIN: replace(_BASE, title="Dirichlet(0.5), full-size images", pool=1, rounds=500, batch=64),
    "even": replace(_BASE, title="Even data", split=even),
    "dirichlet-0.1": _UNEVEN,
    "one-class": replace(_BASE, title="One class a client", split=classes_each(1)),
    "two-classes": replace(_BASE, title="Two classes a client", split=classes_each(2)),
    "part-time": replace(_BASE, title="Present 30 to 90 % of rounds", attendance=(0.3, 0.9)),
    "five": replace(_BASE, title="5 clients", clients=5, tolerate=1),
    "ten": replace(_BASE, title="10 clients", clients=10, tolerate=2),
    "network": replace(_BASE, title="A hidden layer", model=Network(24), step=0.25),
    "three-0.1": replace(
        _UNEVEN, title="3 clients, Dirichlet(0.1), a hidden layer", clients=3, tolerate=1, model=Network(24), step=0.25
    ),
    "five-0.1": replace(_UNEVEN, title="5 clients, Dirichlet(0.1)", clients=5, tolerate=1),
    "ten-0.1": replace(_UNEVEN, title="10 clients, Dirichlet(0.1)", clients=10, tolerate=2),
    HOSPITALS: Hospitals(title="Six hospitals", model=Network(32), clients=6, tolerate=1, rounds=25),
    "alike": replace(
        _BASE, title="6 alike clients, a hidden layer", clients=6, tolerate=1, split=even, model=Network(24), step=0.25
    ),
    "lone-classes": EqualSites(
        title="Five alike hospitals, one with other classes",
        model=Network(32),
        clients=6,
        tolerate=1,
        rounds=25,
        split=with_lone_site(even),
    ),
    "lone-scanner": OtherScanner(
        title="Five alike hospitals, one with another scanner",
        model=Network(32),
        clients=6,
        tolerate=1,
        rounds=25,
        split=even,
    ),
    "lone-even": replace(_BASE, title="19 alike clients, one with other classes", split=with_lone_site(even)),
    "lone-uneven": replace(
        _BASE, title="19 uneven clients, one with other classes", split=with_lone_site(dirichlet(0.5))
    ),
}
