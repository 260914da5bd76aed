"""Compare step = "auto" with grid-tuned SGD and Adam, and see what becomes of a step that is far too large.

Five clients train through the real engine and its default rule. This makes the table of docs/optimizers.md.
"""

import argparse
import functools
import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from .. import page
from ..bridge import Bridge, Settings, open_bridge
from ..common import DOCS, RESULTS, say, versions
from .tasks import CLIENTS, TASKS, Task

REPORTED_SEED = 1000  # the first; tuning is for the seeds below it
SCALES = (1e-3, 1.0, 1e3)  # of the loss
TOO_LARGE = 100  # times the tuned step of SGD


@dataclass
class Outcome:
    score: float  # the worst possible if the run overflowed
    alarms: list[int]  # the rounds in which it was called diverging


@dataclass
class Tuned:
    step: float
    score: float


@dataclass
class Result:
    is_loss: bool
    sgd: Tuned
    adam: Tuned
    auto: list[Outcome]  # by scale
    too_large: list[Outcome]  # with losses, and without


def train(bridge: Bridge, task: Task, settings: Settings, scale: float = 1, *, report_loss: bool = True) -> Outcome:
    params = bridge.start(len(task.start), {"clients": CLIENTS, **settings}, task.start).row
    alarms: list[int] = []
    scores, paused = [], False
    for number in range(task.rounds):
        if not paused:
            rows, losses = (np.float32(scale) * part.astype(np.float32) for part in task.answer(number, params))
            if not (np.isfinite(rows).all() and np.isfinite(losses).all()):
                return Outcome(math.inf if task.is_loss else 0, alarms)
            reply = bridge.step(rows, losses=(losses * report_loss).tolist())  # a loss of 0 tells the guard nothing
            params, events = reply.row, [alert["event"] for alert in reply.alerts]
            alarms += [number] * events.count("diverging")
            paused = "training_paused" in events
        if number in task.scored:
            scores.append(task.score(number, bridge.model()))
    return Outcome(mean(scores), alarms)


def tune(bridge: Bridge, task: Task, method: str, guess: float) -> Tuned:
    """Walk a grid of half decades from the guess, to a step that beats both of its neighbours."""

    @functools.cache
    def tried(place: int) -> Tuned:
        step = guess * 10 ** (place / 2)
        settings = {"optimizer.method": method, "optimizer.step": step, "on_diverging": "alert"}
        return Tuned(step, train(bridge, task, settings).score)

    def cost(place: int) -> tuple[float, int]:
        return tried(place).score * (1 if task.is_loss else -1), place  # of two that overflow, the smaller is nearer

    place = 0
    while (best := min(place - 1, place, place + 1, key=cost)) != place:
        place = best
    return tried(place)


def compare(bridge: Bridge, task: Task) -> Result:
    sgd = tune(bridge, task, "advgd", 1e-5 if task.is_loss else 0.3)
    return Result(
        task.is_loss,
        sgd,
        tune(bridge, task, "adam", 0.01),
        [train(bridge, task, {"optimizer.step": "auto"}, scale) for scale in SCALES],
        [train(bridge, task, {"optimizer.step": TOO_LARGE * sgd.step}, report_loss=known) for known in (True, False)],
    )


def tables(results: dict[str, list[Result]]) -> dict[str, str]:
    def figure(runs: list[Result], scores: list[float]) -> str:
        return f"{mean(scores):.2g}" if runs[0].is_loss else f"{mean(scores):.1f} %"

    def undone(runs: list[Result], outcomes: list[Outcome]) -> str:
        firsts = [outcome.alarms[0] + 1 for outcome in outcomes if outcome.alarms]
        caught = f"{len(firsts)} of {len(outcomes)} by round {max(firsts)}" if firsts else "not caught"
        return f"{caught}; {figure(runs, [outcome.score for outcome in outcomes])}"

    steps, divergence = [], []
    for name, runs in results.items():
        tuned = [[run.sgd.score for run in runs], [run.adam.score for run in runs]]
        worst = [(max if run.is_loss else min)(outcome.score for outcome in run.auto) for run in runs]
        steps.append([name, *(figure(runs, scores) for scores in (*tuned, worst))])
        divergence.append([name, *(undone(runs, [run.too_large[i] for run in runs]) for i in range(2))])
    return {
        "steps": page.table(["Task", "Tuned SGD", "Tuned Adam", "Auto"], steps),
        "divergence": page.table([f"{TOO_LARGE} times the step", "With losses", "Without"], divergence),
    }


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("bench/compare.sh optimizers", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="the four .gz files")
    add("--task", action="append", choices=TASKS, help="all by default")
    add("--seeds", type=int, choices=range(1, 101), default=2, metavar="N", help="how many")
    add("--docs", action="store_true", help="rewrite docs/optimizers.md and bench/results/optimizers.json")
    args = parser.parse_args(arguments)
    if args.docs and args.task:
        parser.error("--docs runs every task")

    first, results = REPORTED_SEED if args.docs else 0, {}
    with threadpool_limits(1), open_bridge(threads=1) as bridge, np.errstate(all="ignore"):
        for name in args.task or TASKS:
            tasks = (TASKS[name](args.data, np.random.default_rng(first + i)) for i in range(args.seeds))
            results[name] = [compare(bridge, task) for task in tasks]
            say(f"{name}: {results[name]}")
    sections = tables(results)
    print("\n\n".join(sections.values()))
    if args.docs:
        page.fill(DOCS / "optimizers.md", {"steps": sections["steps"]})
        lines = [f"{json.dumps(name)}: {json.dumps(list(map(asdict, runs)))}" for name, runs in results.items()]
        setup, body = json.dumps({"first_seed": first, "versions": versions()}), ",\n".join(lines)
        (RESULTS / "optimizers.json").write_text(f'{{"setup": {setup}, "runs": {{\n{body}\n}}}}\n')
