"""The contestants. The peers are imported when first used, since that takes longer than many a run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..bridge import Settings, client_name
from ..common import Floats
from .fleets import Fleet
from .servers import Answers, Rule


@dataclass
class Ours:
    settings: Callable[[Fleet], Settings] = lambda fleet: {}  # beyond the fleet's own
    momentum: float = 0


@dataclass
class Theirs:
    rule: Callable[[Fleet], Rule]
    momentum: float = 0  # which each client keeps of its own gradients


def byzfl_stages(*names: str) -> Callable[[Fleet], Rule]:
    def build(fleet: Fleet) -> Rule:
        import byzfl  # type: ignore[import-untyped]

        stages = [
            byzfl.GeometricMedian() if n == "GeometricMedian" else getattr(byzfl, n)(fleet.tolerate) for n in names
        ]

        def rule(answers: Answers) -> Floats:
            rows = answers.rows
            for stage in stages:
                rows = stage(rows)
            return rows

        return rule

    return build


def flower_rule(call: Callable[[Any, Any, int], Any], weighted: bool = False) -> Callable[[Fleet], Rule]:
    """`call` takes Flower's module of rules, the nodes' results and the number of attackers."""

    def build(fleet: Fleet) -> Rule:
        from flwr.server.strategy import aggregate

        def rule(answers: Answers) -> Floats:
            claims = zip(answers.rows, answers.examples.tolist(), strict=True)
            results = [([row], examples if weighted else 1) for row, examples in claims]
            result: Floats = call(aggregate, results, fleet.tolerate)[0]
            return result

        return rule

    return build


DEFAULT, MEMORYLESS = "robustgd", "robustgd, trimmed-mean after nnm"
WEIGHTS, CLAIMS = "robustgd, with weights", "robustgd, with claimed_weights"
MEAN, WEIGHTED_MEAN, RIVAL = "Flower FedAvg, equal weights", "Flower FedAvg", "ByzFL ARC + NNM + TrMean"

OURS = {
    DEFAULT: Ours(),
    WEIGHTS: Ours(lambda fleet: {f"weights.{client_name(i)}": n for i, n in enumerate(fleet.examples())}),
    CLAIMS: Ours(lambda fleet: {"claimed_weights": True}),
    MEMORYLESS: Ours(lambda fleet: {"aggregator": "trimmed-mean", "before": ["nnm"]}),
}
PEERS = {
    RIVAL: Theirs(byzfl_stages("ARC", "NNM", "TrMean")),
    "ByzFL NNM + TrMean": Theirs(byzfl_stages("NNM", "TrMean")),
    "ByzFL momentum + ARC + NNM + TrMean": Theirs(byzfl_stages("ARC", "NNM", "TrMean"), momentum=0.9),
    "ByzFL ARC + NNM + GeometricMedian": Theirs(byzfl_stages("ARC", "NNM", "GeometricMedian")),
    "ByzFL NNM + MultiKrum": Theirs(byzfl_stages("NNM", "MultiKrum")),
    "ByzFL GeometricMedian": Theirs(byzfl_stages("GeometricMedian")),
    "Flower Krum": Theirs(flower_rule(lambda m, nodes, f: m.aggregate_krum(nodes, f, 0))),
    "Flower MultiKrum": Theirs(flower_rule(lambda m, nodes, f: m.aggregate_krum(nodes, f, len(nodes) - f))),
    "Flower Bulyan": Theirs(flower_rule(lambda m, nodes, f: m.aggregate_bulyan(nodes, f, m.aggregate_krum, to_keep=0))),
    "Flower FedTrimmedAvg": Theirs(flower_rule(lambda m, nodes, f: m.aggregate_trimmed_avg(nodes, f / len(nodes)))),
    "Flower FedMedian": Theirs(flower_rule(lambda m, nodes, f: m.aggregate_median(nodes))),
    MEAN: Theirs(flower_rule(lambda m, nodes, f: m.aggregate(nodes))),
}
DEFENCES: dict[str, Ours | Theirs] = {
    **OURS,
    **PEERS,
    WEIGHTED_MEAN: Theirs(flower_rule(lambda m, nodes, f: m.aggregate(nodes), weighted=True)),
}
