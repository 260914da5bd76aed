"""Measure the speed and footprint of robustgd beside its peers, and hold them against the targets.

The figures go to speed.json and speed.png in bench/.work. A missed target is reported, and is no error.
"""

import argparse
import json
import time
from typing import Any

from .. import page
from ..common import DOCS, RESULTS, WORK, build, machine, say, versions
from . import aggregation, chart, fleets, growth, idle, rounds
from .part import Report

PARTS = {"rounds": rounds, "idle": idle, "fleets": fleets, "aggregation": aggregation, "growth": growth}
PUBLISHED = RESULTS / "speed.json"
Results = dict[str, dict[str, Any]]  # by part: its setup, and its rows


def measure(part: str, quick: bool) -> dict[str, Any]:
    began, rows = time.monotonic(), []
    for row in PARTS[part].measure(quick):
        rows.append({key: float(f"{value:.4g}") if isinstance(value, float) else value for key, value in row.items()})
        say(f"{part}: {json.dumps(rows[-1])}")
    say(f"{part} took {time.monotonic() - began:.0f} s")
    return {"setup": f"{machine()}. {versions()}.", "rows": rows}


def sections(results: Results) -> dict[str, str]:
    reports: dict[str, Report] = {part: PARTS[part].report(results[part]["rows"]) for part in PARTS if part in results}
    targets = [target for report in reports.values() for target in report.targets]
    verdicts = page.table(["Measure", "Result", "Target", ""], (target.cells() for target in targets))
    return {part: report.table for part, report in reports.items()} | {
        "targets": f"{verdicts}\n\n{sum(target.met for target in targets)} of {len(targets)} targets are met.",
        "setup": "\n\n".join(sorted({result["setup"] for result in results.values()})),
    }


def save(results: Results, publish: bool) -> None:
    data, picture = (PUBLISHED, DOCS / "img") if publish else (WORK / "speed.json", WORK)
    data.write_text(json.dumps(results, indent=1) + "\n")
    if "rounds" in results and "aggregation" in results:
        chart.draw(picture / "speed.png", results["rounds"]["rows"], results["aggregation"]["rows"])
    if publish:
        page.fill(DOCS / "performance.md", sections(results))


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("bench/compare.sh speed", description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS), help="default: all")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="small sizes and short runs, to show that it all works")
    mode.add_argument(
        "--docs",
        action="store_true",
        help="update these parts in bench/results/speed.json, and rewrite docs/performance.md from that file",
    )
    args = parser.parse_args(arguments)

    if args.parts:
        say("Building")
        for package in ("cmd/robustgd", "bench/rounds", "bench/bridge"):
            build(package)
    results: Results = json.loads(PUBLISHED.read_text()) if args.docs and PUBLISHED.exists() else {}
    for part in args.parts:
        results[part] = measure(part, args.quick)
    WORK.mkdir(exist_ok=True)
    save(results, args.docs)
    print("\n\n".join(sections(results).values()))
