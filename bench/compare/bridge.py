"""The Python end of bench/bridge, which runs robustgd's real engine."""

import fcntl
import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from .common import Floats, build

Settings = Mapping[str, object]  # a model's config, with dotted keys for its inner tables
PIPE_BYTES = 1 << 20  # so that a round of a small model crosses in one piece


def toml(settings: Settings) -> str:
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())


def client_name(index: int) -> str:
    return f"client-{index:04}"


@dataclass
class Reply:
    row: Floats
    quarantined: list[str]
    step_sizes: list[float]
    alerts: list[dict[str, Any]]
    seconds: float  # of the fastest call
    cpu_seconds: float


@dataclass
class Bridge:
    requests: IO[bytes]
    replies: IO[bytes]
    size: int = 0

    def start(self, size: int, settings: Settings, params: Floats | None = None, seed: int = 0) -> Reply:
        """Begin a model from `params`, or from zeros."""
        self.size = size
        start = params.tolist() if params is not None and params.any() else None
        return self._ask({"do": "start", "config": toml({"size": size, **settings}), "start": start, "seed": seed})

    def step(self, rows: Floats, seconds: float = 0, **columns: Sequence[object]) -> Reply:
        """Take a step, or time steps for so many seconds. The reply's row is the new parameters.

        columns: `clients`, `losses` and `examples`, each with an entry for every row.
        """
        names = [client_name(i) for i in range(len(rows))]
        return self._ask({"do": "step", "clients": names, "seconds": seconds, **columns}, rows)

    def model(self) -> Floats:
        """Return the result of training so far, which under some methods differs from the parameters."""
        return self._ask({"do": "model"}).row

    def preview(self, rows: Floats, **columns: Sequence[object]) -> Reply:
        """Return the gradient that this step would apply, and leave the engine as it is."""
        return self._ask({"do": "preview", **columns}, rows)

    def aggregate(self, rows: Floats, seconds: float = 0) -> Reply:
        """Apply the rule and leave the engine as it is."""
        return self._ask({"do": "aggregate", "clients": [""] * len(rows), "seconds": seconds}, rows)

    def _ask(self, request: dict[str, Any], rows: Floats | None = None) -> Reply:
        self.requests.write(json.dumps(request).encode() + b"\n")
        if rows is not None:
            self.requests.write(np.ascontiguousarray(rows, "<f4").data)
        self.requests.flush()
        if not (line := self.replies.readline()):
            raise RuntimeError("the bridge has stopped")
        return Reply(np.frombuffer(self.replies.read(4 * self.size), "<f4"), **json.loads(line))


@contextmanager
def open_bridge(threads: int) -> Iterator[Bridge]:
    env = os.environ | {"GOMAXPROCS": str(threads)}
    with subprocess.Popen([build("bench/bridge")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as process:
        assert process.stdin and process.stdout
        fcntl.fcntl(process.stdin, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        yield Bridge(process.stdin, process.stdout)
