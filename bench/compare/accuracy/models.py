"""The models that are trained. One call gives the gradients of a whole fleet."""

from typing import Protocol

import numpy as np

from ..common import Floats
from .data import CLASSES, Examples, Indices, Random


class Model(Protocol):
    def start(self, inputs: int, random: Random) -> Floats: ...

    def scores(self, params: Floats, images: Floats) -> Floats:
        """Return a row for each class and a column for each image."""

    def gradients(self, params: Floats, images: Floats, labels: Indices) -> tuple[Floats, Floats]:
        """Return the gradient and the mean cross-entropy of each batch, which the first axis counts."""


def cross_entropy(scores: Floats, labels: Indices) -> tuple[Floats, Floats]:
    """Return the slopes of each batch's mean loss in its scores, and that loss."""
    chances = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -50))  # subnormals are very slow
    chances /= chances.sum(axis=1, keepdims=True)
    truth = labels[:, None] == np.arange(CLASSES)[:, None]
    losses = -np.log((chances * truth).sum(axis=1)).mean(axis=1)
    return (chances - truth) / labels.shape[1], losses


class Logistic:
    def start(self, inputs: int, random: Random) -> Floats:
        return np.zeros(CLASSES * inputs, np.float32)

    def scores(self, params: Floats, images: Floats) -> Floats:
        return params.reshape(CLASSES, -1) @ images.swapaxes(-1, -2)

    def gradients(self, params: Floats, images: Floats, labels: Indices) -> tuple[Floats, Floats]:
        slopes, losses = cross_entropy(self.scores(params, images), labels)
        return (slopes @ images).reshape(len(images), -1), losses


class Network:
    """One hidden layer of ReLUs. The parameters are its weights, the output's weights and the output's biases."""

    def __init__(self, width: int) -> None:
        self.width = width

    def start(self, inputs: int, random: Random) -> Floats:
        first = random.normal(0, inputs**-0.5, self.width * inputs)
        second = random.normal(0, self.width**-0.5, CLASSES * self.width)
        return np.concatenate([first, second, np.zeros(CLASSES)], dtype=np.float32)

    def forward(self, params: Floats, images: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the hidden values, the output's weights and the scores."""
        first_end = self.width * images.shape[-1]
        hidden = np.maximum(params[:first_end].reshape(self.width, -1) @ images.swapaxes(-1, -2), 0)
        second = params[first_end:-CLASSES].reshape(CLASSES, -1)
        return hidden, second, second @ hidden + params[-CLASSES:, None]

    def scores(self, params: Floats, images: Floats) -> Floats:
        return self.forward(params, images)[2]

    def gradients(self, params: Floats, images: Floats, labels: Indices) -> tuple[Floats, Floats]:
        hidden, second, scores = self.forward(params, images)
        slopes, losses = cross_entropy(scores, labels)
        layers = (second.T @ slopes * (hidden > 0)) @ images, slopes @ hidden.swapaxes(1, 2), slopes.sum(axis=2)
        return np.concatenate([layer.reshape(len(images), -1) for layer in layers], axis=1), losses


def accuracy(model: Model, versions: list[Floats], test: Examples) -> float:
    """Return the mean accuracy of some parameter vectors, in per cent."""
    return 100 * float(
        np.mean([model.scores(params, test.images).argmax(axis=0) == test.labels for params in versions])
    )
