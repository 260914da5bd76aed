"""One training run."""

from functools import partial

import numpy as np

from ..common import Floats
from .attacks import Attack, View
from .defences import Server
from .task import CLIENTS, HONEST, SIZE, Examples, Indices

SCORED_ROUNDS = 10  # the last model alone is as much luck as merit


def train(
    data: Examples, batches: Indices, server: Server, momentum: float, attack: Attack, seed: int, search_every: int
) -> list[Floats]:
    """Return the models of the last rounds."""

    def sent(view: View, strength: float) -> Floats:
        rows = view.gradients.copy()
        rows[HONEST:] = attack.forge(view, strength)
        return rows if len(server.admitted) == CLIENTS else rows[server.admitted]

    def harm(view: View, strength: float) -> float:
        return float(np.linalg.norm(server.aggregate(sent(view, strength)) - view.mean))

    random = np.random.default_rng([seed, 1])
    momenta = np.zeros((CLIENTS, SIZE), np.float32)
    strength, models = attack.strength, []
    for number, batch in enumerate(batches):
        gradients = data.gradients(server.params, batch, attack.flips_labels)
        if momentum:
            gradients = momenta = momentum * momenta + (1 - momentum) * gradients
        view = View(gradients, random)
        if attack.directions and number % search_every == 0 and server.admitted[-1] >= HONEST:
            strength = attack.search(partial(harm, view))
        server.step(sent(view, strength))
        models.append(server.params)
    return models[-SCORED_ROUNDS:]
