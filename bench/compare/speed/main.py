"""Measure the speed and footprint of robustgd beside its peers. Without --docs, the files go to bench/.work."""

import argparse
import importlib
import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .. import page
from ..common import DOCS, RESULTS, WORK, build, machine, say, versions
from . import chart, daemon, idle, rounds
from .part import Row

Results = dict[str, dict[str, Any]]  # by part: its setup, and its rows

TITLES = {"rounds": "Whole rounds", "idle": "Idle", "aggregation": "One call of a rule", "growth": "Growth"}
GROUPS = {
    "headline": [*rounds.HEADLINE, "idle"],
    "others": [*rounds.OTHERS],
    "all": [*rounds.SCENARIOS, "idle", "aggregation", "growth"],
}
QUICK_SIZE, QUICK_CLIENTS = 1_000, 4


def part(name: str) -> Any:
    """Return a module with `report`. That of aggregation imports PyTorch, which takes seconds."""
    return importlib.import_module(f"{__package__}.{name}")


def record(results: Results, name: str, rows: Iterable[Row]) -> None:
    tcp = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
    results[name] = {"setup": f"{machine()}, TCP {tcp}. {versions()}.", "rows": list(rows)}


def measure_scenario(results: Results, name: str, args: argparse.Namespace) -> None:
    """Replace the scenario's rows one by one, so that a failure loses no other."""
    effort = rounds.Effort(0.3, 1) if args.quick else rounds.Effort(args.seconds, args.runs or rounds.usual_runs(name))
    clients = args.clients or (QUICK_CLIENTS if args.quick else None)
    for values in args.values or ([QUICK_SIZE] if args.quick else rounds.SCENARIOS[name].sizes):
        row = rounds.measure(name, values, clients, effort, not args.alone)
        say(rounds.report([row]).splitlines()[-1])
        earlier = results.get("rounds", {}).get("rows", [])
        kept = (each for each in earlier if (each["scenario"], each["values"]) != (name, values))
        record(results, "rounds", rounds.in_order([*kept, row]))


def grids(results: Results) -> str:
    return "\n\n".join(
        f"## {title}\n\n{results[name]['setup']}\n\n{part(name).report(results[name]['rows'])}"
        for name, title in TITLES.items()
        if name in results
    )


def save(results: Results, publish: bool) -> None:
    folder, pictures = (RESULTS, DOCS / "img") if publish else (WORK, WORK)
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))
    (folder / "speed.json").write_text(json.dumps(rounded, indent=1) + "\n")
    about = "`bench/compare.sh speed` writes this page. [Performance](../../docs/performance.md) has the method."
    (folder / "speed.md").write_text(f"# Speed in full\n\n{about}\n\n{grids(rounded)}\n")
    sections = {"idle": idle.report(rounded["idle"]["rows"])} if "idle" in rounded else {}
    if whole := rounded.get("rounds"):
        chart.draw(pictures / "speed.png", whole["rows"])
        sections |= {"headline": rounds.headline(whole["rows"]), "setup": whole["setup"]}
    if publish:
        page.fill(DOCS / "performance.md", sections)


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/compare.sh speed", description=__doc__)
    known = [*GROUPS, *GROUPS["all"]]
    parser.add_argument("names", nargs="*", help=f"what to measure; by default headline. Any of: {', '.join(known)}")
    parser.add_argument("--values", type=int, nargs="+", help="model sizes, in place of each scenario's own")
    parser.add_argument("--clients", type=int, help="in place of each scenario's own number")
    parser.add_argument("--seconds", type=float, default=2, help="the length of a timed run")
    parser.add_argument("--runs", type=int, help="how many runs to take the best of; by default one or three")
    parser.add_argument("--alone", action="store_true", help="leave Flower out of the scenarios")
    parser.add_argument("--quick", action="store_true", help="everything at toy sizes, to show that it works")
    parser.add_argument("--docs", action="store_true", help="update bench/results, docs/performance.md and its chart")
    args = parser.parse_args(arguments)
    if unknown := set(args.names) - set(known):
        parser.error(f"nothing is called {', '.join(sorted(unknown))}")
    if args.docs and (args.quick or args.alone or args.clients):
        parser.error("--docs does not go with --quick, --alone or --clients")
    chosen = args.names or ["all" if args.quick else "headline"]
    args.names = list(dict.fromkeys(name for each in chosen for name in GROUPS.get(each, [each])))
    return args


def main(arguments: list[str]) -> None:
    args = parse(arguments)
    say("Building")
    daemon.binary()
    for package in ("bench/clients", "bench/shaper"):
        build(package)
    results: Results = json.loads((RESULTS / "speed.json").read_text()) if args.docs else {}
    failed = []
    try:
        for name in args.names:
            began = time.monotonic()
            try:
                if name in rounds.SCENARIOS:
                    measure_scenario(results, name, args)
                else:
                    record(results, name, part(name).measure(args.quick))
            except (RuntimeError, OSError) as error:
                say(f"{name} failed: {error}")
                failed.append(name)
            say(f"{name} took {time.monotonic() - began:.0f} s")
    finally:  # Ctrl-C keeps the rows so far
        save(results, args.docs)
    print(grids(results))
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}")
