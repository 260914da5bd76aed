"""One training run."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..bridge import client_name
from ..common import Floats
from .attacks import ATTACKS, CLEAN, MEMORY_RATE, Attack, View
from .data import Examples
from .fleets import Fleet
from .servers import Answers, Server

SEARCH_EVERY = 10  # rounds between an attack's line searches
FALSE_CLAIM = 10**6  # examples


def train(fleet: Fleet, data: Examples, server: Server, momentum: float, attack: Attack, seed: int) -> list[Floats]:
    """Return the models of the last rounds. The data and the calendar depend on the seed alone."""

    def forged(answers: Answers, view: View, strength: float) -> Answers:
        rows = answers.rows.copy()
        rows[-fleet.tolerate :] = attack.forge(view, strength)
        return replace(answers, rows=rows)

    def harm(answers: Answers, view: View, strength: float) -> float:
        return float(np.linalg.norm(server.preview(forged(answers, view, strength)) - view.mean))

    attacked = attack is not ATTACKS[CLEAN]
    work = fleet.work(data, np.random.default_rng(seed))
    calendar = fleet.calendar(attacked, np.random.default_rng([seed, 2]))
    random, size = np.random.default_rng([seed, 1]), len(server.params)
    junk = np.random.default_rng([seed, 3]).standard_normal((fleet.tolerate, size), np.float32) / size**0.5
    momenta, habits = np.zeros((2, fleet.clients, size), np.float32)
    names = [client_name(i) for i in range(fleet.clients)]
    examples = np.array(fleet.examples())
    if attacked:
        examples[-fleet.tolerate :] = FALSE_CLAIM
    strength, versions, start, first_length = attack.strength, [], server.params.copy(), 0.0

    for number, present in enumerate(calendar):
        active = attack.active(number, fleet.rounds)
        gradients, losses = work(number, server.params, attack.relabel if active else None)
        if momentum:
            gradients = momenta = momentum * momenta + (1 - momentum) * gradients
        if attack.rename_every and number % attack.rename_every == 0:
            names[-fleet.tolerate :] = (f"new-{number}-{i}" for i in range(fleet.tolerate))
        answers = Answers([names[i] for i in present], gradients[present], losses[present], examples[present])
        if active:
            first_length = first_length or float(np.linalg.norm(answers.rows[: -fleet.tolerate].mean(axis=0)))
            usual = habits[present] if number else answers.rows
            view = View(answers.rows, usual, fleet.tolerate, number, random, junk, server.params - start, first_length)
            if attack.directions and number % SEARCH_EVERY == 0:
                strength = attack.search(partial(harm, answers, view))
            answers = forged(answers, view, strength)
        if attacked:
            habits += max(MEMORY_RATE, 1 / (number + 1)) * (gradients - habits)
        server.step(answers)
        if number >= fleet.rounds - fleet.scored_rounds:
            versions.append(server.model())
    return versions
