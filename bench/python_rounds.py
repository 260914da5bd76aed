"""Time whole rounds of the daemon with Python clients, each a process that sends a precomputed gradient.

The daemon has its defaults: credentials, the robust rule, the ledger, and a save before each round.
It needs the robustgd package, and the binary on PATH or in $ROBUSTGD. CPU times are read from Linux's /proc.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np

import robustgd

CONFIG = """
[nats]
listen = "127.0.0.1:0"

[model.bench]
size = {size}
clients = {clients}
min_clients = {clients}

[model.bench.optimizer]
step = 0.001
"""
BINARY = os.environ.get("ROBUSTGD", "robustgd")
WARM_UP_ROUNDS = 5


@dataclass
class Timing:
    values: int
    clients: int
    rounds_per_second: float
    daemon_cpu_ms_per_round: float
    clients_cpu_ms_per_round: float
    daemon_peak_mb: float


def command(config: Path, *arguments: str) -> str:
    return subprocess.check_output([BINARY, *arguments, "--config", config], text=True, stderr=subprocess.PIPE)


@contextmanager
def daemon(config: Path) -> Iterator[int]:
    log = config.with_name("daemon.log")
    with log.open("w") as output, subprocess.Popen([BINARY, "serve", "--config", config], stderr=output) as process:
        try:
            while '"event":"ready"' not in log.read_text():
                if process.poll() is not None:
                    raise RuntimeError(f"the daemon did not start: {log.read_text()}")
                time.sleep(0.02)
            yield process.pid
        finally:
            process.terminate()


def send_for_ever(creds: dict[str, str], size: int, seed: int) -> None:
    gradient = np.random.default_rng(seed).standard_normal(size, np.float32)
    with robustgd.connect("bench", creds) as client:
        for r in client.rounds():
            r.send(gradient)


def cpu_seconds(pid: int | None) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def measure(size: int, clients: int, seconds: float, repeats: int) -> Timing:
    """Return the fastest of several spans of one run."""
    with ExitStack() as stack:
        config = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "robustgd.toml"
        config.write_text(CONFIG.format(size=size, clients=clients))
        pid = stack.enter_context(daemon(config))
        fleet: list[BaseProcess] = []
        for i in range(clients):
            creds = json.loads(command(config, "client", "add", f"site-{i}"))
            process = multiprocessing.get_context("spawn").Process(target=send_for_ever, args=(creds, size, i))
            process.start()
            stack.callback(process.join)
            stack.callback(process.terminate)
            fleet.append(process)

        def sample() -> tuple[int, float, float, float]:
            if not all(process.is_alive() for process in fleet):
                raise RuntimeError("a client has died")
            steps = json.loads(command(config, "status", "bench", "--json"))["steps"]
            return steps, time.perf_counter(), cpu_seconds(pid), sum(cpu_seconds(process.pid) for process in fleet)

        while sample()[0] < WARM_UP_ROUNDS:
            time.sleep(0.2)
        spans = []
        for _ in range(repeats):
            before = sample()
            time.sleep(seconds)
            while (after := sample())[0] == before[0]:
                time.sleep(seconds)
            rounds, elapsed, daemon_cpu, clients_cpu = (b - a for a, b in zip(before, after, strict=True))
            spans.append((rounds / elapsed, 1000 * daemon_cpu / rounds, 1000 * clients_cpu / rounds))
        return Timing(size, clients, *max(spans), peak_mb(pid))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--values", type=int, nargs="+", default=[1_000, 100_000, 1_000_000], help="model sizes")
    parser.add_argument("--clients", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=3, help="length of a timed span")
    parser.add_argument("--repeats", type=int, default=3, help="spans, of which the fastest counts")
    parser.add_argument("--json", action="store_true", help="print a list with one object for each size")
    args = parser.parse_args()

    timings = [measure(size, args.clients, args.seconds, args.repeats) for size in args.values]
    if args.json:
        print(json.dumps([asdict(timing) for timing in timings], indent=2))
        return
    print(f"{'values':>10} {'rounds/s':>9} {'daemon CPU ms':>14} {'clients CPU ms':>15} {'daemon peak MB':>15}")
    for t in timings:
        print(
            f"{t.values:10,} {t.rounds_per_second:9.1f} {t.daemon_cpu_ms_per_round:14.2f}"
            f" {t.clients_cpu_ms_per_round:15.2f} {t.daemon_peak_mb:15.0f}"
        )


if __name__ == "__main__":
    main()
