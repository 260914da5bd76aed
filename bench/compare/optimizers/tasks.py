"""What the fleet trains. A task's data depends on its seed alone, so every optimizer meets the same batches."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np

from ..accuracy.data import Random, dirichlet, load
from ..accuracy.models import Logistic, Model, Network, accuracy
from ..common import Floats

CLIENTS = 5


class Task(Protocol):
    start: Floats
    rounds: int
    scored: range  # the rounds after which the model is scored
    is_loss: bool  # otherwise the score is an accuracy, in per cent

    def answer(self, number: int, params: Floats) -> tuple[Floats, Floats]:
        """Return each client's gradient and loss."""

    def score(self, number: int, model: Floats) -> float: ...


class Regression:
    """Least squares on raw sensor readings, whose true coefficients drift. The score is the excess loss."""

    # Temperature, humidity, light, battery volts, a standard normal, wind, a faint signal, and the intercept.
    means = np.array([20, 50, 300, 3.3, 0, 5, 0, 1])
    deviations = np.array([5, 15, 200, 0.3, 1, 3, 0.1, 0])
    batch = 40
    rounds, scored, is_loss = 2000, range(1000, 2000, 10), True

    def __init__(self, random: Random, *, good_start: bool) -> None:
        size = len(self.means)
        first = random.normal(0, 0.5, size) / np.where(self.deviations > 0, self.deviations, 1)
        periods, phases = random.uniform(1500, 4000, size), random.uniform(0, 2 * np.pi, size)
        swing = np.sin(2 * np.pi * np.arange(self.rounds)[:, None] / periods + phases) - np.sin(phases)
        self.truth = first + 0.3 * swing / np.hypot(self.means, self.deviations)
        self.features = self.means + self.deviations * random.standard_normal((self.rounds, CLIENTS, self.batch, size))
        self.noise = random.standard_normal((self.rounds, CLIENTS, self.batch))
        self.start: Floats = (first * good_start).astype(np.float32)

    def answer(self, number: int, params: Floats) -> tuple[Floats, Floats]:
        features = self.features[number]
        errors = features @ (params - self.truth[number]) + self.noise[number]
        return (errors[:, None] @ features)[:, 0] / self.batch, (errors**2).mean(axis=1) / 2

    def score(self, number: int, model: Floats) -> float:
        miss = model - self.truth[number]
        return float((miss @ self.means) ** 2 + np.sum((miss * self.deviations) ** 2)) / 2


class Classification:
    """Fashion-MNIST at 14 by 14 pixels, dealt out by Dirichlet(0.5)."""

    batch = 24
    rounds, scored, is_loss = 300, range(289, 300, 5), False

    def __init__(self, model: Model, data: Path, random: Random) -> None:
        self.model, self.data = model, load(data, 2)
        holdings = self.data.train.deal(dirichlet(0.5), CLIENTS, random)
        self.batches = np.stack([random.choice(held, (self.rounds, self.batch)) for held in holdings], axis=1)
        self.start = model.start(self.data.train.images.shape[1], random)

    def answer(self, number: int, params: Floats) -> tuple[Floats, Floats]:
        train, batch = self.data.train, self.batches[number]
        return self.model.gradients(params, train.images[batch], train.labels[batch])

    def score(self, number: int, model: Floats) -> float:
        return accuracy(self.model, [model], self.data.test)


def transformer(data: Path, random: Random) -> Task:
    from .transformer import Transformer  # PyTorch takes seconds to import

    return Classification(Transformer(), data, random)


TASKS: dict[str, Callable[[Path, Random], Task]] = {
    "regression": lambda _, random: Regression(random, good_start=False),
    "good-start": lambda _, random: Regression(random, good_start=True),
    "logistic": lambda data, random: Classification(Logistic(), data, random),
    "network": lambda data, random: Classification(Network(32), data, random),
    "transformer": transformer,
}
