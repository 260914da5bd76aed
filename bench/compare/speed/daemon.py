"""The real binary. This is the one place where the benchmarks start it."""

import json
import os
import resource
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..bridge import Settings, toml
from ..common import build
from .process import Server

MODEL = "m"


def binary() -> Path:
    return Path(given).resolve() if (given := os.environ.get("BENCH_DAEMON")) else build("cmd/robustgd")


def command(folder: Path, *arguments: object) -> tuple[float, str]:
    """Return the CPU seconds that a robustgd command cost, and what it printed."""
    words = [str(word) for word in (binary(), *arguments)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(words, cwd=folder, text=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise RuntimeError(f"robustgd {arguments[0]} failed: {done.stderr}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


@dataclass
class Daemon(Server):
    folder: Path
    urls: dict[str, str]  # as in the credentials: url, mqtt and http

    def command(self, *arguments: object) -> tuple[float, str]:
        """Like command, with the daemon's share of the cost."""
        before = self.cpu()
        cost, printed = command(self.folder, *arguments)
        return cost + self.cpu() - before, printed

    def enrol(self, name: str, *options: str) -> dict[str, str]:
        return dict(json.loads(command(self.folder, "client", "add", name, *options)[1]))


@contextmanager
def serve(folder: Path, model: Settings, daemon: Settings | None = None) -> Iterator[Daemon]:
    """Run a daemon with one model. Whatever the two tables leave out has its default."""
    top = {"nats.listen": "127.0.0.1:0", **(daemon or {})}
    keys = {"clients": 1, "optimizer.step": 0.01, **model}
    (folder / "robustgd.toml").write_text(f"{toml(top)}[model.{MODEL}]\n{toml(keys)}")
    log, words = folder / "log", [str(binary()), "serve"]
    began = time.monotonic()
    with log.open("w") as file, subprocess.Popen(words, cwd=folder, stderr=file) as process:
        try:
            while not (ready := [line for line in log.read_text().split("\n")[:-1] if '"event":"ready"' in line]):
                if process.poll() is not None:
                    raise RuntimeError(f"the daemon did not start: {log.read_text()}")
                time.sleep(0.001)
            urls = {key: url for key, url in json.loads(ready[0]).items() if key in ("url", "mqtt", "http")}
            yield Daemon(process.pid, time.monotonic() - began, folder, urls)
        finally:
            process.terminate()
