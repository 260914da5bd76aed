"""Fashion-MNIST (Xiao, Rasul and Vollgraf 2017), and ways to deal it out to clients."""

import functools
import gzip
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..common import Floats

Indices = NDArray[np.intp]
Random = np.random.Generator
Split = Callable[[Random, int, int], NDArray[np.float64] | None]  # each client's share of a class; None is even

CLASSES, SIDE = 10, 28
RARE_CLASSES = 2  # the last ones, in the fleets where only one site has them


@dataclass
class Examples:
    images: Floats  # with a last column of ones, for the bias
    labels: Indices

    def take(self, chosen: Indices) -> "Examples":
        return Examples(self.images[chosen], self.labels[chosen])

    def turned(self, every: int) -> "Examples":
        """Return a copy in which one image in `every` is turned by a right angle."""
        images = self.images.copy()
        pixels = images[::every, :-1]
        side = math.isqrt(pixels.shape[1])
        pixels[:] = np.rot90(pixels.reshape(-1, side, side), axes=(1, 2)).reshape(pixels.shape)
        return Examples(images, self.labels)

    def deal(self, split: Split, clients: int, random: Random) -> list[Indices]:
        """Return each client's examples. Every client gets some."""
        owners = np.empty_like(self.labels)
        while True:
            for label in range(CLASSES):
                members = np.flatnonzero(self.labels == label)
                owners[members] = random.choice(clients, len(members), p=split(random, clients, label))
            if np.bincount(owners, minlength=clients).all():
                return [np.flatnonzero(owners == i) for i in range(clients)]


@dataclass(frozen=True)
class Dataset:
    train: Examples
    test: Examples


@functools.cache
def load(folder: Path, pool: int) -> Dataset:
    """Merge each square of `pool` pixels a side, scaled so that an image keeps about its length."""

    def read(part: str) -> Examples:
        def values(name: str, header: int) -> NDArray[np.uint8]:
            return np.frombuffer(gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8)[header:]

        labels, side = values("labels-idx1", 8).astype(np.intp), SIDE // pool
        pixels = values("images-idx3", 16).reshape(len(labels), SIDE, SIDE)
        rows = np.asarray(np.sum([pixels[:, i::pool] for i in range(pool)], axis=0, dtype=np.uint16))
        sums = np.sum([rows[:, :, i::pool] for i in range(pool)], axis=0, dtype=np.uint16)
        images = np.ones((len(labels), side * side + 1), np.float32)
        np.divide(sums.reshape(len(labels), -1), np.float32(255 * pool), out=images[:, :-1])
        return Examples(images, labels)

    return Dataset(read("train"), read("t10k"))


def even(random: Random, clients: int, label: int) -> None:
    return None


def dirichlet(concentration: float) -> Split:
    return lambda random, clients, label: random.dirichlet([concentration] * clients)


def with_lone_site(others: Split) -> Split:
    """Give the first client the rare classes and nothing else, and split the rest among the other clients."""

    def shares(random: Random, clients: int, label: int) -> NDArray[np.float64]:
        if label >= CLASSES - RARE_CLASSES:
            return np.pad([1.0], (0, clients - 1))
        rest = others(random, clients - 1, label)
        return np.pad(np.full(clients - 1, 1 / (clients - 1)) if rest is None else rest, (1, 0))

    return shares


def classes_each(count: int) -> Split:
    """Give each client `count` classes. Clients ten apart share their first class, and not their second."""

    def shares(random: Random, clients: int, label: int) -> NDArray[np.float64]:
        client = np.arange(clients)[:, None]
        held = (client + np.arange(count) * (1 + 2 * (client // CLASSES))) % CLASSES
        holds = (held == label).any(axis=1)
        return np.asarray(holds / holds.sum())

    return shares
