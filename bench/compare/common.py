"""Paths, builds and the description of a run, which both comparisons share."""

import ctypes
import functools
import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "bench" / ".work"
RESULTS = ROOT / "bench" / "results"
DOCS = ROOT / "docs"


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@functools.cache
def build(package: str) -> Path:
    """Compile a command of this repository, as a release is."""
    binary = WORK / "bin" / Path(package).name
    command = ["go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", str(binary), f"./{package}"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
    return binary


def cores() -> int:
    return len(os.sched_getaffinity(0))


def machine() -> str:
    facts = dict(line.partition("\t: ")[::2] for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {key.strip(): value for key, value in facts.items()}
    vectors = " with AVX-512" if "avx512f" in facts.get("flags", "") else ""
    return f"{cores()} cores of {facts.get('model name', platform.machine())}{vectors}, Linux"


def versions() -> str:
    go = subprocess.check_output(["go", "env", "GOVERSION"], cwd=ROOT, text=True).strip().removeprefix("go")
    peers = ", ".join(f"{name} {version(name)}" for name in ("flwr", "byzfl", "numpy", "torch"))
    return f"Go {go}, Python {platform.python_version()}, {peers}"


def keep_heap_warm() -> None:
    """Have glibc reuse large blocks, so that the peers' temporaries cost no page faults."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, -1)  # never
    libc.mallopt(mmap_max, 0)


def honest_gradients(clients: int, size: int) -> Floats:
    """A common direction plus each client's noise. Equal rows would let a rule off lightly."""
    random = np.random.default_rng(0)
    return (random.standard_normal((clients, size), np.float32) + random.standard_normal(size, np.float32)) / 100
