"""The real binary, for the paths that go through it. Times are CPU seconds, which a busy machine disturbs least."""

import json
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..bridge import Settings, toml
from ..common import WORK, build

MODEL = "m"


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


def command(folder: Path, *arguments: object) -> tuple[float, str]:
    """Return what a robustgd command cost, and what it printed."""
    words = [str(word) for word in (build("cmd/robustgd"), *arguments)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = subprocess.check_output(words, cwd=folder, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, printed


@dataclass
class Daemon:
    folder: Path
    pid: int
    url: str
    mqtt: str

    def cpu(self) -> float:
        scheduler_clock = 2  # as in clock_getcpuclockid(3)
        return time.clock_gettime(~self.pid << 3 | scheduler_clock)

    def command(self, *arguments: object) -> tuple[float, str]:
        """Like command, with the daemon's share of the cost."""
        before = self.cpu()
        cost, printed = command(self.folder, *arguments)
        return cost + self.cpu() - before, printed


@contextmanager
def serve(folder: Path, model: Settings) -> Iterator[Daemon]:
    listeners = {"nats.listen": "127.0.0.1:0", "nats.mqtt": "127.0.0.1:0", "nats.anonymous": True}
    keys = {"clients": 1, "optimizer.step": 0.01, **model}
    (folder / "robustgd.toml").write_text(f"{toml(listeners)}[model.{MODEL}]\n{toml(keys)}")
    log = folder / "log"
    with log.open("w") as file, subprocess.Popen([build("cmd/robustgd"), "serve"], cwd=folder, stderr=file) as process:
        try:
            while not (ready := [line for line in log.read_text().split("\n")[:-1] if '"event":"ready"' in line]):
                if process.poll() is not None:
                    raise RuntimeError(f"the daemon did not start: {log.read_text()}")
                time.sleep(0.005)
            addresses = json.loads(ready[0])
            yield Daemon(folder, process.pid, addresses["url"], addresses["mqtt"])
        finally:
            process.terminate()
