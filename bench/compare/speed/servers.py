"""Runs the programs that time a whole server with its clients."""

import json
import os
import subprocess
import sys
import time
from typing import Any

from ..common import ROOT, WORK, build
from .part import Row


def output(*command: object, **env: str) -> Any:
    """The state goes into the checkout, since the usual temporary folder may be no disk."""
    environment = os.environ | {"TMPDIR": str(WORK)} | env
    return json.loads(subprocess.check_output([str(word) for word in command], env=environment))


def flower(size: int, clients: int, seconds: float, **env: str) -> Row:
    program = (sys.executable, "-m", "compare.speed.flower_fleet")
    return dict(output(*program, size, clients, seconds, time.monotonic(), **env))


def flower_with_warm_heap(size: int, clients: int, seconds: float) -> Row:
    """glibc keeps what Flower frees, which spares it page faults and costs it memory."""
    return flower(size, clients, seconds, MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(1 << 40))


def go_clients(size: int, clients: int, seconds: float, *flags: str, idle: float = 0.01) -> Row:
    [row] = output(
        *(build("bench/rounds"), "--json", "--binary", build("cmd/robustgd"), *flags),
        *(f"--sizes={size}", f"--clients={clients}", f"--duration={seconds}s", f"--idle={idle}s"),
    )
    if row["gradients_per_round"] < 0.99 * clients:
        raise RuntimeError(f"the rounds were not full: {row}")
    return dict(row)


def python_clients(size: int, clients: int, seconds: float) -> Row:
    [row] = output(
        *(sys.executable, ROOT / "bench" / "python_rounds.py", "--json", "--repeats=1"),
        *(f"--values={size}", f"--clients={clients}", f"--seconds={seconds}"),
        ROBUSTGD=str(build("cmd/robustgd")),
    )
    return {
        "rounds_per_second": row["rounds_per_second"],
        "server_cpu_ms_per_round": row["daemon_cpu_ms_per_round"],
        "peak_rss_mb": row["daemon_peak_mb"] * 2**20 / 1e6,
    }
