"""The programs that a measurement starts, and what Linux says that they use."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ..common import WORK


@dataclass
class Process:
    pid: int

    def cpu(self) -> float:
        """Seconds. The ticks in /proc are too coarse for an idle server."""
        scheduler_clock = 2  # as in clock_getcpuclockid(3)
        return time.clock_gettime(~self.pid << 3 | scheduler_clock)

    def megabytes(self, field: str) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


@dataclass
class Server(Process):
    ready_seconds: float


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A folder in the checkout, since the usual temporary one may be on no disk."""
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


def module(name: str) -> list[str]:
    """Return the command that runs a program of this package."""
    return [sys.executable, "-m", f"{__package__}.{name}"]


@contextlib.contextmanager
def running(
    command: Sequence[object], job: object = None, env: Mapping[str, str] | None = None
) -> Iterator[tuple[Process, IO[str]]]:
    """Yield a program and its output, and then kill it with its children. A job is given to it as JSON."""
    with subprocess.Popen(
        [str(word) for word in command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, **(env or {})},
        process_group=0,
    ) as program:
        assert program.stdin and program.stdout
        try:
            if job is not None:
                json.dump(job, program.stdin)
                program.stdin.close()
            yield Process(program.pid), program.stdout
        finally:
            os.killpg(program.pid, signal.SIGKILL)
