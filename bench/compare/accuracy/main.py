"""Train on Fashion-MNIST under attack, with robustgd and with the rules of ByzFL and Flower.

Every finished run is kept in bench/.work, so the command carries on where it was stopped.
"""

import argparse
import hashlib
import json
import statistics
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from .. import page
from ..bridge import Bridge, open_bridge
from ..common import DOCS, RESULTS, WORK, say, versions
from . import report
from .attacks import ATTACKS, CLEAN
from .contest import Scores, best_worst_case
from .defences import DEFAULT, DEFENCES, OURS, PEERS, QUARANTINE, UNDEFENDED
from .task import SPLITS, Examples
from .train import train


@dataclass
class Setup:
    rounds: int
    seeds: int
    search_every: int
    versions: str


class Runs:
    def __init__(self, setup: Setup, folder: Path, bridge: Bridge, again: str | None) -> None:
        self.setup, self.bridge = setup, bridge
        self.train, self.test = Examples.read(folder, "train"), Examples.read(folder, "t10k")
        self.file = WORK / f"accuracy-{hashlib.sha256(repr(setup).encode()).hexdigest()[:8]}.json"
        kept: dict[str, list[float]] = json.loads(self.file.read_text()) if self.file.exists() else {}
        self.kept = {key: seeds for key, seeds in kept.items() if again is None or again not in key}
        self.used: dict[str, list[float]] = {}

    def score(self, split: str, defence: str, attack: str) -> float:
        key = report.key(split, defence, attack)
        seeds = self.used[key] = self.kept.setdefault(key, [])
        while len(seeds) < self.setup.seeds:
            seeds.append(self.run(split, defence, attack, len(seeds)))
            say(f"{key}, seed {len(seeds)}: {seeds[-1]:.2f} %")
            draft = self.file.with_suffix(".new")
            draft.write_text(json.dumps(self.kept))
            draft.replace(self.file)
        return statistics.mean(seeds)

    def run(self, split: str, name: str, attack: str, seed: int) -> float:
        defence, rounds = DEFENCES[name], self.setup.rounds
        batches, server = self.train.batches(split, seed, rounds), defence.start(self.bridge, rounds)
        models = train(self.train, batches, server, defence.momentum, ATTACKS[attack], seed, self.setup.search_every)
        return round(self.test.accuracy(models), 3)

    def compare(self, split: str) -> Scores:
        score = partial(self.score, split)
        default = {attack: score(DEFAULT, attack) for attack in ATTACKS}
        # What hurts one rule most tends to hurt the next, which ends the losers' runs early.
        attacks = sorted(ATTACKS, key=default.__getitem__)
        scores = best_worst_case(PEERS, attacks, score)
        scores[UNDEFENDED][CLEAN] = score(UNDEFENDED, CLEAN)
        scores |= best_worst_case(OURS, attacks, score) | best_worst_case([QUARANTINE], attacks, score)
        return scores | {DEFAULT: default}


def positive(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {value}")
    return value


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("bench/compare.sh accuracy", description=__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="the four .gz files")
    parser.add_argument("--rounds", type=positive, default=500)
    parser.add_argument("--seeds", type=positive, default=3)
    parser.add_argument("--search-every", type=positive, default=10, help="rounds between an attack's line searches")
    parser.add_argument("--again", metavar="TEXT", help="forget kept runs with this in their name, such as robustgd")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="one seed of five rounds, afresh, to show that it all works")
    mode.add_argument("--docs", action="store_true", help="rewrite docs/accuracy.md and bench/results/accuracy.json")
    args = parser.parse_args(arguments)
    if args.quick:
        args.rounds, args.seeds, args.again = 5, 1, ""
    if not (args.data / "train-images-idx3-ubyte.gz").is_file():
        parser.error(f"Fashion-MNIST is not in {args.data}: install Debian's dataset-fashion-mnist, or give --data")

    setup = Setup(args.rounds, args.seeds, args.search_every, versions())
    with threadpool_limits(1), open_bridge(threads=1) as bridge:
        runs = Runs(setup, args.data, bridge, args.again)
        scores = {split: runs.compare(split) for split in SPLITS}
    sections = report.sections(scores, runs.used)
    sections["setup"] = (
        f"{len(runs.used) * setup.seeds} runs of {setup.rounds} rounds, with {setup.seeds} seeds and a line search"
        f" every {setup.search_every} rounds. {setup.versions}."
    )
    print("\n\n".join(sections.values()))
    if args.docs:
        page.fill(DOCS / "accuracy.md", sections)
        lines = ",\n".join(f"{json.dumps(key)}: {seeds}" for key, seeds in sorted(runs.used.items()))
        (RESULTS / "accuracy.json").write_text(f'{{"setup": {json.dumps(asdict(setup))}, "runs": {{\n{lines}\n}}}}\n')
