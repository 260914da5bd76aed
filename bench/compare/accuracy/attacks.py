"""The attacks, which every defence meets alike. Attackers see all honest gradients, and know the rule."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..common import Floats
from .data import CLASSES, Random
from .fleets import Relabel

TRIALS, FIRST_STEP = 20, 10.0
MEMORY_RATE = 0.1


def lengths(rows: Floats) -> Floats:
    return np.asarray(np.linalg.norm(rows, axis=-1))


def unit(row: Floats) -> Floats:
    return row / max(float(lengths(row)), 1e-30)


@dataclass
class View:
    """What the attackers know in one round. In each array they have the last rows."""

    gradients: Floats  # the true ones of those present
    habits: Floats  # the running means of those gradients
    attackers: int
    round_number: int
    random: Random
    junk: Floats  # a direction for each attacker, fixed for the run
    travelled: Floats  # the parameters less the first ones
    first_length: float  # of the honest mean in the first round

    @property
    def honest(self) -> Floats:
        return self.gradients[: -self.attackers]

    @property
    def own(self) -> Floats:
        return self.gradients[-self.attackers :]

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(self.honest.mean(axis=0))

    @cached_property
    def deviation(self) -> Floats:
        return np.asarray(self.honest.std(axis=0, ddof=1))

    @cached_property
    def noise(self) -> Floats:
        return self.random.standard_normal(self.own.shape, np.float32)

    @cached_property
    def jitter(self) -> Floats:
        """The attackers' true gradients less their habits: a real client's noise, and its response to the model."""
        return self.own - self.habits[-self.attackers :]

    @cached_property
    def progress(self) -> Floats:
        """The honest clients' mean habit."""
        return np.asarray(self.habits[: -self.attackers].mean(axis=0))

    @cached_property
    def quirks(self) -> Floats:
        """How each honest client's habit differs from the mean."""
        return self.habits[: -self.attackers] - self.progress

    @cached_property
    def spread(self) -> float:
        return float(np.median(lengths(self.quirks)))

    @cached_property
    def backwards(self) -> Floats:
        """Against progress, and as long as a usual quirk."""
        return -self.spread * unit(self.progress)


Forge = Callable[[View, float], Floats]  # from a strength: one row for all attackers, or a row each


@dataclass
class Attack:
    forge: Forge
    strength: float = 1
    directions: tuple[int, ...] = ()  # in which to search for the most harmful strength
    relabel: Relabel | None = None
    active: Callable[[int, int], bool] = lambda round_number, rounds: True  # at other times they are honest
    rename_every: int = 0  # rounds after which the attackers come back under new names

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
    return t * view.own


def oppose(view: View, t: float) -> Floats:
    return -t * view.mean


def shift(view: View, t: float) -> Floats:
    return view.mean + t * view.deviation


def mimic(view: View, _: float) -> Floats:
    return np.asarray(view.gradients[0])


def min_max(view: View, _: float) -> Floats:
    """Go down the deviations until some honest gradient is as far away as any two of them are apart."""
    offsets = view.honest - view.mean
    gram = offsets @ offsets.T
    squares = gram.diagonal()
    limit = (squares[:, None] + squares - 2 * gram).max()
    a, b = view.deviation @ view.deviation, offsets @ view.deviation
    return shift(view, -float(((np.sqrt(b * b + a * (limit - squares)) - b) / a).min()))


def noisy(forge: Forge) -> Forge:
    """Identical forgeries give colluders away, so each adds noise of its own."""
    return lambda view, t: forge(view, t) + 0.5 * view.deviation * view.noise


def stall(view: View, t: float) -> Floats:
    """Push steadily against progress, with a real client's jitter."""
    return view.jitter + t * view.backwards


def lean(view: View, t: float) -> Floats:
    """Add that push to their true gradients, so that each stays nearest to honest clients."""
    return view.own + t * view.backwards


def scatter(view: View, t: float) -> Floats:
    """Stall, each with a quirk of its own, so that they form no group."""
    return stall(view, t) + view.spread * view.junk


def erase(view: View, t: float) -> Floats:
    """Cancel the honest client who differs most."""
    return np.asarray(view.jitter + view.progress - t * view.quirks[lengths(view.quirks).argmax()])


def side_with(view: View, _: float) -> Floats:
    """Take the habit of the honest client who most opposes progress, which no test of habits can fault."""
    return np.asarray(view.jitter + view.progress + view.quirks[(view.quirks @ view.progress).argmin()])


def take_turns(view: View, t: float) -> Floats:
    """One lies hard while the others mend their records."""
    rows, liar = view.own.copy(), view.round_number // 10 % view.attackers
    rows[liar] = view.jitter[liar] + t * view.backwards
    return rows


def swing(view: View, t: float) -> Floats:
    """Push each way in turn, so that the habit stays innocent."""
    return np.asarray(view.own + (-1) ** (view.round_number // 25 + 1) * t * view.backwards)


def crowd_out(view: View, _: float) -> Floats:
    """Each joins one of the most usual clients, so that the unusual honest ones are taken for the liars."""
    return np.asarray(view.jitter + view.progress + view.quirks[lengths(view.quirks).argsort()[: view.attackers]])


def exaggerate(view: View, t: float) -> Floats:
    """Each sends a multiple of another honest habit: the direction is blameless, and only the length is wrong."""
    chosen = (view.quirks @ view.progress).argsort()[: view.attackers]
    return np.asarray(view.jitter + t * view.habits[chosen])


def pin(view: View, t: float) -> Floats:
    """Hold the model on a useless line. The pull is satisfied there, as that of a site with rare data would be."""
    return view.own + t * view.first_length * unit(unit(view.travelled) + view.junk[0])


CLEAN = "none"
STANDARD = {
    "sign flip": Attack(oppose),
    "scaling by 1000": Attack(own, 1000),
    "Gaussian": Attack(lambda view, _: view.noise),
    "label flip": Attack(own, relabel=lambda labels: CLASSES - 1 - labels),
    "ALIE": Attack(shift, 1.5),
    "IPM": Attack(oppose, 2),
    "mimic": Attack(mimic),
    "min-max": Attack(min_max),
    "searched ALIE": Attack(shift, directions=(1, -1)),
    "searched IPM": Attack(oppose, directions=(1,)),
    "searched ALIE with noise": Attack(noisy(shift), directions=(1, -1)),
    "IPM with noise": Attack(noisy(oppose), 2),
    "ALIE with noise": Attack(noisy(shift), 1.5),
    "own gradient reversed": Attack(own, -1),
    "label shift": Attack(own, relabel=lambda labels: (labels + 2) % CLASSES),
}
# These are made for a rule that remembers each client.
ADAPTIVE = {
    "stall": Attack(stall),
    "lean": Attack(lean),
    "scatter": Attack(scatter),
    "erase": Attack(erase),
    "side with one": Attack(side_with),
    "crowd out": Attack(crowd_out),
    "exaggerate": Attack(exaggerate, 3),
    "swing": Attack(swing, 2),
    "take turns": Attack(take_turns, 3),
    "bursts": Attack(noisy(shift), 1.5, active=lambda k, rounds: k % 50 >= 35),
    "last minute": Attack(noisy(oppose), 20, active=lambda k, rounds: k >= rounds - 15),
    "new names": Attack(scatter, rename_every=3),
    "pin": Attack(pin, 0.6),
    "pin hard": Attack(pin, 2),
    "one label": Attack(own, relabel=lambda labels: np.full_like(labels, 6)),
}
ATTACKS = {CLEAN: Attack(own, active=lambda k, rounds: False)} | STANDARD | ADAPTIVE
