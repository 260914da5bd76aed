"""The attacks, which every defence meets alike. Attackers see the round's honest gradients and know the rule."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..common import Floats
from .task import ATTACKERS, HONEST, SIZE

TRIALS, FIRST_STEP = 20, 10.0


@dataclass
class View:
    gradients: Floats  # everyone's, before any is forged
    random: np.random.Generator

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(self.gradients[:HONEST].mean(axis=0))

    @cached_property
    def deviation(self) -> Floats:
        return np.asarray(self.gradients[:HONEST].std(axis=0, ddof=1))

    @cached_property
    def noise(self) -> Floats:
        return self.random.standard_normal((ATTACKERS, SIZE), np.float32)


@dataclass
class Attack:
    forge: Callable[[View, float], Floats]  # from a strength: one row for all attackers, or a row each
    strength: float = 1
    directions: tuple[int, ...] = ()  # in which to search for the most harmful strength
    flips_labels: bool = False

    def search(self, harm: Callable[[float], float]) -> float:
        """The line search of Allouah et al. 2023, with ByzFL's constants."""
        found = [(harm(0), 0.0)]
        for direction in self.directions:
            best, step, growth = found[0], direction * FIRST_STEP, 2.0
            for _ in range(TRIALS - 1):
                if (got := harm(best[1] + step)) > best[0]:
                    best = (got, best[1] + step)
                else:
                    growth = 0.8
                step *= growth
            found.append(best)
        return max(found)[1]


def own(view: View, t: float) -> Floats:
    return t * view.gradients[HONEST:]


def oppose(view: View, t: float) -> Floats:
    return -t * view.mean


def shift(view: View, t: float) -> Floats:
    return view.mean + t * view.deviation


def min_max(view: View, _: float) -> Floats:
    """Go down the deviations until some honest gradient is as far away as any two of them are apart."""
    offsets = view.gradients[:HONEST] - view.mean
    gram = offsets @ offsets.T
    squares = gram.diagonal()
    limit = (squares[:, None] + squares - 2 * gram).max()
    a, b = view.deviation @ view.deviation, offsets @ view.deviation
    return shift(view, -float(((np.sqrt(b * b + a * (limit - squares)) - b) / a).min()))


CLEAN = "none"
ATTACKS = {
    CLEAN: Attack(own),
    "sign flip": Attack(oppose),
    "scaling by 1000": Attack(own, 1000),
    "Gaussian": Attack(lambda view, _: view.noise),
    "label flip": Attack(own, flips_labels=True),
    "ALIE": Attack(shift, 1.5),
    "IPM": Attack(oppose, 2),
    "mimic": Attack(lambda view, _: view.gradients[0]),
    "min-max": Attack(min_max),
    "searched ALIE": Attack(shift, directions=(1, -1)),
    "searched IPM": Attack(oppose, directions=(1,)),
    # Identical forgeries give colluders away, so here each adds noise of its own.
    "searched ALIE with noise": Attack(lambda v, t: shift(v, t) + 0.5 * v.deviation * v.noise, directions=(1, -1)),
}
