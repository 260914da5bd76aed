"""Logistic regression on Fashion-MNIST (Xiao, Rasul and Vollgraf 2017), dealt out to a fleet."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..common import Floats

Indices = NDArray[np.intp]

CLIENTS, ATTACKERS, BATCH = 20, 4, 64
HONEST = CLIENTS - ATTACKERS  # they come first
CLASSES, PIXELS = 10, 784
SIZE = CLASSES * (PIXELS + 1)
RIDGE = 1e-4
SPLITS = {"even": "Even data", "dirichlet": "Dirichlet(0.5)"}


@dataclass
class Examples:
    images: Floats  # with a last column of ones, for the bias
    labels: Indices

    @classmethod
    def read(cls, folder: Path, part: str) -> "Examples":
        def values(name: str, header: int) -> NDArray[np.uint8]:
            return np.frombuffer(gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8)[header:]

        labels = values("labels-idx1", 8).astype(np.intp)
        images = np.ones((len(labels), PIXELS + 1), np.float32)
        np.divide(values("images-idx3", 16).reshape(-1, PIXELS), np.float32(255), out=images[:, :PIXELS])
        return cls(images, labels)

    def batches(self, split: str, seed: int, rounds: int) -> Indices:
        """Return the examples that each client draws in each round, which depend on nothing but the arguments."""
        random = np.random.default_rng(seed)
        owners = np.empty_like(self.labels)
        for label in range(CLASSES):
            shares = random.dirichlet([0.5] * CLIENTS) if split == "dirichlet" else None
            members = np.flatnonzero(self.labels == label)
            owners[members] = random.choice(CLIENTS, len(members), p=shares)
        return np.stack([random.choice(np.flatnonzero(owners == i), (rounds, BATCH)) for i in range(CLIENTS)], axis=1)

    def gradients(self, params: Floats, batches: Indices, flip_labels: bool) -> Floats:
        images, labels = self.images[batches], self.labels[batches]
        if flip_labels:
            labels[HONEST:] = CLASSES - 1 - labels[HONEST:]
        scores = params.reshape(CLASSES, -1) @ images.transpose(0, 2, 1)
        chances = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -50))  # subnormals are very slow
        residuals = chances / chances.sum(axis=1, keepdims=True) - (labels[:, None] == np.arange(CLASSES)[:, None])
        gradients: Floats = (residuals / BATCH @ images).reshape(CLIENTS, SIZE)
        gradients += RIDGE * params
        return gradients

    def accuracy(self, models: list[Floats]) -> float:
        """Return the models' mean accuracy, in per cent."""
        scores = (self.images @ np.reshape(models, (-1, PIXELS + 1)).T).reshape(len(self.labels), -1, CLASSES)
        return 100 * float(np.mean(scores.argmax(axis=2) == self.labels[:, None]))
