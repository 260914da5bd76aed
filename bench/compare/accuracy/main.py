"""Train on Fashion-MNIST with robustgd's engine and with the rules of ByzFL and Flower, with and without attack.

It makes the tables of docs/accuracy.md, or with --fleet only the runs that you choose. Finished runs are kept in
bench/.work, so the command carries on where it was stopped, and after a change to the engine repeats only robustgd's.
"""

import argparse
import json
import tomllib
from pathlib import Path

from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from .. import page
from ..bridge import open_bridge
from ..common import DOCS, RESULTS, versions
from . import report
from .attacks import ATTACKS
from .defences import DEFAULT, DEFENCES
from .fleets import FLEETS
from .runs import Options, Runs

REPORTED_SEED = 1000  # the first; tuning is for the seeds below it


def positive(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {value}")
    return value


def setting(text: str) -> tuple[str, object]:
    """Read KEY=VALUE. A value that is not TOML is text, and an empty one removes the key."""
    key, value = map(str.strip, text.split("=", 1))
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value or None


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/compare.sh accuracy", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="the four .gz files")
    add("--part", action="append", choices=report.PARTS, help="a table to make; all by default")
    add("--fleet", action="append", choices=FLEETS, help="a fleet to run, in place of the tables")
    add("--attack", action="append", choices=ATTACKS, metavar="NAME", help=f"with --fleet: {', '.join(ATTACKS)}")
    add("--defence", action="append", choices=DEFENCES, metavar="NAME", help=f"with --fleet: {'; '.join(DEFENCES)}")
    add("--set", action="append", type=setting, default=[], metavar="KEY=VALUE", help="a key of robustgd's model table")
    add("--seeds", type=positive, help="how many")
    add("--first-seed", type=int, default=0, help=f"the docs' figures start at {REPORTED_SEED}")
    add("--again", metavar="TEXT", help="forget kept runs with this in their name")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="one seed of a few rounds, to show that it all works")
    mode.add_argument("--docs", action="store_true", help="rewrite docs/accuracy.md and its files in bench/results")
    args = parser.parse_args(arguments)

    if not (args.data / "train-images-idx3-ubyte.gz").is_file():
        parser.error(f"Fashion-MNIST is not in {args.data}: install Debian's dataset-fashion-mnist, or give --data")
    if (args.attack or args.defence) and not args.fleet:
        parser.error("--attack and --defence need --fleet")
    if args.docs and (args.part or args.fleet or args.set or args.seeds or args.first_seed):
        parser.error("--docs makes every table, with default settings and seeds of its own")
    if args.docs:
        args.first_seed = REPORTED_SEED
    if args.quick:
        args.seeds = 1
    return args


def store(runs: Runs) -> None:
    """Write each cell's accuracy by seed, and the seeds in which an alert named an honest client."""
    lines = []
    for cell, outcomes in sorted(runs.used.items()):
        entry: dict[str, object] = {"accuracy": [outcome.accuracy for outcome in outcomes]}
        for kind in ("suspects", "ignored"):
            if named := {seed: names for seed, o in enumerate(outcomes, REPORTED_SEED) if (names := getattr(o, kind))}:
                entry[kind] = named
        lines.append(f"{json.dumps(str(cell))}: {json.dumps(entry)}")
    setup, body = json.dumps({"first_seed": REPORTED_SEED, "versions": versions()}), ",\n".join(lines)
    (RESULTS / "accuracy.json").write_text(f'{{"setup": {setup}, "runs": {{\n{body}\n}}}}\n')


def main(arguments: list[str]) -> None:
    args = parse(arguments)
    with threadpool_limits(1), open_bridge(threads=1) as bridge:
        runs = Runs(Options(args.data, args.first_seed, dict(args.set), args.again, args.quick), bridge)
        if args.fleet:
            chosen = args.defence or [DEFAULT], args.attack or list(ATTACKS)
            sections = {fleet: report.cells(runs, args.seeds or 1, fleet, *chosen) for fleet in args.fleet}
        else:
            parts = {name: report.PARTS[name] for name in args.part or report.PARTS}
            sections = {name: make(runs, args.seeds or seeds) for name, (make, seeds) in parts.items()}
    sections["setup"] = f"{sum(map(len, runs.used.values())):,} runs. {versions()}."
    print("\n\n".join(sections.values()))
    if args.docs:
        page.fill(RESULTS / "peers.md", {"peers": sections.pop("peers")})
        page.fill(DOCS / "accuracy.md", sections)
        store(runs)
