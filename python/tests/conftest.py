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
from harness import REPOSITORY, Daemon, eventually, free_port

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


@pytest.fixture(params=["nats", "http"])
def transport(request):
    return request.param


@pytest.fixture
def serve(binary, tmp_path, cleanup, transport):
    """Starts a daemon whose one model, "m", has the given settings."""
    serials = itertools.count()

    def start(**settings):
        daemon = Daemon(binary, tmp_path / f"daemon-{next(serials)}", transport, **settings)
        cleanup.callback(daemon.kill)
        daemon.start()
        return daemon

    return start


@pytest.fixture
def serve_model(serve, tmp_path):
    """Starts a daemon from a PyTorch model."""
    import torch

    from robustgd.torch import save

    torch.manual_seed(0)

    def start(model, write=save, **settings):
        write(model, str(tmp_path / "start.safetensors"))
        return serve(init=tmp_path / "start.safetensors", **settings)

    return start


@pytest.fixture
def listening(cleanup):
    """Starts a program, and waits until it listens on a port."""

    def start(port, program, *arguments):
        if not shutil.which(program) and not os.environ.get("CI"):
            pytest.skip(f"needs {program}")
        process = cleanup.enter_context(subprocess.Popen([program, *arguments]))
        cleanup.callback(process.terminate)

        def accepts():
            assert process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(accepts)

    return start


@pytest.fixture
def external_broker(listening, tmp_path):
    """Starts a broker that outlives the daemon under test, with the given configuration, and returns its URL."""

    def start(config=""):
        port = free_port()
        (path := tmp_path / f"nats-{port}.conf").write_text(f"listen: 127.0.0.1:{port}\n{config}")
        listening(port, "nats-server", "-c", path)
        return f"nats://127.0.0.1:{port}"

    return start


@pytest.fixture
def certificate(tmp_path):
    """The files of a self-signed certificate for 127.0.0.1, and of its key."""
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), *names, "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key


@pytest.fixture
def join(cleanup):
    """Enrols a client, and connects it."""

    def connect(daemon, name="a", **options):
        return cleanup.enter_context(robustgd.connect("m", daemon.enrol(name), timeout=20, **options))

    return connect


def pytest_ignore_collect(collection_path, config):
    """Import a framework's tests only when -m names its marker, so that the quick ones run without it."""
    marker = collection_path.stem.split("_")[1] if collection_path.stem.startswith("test_") else ""
    if marker in ("torch", "peft", "flower", "sklearn") and not re.search(
        rf"(?<!not )\b{marker}\b", config.option.markexpr
    ):
        return True
    return None
