"""The tables of docs/accuracy.md. Each asks for the runs that it needs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from statistics import mean, stdev

from ..page import table
from .attacks import ADAPTIVE, ATTACKS, STANDARD
from .contest import best_worst_case
from .defences import CLAIMS, DEFAULT, MEAN, MEMORYLESS, PEERS, RIVAL, WEIGHTED_MEAN, WEIGHTS
from .fleets import FLEETS, HOSPITALS, MAIN
from .runs import Cell, Outcome, Runs

HONEST_FLEETS = ("even", "dirichlet-0.1", "one-class", "two-classes", "part-time", "five", "network")
SMALL_UNEVEN_FLEETS = ("ten-0.1", "five-0.1", "three-0.1")
ATTACKED_FLEETS = (MAIN, "even", "dirichlet-0.1", "part-time", "five", "ten", "network", "alike")
LONE_FLEETS = ("lone-classes", "lone-scanner", "lone-even", "lone-uneven")
HOSPITAL_ATTACKS = ("IPM with noise", "scatter", "erase")
RIVAL_SEEDS = 10  # where nobody lies; the other seeds are there to count rare suspects


def lead(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """Runs of one seed share their batches, so the standard error is that of the differences."""
    gaps = [a - b for a, b in zip(ours, theirs, strict=False)]
    error = f" ± {stdev(gaps) / math.sqrt(len(gaps)):.2f}" if len(gaps) > 1 else ""
    return f"{mean(gaps):+.2f}{error}"


def count(outcomes: Sequence[Outcome], holds: Callable[[Outcome], object]) -> str:
    return f"{sum(bool(holds(outcome)) for outcome in outcomes)} of {len(outcomes)}"


def honest(fleets: Sequence[str], runs: Runs, seeds: int) -> str:
    def row(fleet: str) -> list[str]:
        plain, ours = runs.accuracies(Cell(fleet, MEAN), seeds), runs.accuracies(Cell(fleet, DEFAULT), seeds)
        rival = runs.accuracies(Cell(fleet, RIVAL), min(seeds, RIVAL_SEEDS))
        calm = count(runs.outcomes(Cell(fleet, DEFAULT), seeds), lambda outcome: not outcome.suspects)
        lowest = min(a - b for a, b in zip(ours, plain, strict=True))
        return [
            FLEETS[fleet].title,
            f"{mean(plain):.2f}",
            lead(ours, plain),
            f"{lowest:+.1f}",
            lead(rival, plain),
            calm,
        ]

    return table(["Fleet", "Plain mean", DEFAULT, "Worst run", RIVAL, "Runs with no suspect"], map(row, fleets))


def hospitals(runs: Runs, seeds: int) -> str:
    def row(defence: str) -> list[str]:
        cell = Cell(HOSPITALS, defence)
        scores, outcomes = runs.accuracies(cell, seeds), runs.outcomes(cell, seeds)
        alerts = ["", ""]
        if defence.startswith(DEFAULT):
            alerts = [count(outcomes, lambda o: o.suspects), count(outcomes, lambda o: o.ignored)]
        under_attack = {a: mean(runs.accuracies(cell._replace(attack=a), min(seeds, 2))) for a in HOSPITAL_ATTACKS}
        return [defence, f"{mean(scores):.2f}", *alerts, worst(under_attack)]

    defences = WEIGHTED_MEAN, WEIGHTS, MEAN, CLAIMS, DEFAULT, MEMORYLESS, RIVAL
    header = ["", "Nobody lies", "Runs with a suspect", "With `client_ignored`", "The smallest site lies"]
    return table(header, map(row, defences))


def worst(scores: Mapping[str, float]) -> str:
    attack = min(scores, key=scores.__getitem__)
    return f"{scores[attack]:.2f} ({attack})"


def attacked(runs: Runs, seeds: int) -> str:
    def row(fleet: str) -> list[str]:
        def scores(defence: str, attacks: Iterable[str]) -> dict[str, float]:
            return {attack: mean(runs.accuracies(Cell(fleet, defence, attack), seeds)) for attack in attacks}

        def lowest(defence: str) -> list[float]:
            return min((runs.accuracies(Cell(fleet, defence, attack), seeds) for attack in ATTACKS), key=mean)

        cases = [worst(scores(defence, attacks)) for defence in (DEFAULT, RIVAL) for attacks in (STANDARD, ADAPTIVE)]
        plain = mean(runs.accuracies(Cell(fleet, MEAN), seeds))
        return [FLEETS[fleet].title, f"{plain:.2f}", *cases, lead(lowest(DEFAULT), lowest(RIVAL))]

    columns = [f"{name}, {kind}" for name in (DEFAULT, "ByzFL") for kind in ("standard", "adaptive")]
    return table(["Fleet", "Mean, no attack", *columns, "Lead"], map(row, ATTACKED_FLEETS))


def peers(runs: Runs, seeds: int) -> str:
    def score(defence: str, attack: str) -> float:
        return mean(runs.accuracies(Cell(MAIN, defence, attack), seeds))

    def column(among: Iterable[str]) -> dict[str, str]:
        # What hurts one peer most tends to hurt the next, which ends the losers' runs early.
        attacks = sorted(among, key=lambda attack: score(RIVAL, attack))
        scores = best_worst_case(PEERS, attacks, score)
        return {name: ("" if len(met) == len(attacks) else "≤ ") + worst(met) for name, met in scores.items()}

    standard, adaptive = column(STANDARD), column(ADAPTIVE)
    return table(["Peer", "Standard", "Adaptive"], ([name, standard[name], adaptive[name]] for name in PEERS))


def cells(runs: Runs, seeds: int, fleet: str, defences: Sequence[str], attacks: Sequence[str]) -> str:
    """Show chosen runs, with the number of seeds in which an honest client was a suspect."""

    def entry(defence: str, attack: str) -> str:
        outcomes = runs.outcomes(Cell(fleet, defence, attack), seeds)
        scores, blamed = [o.accuracy for o in outcomes], sum(bool(o.suspects) for o in outcomes)
        return f"{mean(scores):.2f}, lowest {min(scores):.2f}" + (
            f", {blamed} with an honest suspect" if blamed else ""
        )

    return table([fleet, *defences], ([attack, *(entry(d, attack) for d in defences)] for attack in attacks))


# Each part's table, and its number of seeds.
PARTS: dict[str, tuple[Callable[[Runs, int], str], int]] = {
    "honest": (partial(honest, HONEST_FLEETS + SMALL_UNEVEN_FLEETS), 50),
    "lone": (partial(honest, LONE_FLEETS), 10),
    "hospitals": (hospitals, 5),
    "attacked": (attacked, 3),
    "peers": (peers, 3),
}
