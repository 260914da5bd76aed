import itertools
import os
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

import robustgd
from harness import REPOSITORY, Daemon, Proxy

# Flower reads these when it is imported. Without them it calls home.
os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")


@pytest.fixture(scope="session")
def binary(tmp_path_factory):
    if given := os.environ.get("ROBUSTGD"):
        return Path(given).resolve()
    built = tmp_path_factory.mktemp("bin") / "robustgd"
    subprocess.run(["go", "build", "-o", built, "./cmd/robustgd"], cwd=REPOSITORY, check=True)
    return built


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(binary, tmp_path, cleanup):
    """Starts a daemon whose one model, "m", has the given settings."""
    serials = itertools.count()

    def start(**settings):
        daemon = Daemon(binary, tmp_path / f"daemon-{next(serials)}", **settings)
        cleanup.callback(daemon.kill)
        daemon.start()
        return daemon

    return start


@pytest.fixture
def external_broker():
    """The URL of a broker that outlives the daemon under test."""
    if not shutil.which("nats-server"):
        pytest.skip("needs nats-server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(["nats-server", "-a", "127.0.0.1", "-p", str(port)], stderr=subprocess.DEVNULL) as broker:
        yield f"nats://127.0.0.1:{port}"
        broker.kill()


@pytest.fixture
def join(cleanup):
    """Enrols a client, and connects it."""

    def connect(daemon, name="a", **options):
        return cleanup.enter_context(robustgd.connect("m", daemon.enrol(name), timeout=20, **options))

    return connect


@pytest.fixture
def proxy(cleanup):
    def start(daemon, **options):
        started = Proxy(daemon.port, **options)
        cleanup.callback(started.close)
        return started

    return start


def pytest_ignore_collect(collection_path, config):
    """Import a framework's tests only when -m names its marker, so that the quick ones run without it."""
    marker = collection_path.stem.removeprefix("test_")
    if marker in ("torch", "flower") and not re.search(rf"(?<!not )\b{marker}\b", config.option.markexpr):
        return True
    return None
