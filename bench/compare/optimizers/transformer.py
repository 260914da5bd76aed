"""A very small transformer, which reads an image as a sequence of seven strips."""

import numpy as np
import torch
from torch import nn

from ..accuracy.data import CLASSES, Indices, Random
from ..common import Floats

STRIPS, WIDTH = 7, 24


class Encoder(nn.Module):
    def __init__(self, pixels: int) -> None:
        super().__init__()
        self.embed = nn.Linear(pixels // STRIPS, WIDTH)
        self.positions = nn.Parameter(0.02 * torch.randn(STRIPS, WIDTH))
        self.layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, dropout=0, batch_first=True, norm_first=True)
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, CLASSES))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        strips = images[:, :-1].reshape(len(images), STRIPS, -1)  # without the column of ones
        scores: torch.Tensor = self.head(self.layer(self.embed(strips) + self.positions).mean(dim=1))
        return scores


class Transformer:
    def start(self, inputs: int, random: Random) -> Floats:
        torch.set_num_threads(1)
        torch.manual_seed(int(random.integers(2**32)))
        self.encoder = Encoder(inputs - 1)
        self.weights = list(self.encoder.parameters())
        return nn.utils.parameters_to_vector(self.weights).detach().numpy()

    def scores(self, params: Floats, images: Floats) -> Floats:
        nn.utils.vector_to_parameters(torch.tensor(params), self.weights)
        with torch.no_grad():
            return np.asarray(self.encoder(torch.from_numpy(images))).T

    def gradients(self, params: Floats, images: Floats, labels: Indices) -> tuple[Floats, Floats]:
        nn.utils.vector_to_parameters(torch.tensor(params), self.weights)
        batches = zip(torch.from_numpy(images), torch.from_numpy(labels), strict=True)
        losses = [nn.functional.cross_entropy(self.encoder(batch), truth) for batch, truth in batches]
        rows = [torch.cat([part.flatten() for part in torch.autograd.grad(loss, self.weights)]) for loss in losses]
        return torch.stack(rows).numpy(), torch.stack(losses).detach().numpy()
