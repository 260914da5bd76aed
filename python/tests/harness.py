"""The real daemon, and the things that tests do to it."""

import json
import socket
import subprocess
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from urllib.parse import urlsplit

import pytest

REPOSITORY = Path(__file__).parents[2]
DEADLINE = 30  # seconds; only a failing test waits that long
PLAIN_STEP = {"method": "gd", "eta": 1.0}
NATS_ONLY = pytest.mark.parametrize("transport", ["nats"])
HTTP_ONLY = pytest.mark.parametrize("transport", ["http"])


def eventually(condition):
    deadline = time.monotonic() + DEADLINE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def step_once(client):
    """Send [1, 2, 3], and return the next parameters."""
    with client:
        rounds = client.rounds()
        next(rounds).send([1, 2, 3])
        return list(next(rounds).params)


def in_background(function, *arguments):
    """Call a function on a thread that cannot keep a failed test run alive."""
    future = Future()

    def call():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


class Daemon:
    """By default it subtracts the plain mean of a round's gradients, so that results are exact.

    Its `url`, `port` and credentials lead to the listener of one transport.
    """

    def __init__(self, binary, folder, transport, nats=None, https=False, optimizer=PLAIN_STEP, **model):
        self.binary, self.folder, self.transport = binary, folder, transport
        self.nats, self.optimizer = nats or {}, optimizer
        self.https = https or self.nats.get("tls", False)
        self.model = {"clients": 1, "aggregator": "mean"} | ({} if "init" in model else {"size": 3}) | model
        self.port, self.process = 0, None
        folder.mkdir()

    def start(self):
        """Start on a free port, or on the same one as before."""
        tables = {
            "nats": self.nats if "url" in self.nats else {"listen": "127.0.0.1:0"} | self.nats,
            "model.m": self.model,
            "model.m.optimizer": self.optimizer,
        }
        if self.transport == "http":
            tables["http"] = {"listen": f"127.0.0.1:{self.port}", "tls": self.https}
        elif "url" not in self.nats:
            tables["nats"]["listen"] = f"127.0.0.1:{self.port}"
        lines = []
        for table, keys in tables.items():
            lines += [f"[{table}]", *(f"{key} = {json.dumps(value, default=str)}" for key, value in keys.items())]
        (self.folder / "robustgd.toml").write_text("\n".join(lines))

        log = self.folder / "log"
        with log.open("w") as output:
            self.process = subprocess.Popen([self.binary, "serve"], cwd=self.folder, stderr=output)

        def ready():
            assert self.process.poll() is None, log.read_text()
            events = map(json.loads, log.read_text().split("\n")[:-1])
            return next((event for event in events if event["event"] == "ready"), None)

        self.url = eventually(ready)["http" if self.transport == "http" else "url"]
        self.port = urlsplit(self.url).port

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def run(self, *arguments):
        done = subprocess.run([self.binary, *arguments], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def enrol(self, name, *options):
        path = self.folder / f"{name}.json"
        creds = json.loads(self.run("client", "add", name, *options))
        if self.transport == "http":
            del creds["url"]
        path.write_text(json.dumps(creds, indent=2))
        return path

    def status(self):
        return json.loads(self.run("status", "m", "--json"))

    def export(self, suffix):
        path = self.folder / f"export{suffix}"
        self.run("export", "m", "--out", path)
        return path
