"""Starts Flower's server."""

import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .process import Server, module, running

WARM_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
"""With these, glibc keeps what Flower frees, which spares it page faults and costs it memory."""


@dataclass(frozen=True)
class Tuning:
    env: Mapping[str, str]
    workers: int | None = None  # clients that it serves at once; by default four more than the cores


def tunings(clients: int) -> list[Tuning]:
    """Those that may be fastest. On slow links only the first is: with fewer workers, clients wait their turn."""
    return [Tuning(WARM_HEAP, clients), Tuning(WARM_HEAP), Tuning({})]


@dataclass
class Flower(Server):
    login: dict[str, str]


@contextmanager
def serve(folder: Path, values: int, clients: int, tls: bool, tuning: Tuning) -> Iterator[Flower]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    cert, key = folder / "cert.pem", folder / "key.pem"
    if tls:
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=flower"
        names = "-addext", "subjectAltName=IP:127.0.0.1"
        subprocess.run([*request.split(), *names, "-out", cert, "-keyout", key], check=True, capture_output=True)
    job: dict[str, object] = {"address": address, "values": values, "clients": clients, "workers": tuning.workers}
    job |= {"cert": tls and str(cert), "key": str(key)}
    began = time.monotonic()
    with running(module("flower_server"), job, tuning.env) as (process, output):
        if not output.readline():
            raise RuntimeError("Flower did not start")
        login = {"url": f"grpc://{address}", "ca": cert.read_text() if tls else ""}
        yield Flower(process.pid, time.monotonic() - began, login)
