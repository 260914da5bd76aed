"""Times whole rounds of one server with its clients, in the same way for robustgd and for Flower."""

import json
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple, NoReturn
from urllib.parse import urlsplit

from ..common import build
from . import daemon, flower
from .daemon import MODEL, Daemon
from .process import Process, module, running, scratch

SLOW_LINK = "--mbits=20", "--rtt=50ms"
STALL_SECONDS = 120
Login = dict[str, str]


@dataclass(frozen=True)
class Setup:
    """What both servers face."""

    values: int
    clients: int
    tls: bool = False
    slow_links: bool = False
    strategy: bool = False  # the clients are nodes inside a ServerApp, which leaves only the strategy's own work


@dataclass(frozen=True)
class Ours:
    """What only robustgd has to choose."""

    language: Literal["python", "go"] = "python"
    transport: Literal["http", "nats", "mqtt"] = "http"
    compression: str | None = None
    sync: str = "auto"


class Timing(NamedTuple):
    rounds_per_second: float
    server_cpu_ms: float  # a round
    clients_cpu_ms: float
    server_peak_mb: float


def time_robustgd(setup: Setup, ours: Ours, seconds: float) -> Timing:
    """The defence, credentials and durable state are on, as they are by default."""
    model: dict[str, object] = {"size": setup.values, "clients": setup.clients, "min_clients": setup.clients}
    if ours.compression:
        model["compression"] = ours.compression
    listeners: dict[str, tuple[str, dict[str, object]]] = {  # the key in the credentials, and the config
        "nats": ("url", {"nats.tls": setup.tls}),
        "mqtt": ("mqtt", {"nats.mqtt": "127.0.0.1:0"}),
        "http": ("http", {"http.listen": "127.0.0.1:0", "http.tls": setup.tls}),
    }
    key, listener = listeners[ours.transport]
    with scratch() as folder, daemon.serve(folder, model, {"sync": ours.sync, **listener}) as server:
        if setup.strategy:
            program, enrolled = module("strategy"), [server.enrol("flower", "--role", "relay")]
        else:
            program = [str(build("bench/clients"))] if ours.language == "go" else module("clients")
            enrolled = [server.enrol(f"site-{i}") for i in range(setup.clients)]
        logins = [login | {"url": login[key]} for login in enrolled]
        timing = _time(server, setup, program, "mqtt" if ours.transport == "mqtt" else "python", logins, seconds)
        _check_rounds(server)
        return timing


def time_flower(setup: Setup, seconds: float, tuning: flower.Tuning) -> Timing:
    env = tuning.env
    if setup.strategy:
        return _time(None, setup, module("strategy"), "flower", [], seconds, env)
    with scratch() as folder, flower.serve(folder, setup.values, setup.clients, setup.tls, tuning) as server:
        return _time(server, setup, module("clients"), "flower", [server.login] * setup.clients, seconds, env)


def _time(
    server: Process | None,
    setup: Setup,
    program: Sequence[str],
    kind: str,
    logins: list[Login],
    seconds: float,
    env: Mapping[str, str] | None = None,
) -> Timing:
    """Take two readings as rounds begin, so that whole ones are counted however slow they are."""
    with ExitStack() as stack:
        if setup.slow_links:
            logins = stack.enter_context(_behind_slow_links(logins))
        job = {"kind": kind, "model": MODEL, "values": setup.values, "clients": setup.clients, "logins": logins}
        _, output = stack.enter_context(running(program, job, env))

        def read() -> list[float]:
            with _deadline():
                if not (line := output.readline()):
                    raise RuntimeError("the clients have stopped")
            return list(json.loads(line))

        clients = [Process(int(pid)) for pid in read()]
        if server is None:  # FedAvg runs among its nodes
            server, clients = clients[0], []

        def reading(not_before: float, past_round: float = 0) -> tuple[float, ...]:
            number, at = read()
            while at < not_before or number <= past_round:
                number, at = read()
            return number, at, server.cpu(), sum(client.cpu() for client in clients)

        _, all_connected, *_ = reading(0)
        first = reading(all_connected + seconds / 5)
        last = reading(first[1] + seconds, first[0] + 1)
        rounds, elapsed, server_cpu, clients_cpu = (b - a for a, b in zip(first, last, strict=True))
        return Timing(
            rounds / elapsed, 1e3 * server_cpu / rounds, 1e3 * clients_cpu / rounds, server.megabytes("VmHWM")
        )


def _check_rounds(server: Daemon) -> None:
    """A figure means nothing if the daemon left clients out, or did not step."""
    status = json.loads(server.command("status", MODEL, "--json")[1])
    fewest = min(client["accepted"] for client in status["clients"].values())
    if not 0 < status["round"] == status["steps"] <= fewest:
        raise RuntimeError(f"{status['round']} rounds made {status['steps']} steps, and a client is in only {fewest}")


@contextmanager
def _behind_slow_links(logins: list[Login]) -> Iterator[list[Login]]:
    url = urlsplit(logins[0]["url"])
    with running([build("bench/shaper"), f"--to={url.netloc}", *SLOW_LINK, f"--links={len(logins)}"]) as (_, addresses):
        yield [login | {"url": f"{url.scheme}://{addresses.readline().strip()}"} for login in logins]


@contextmanager
def _deadline() -> Iterator[None]:
    def give_up(*_: object) -> NoReturn:
        raise RuntimeError(f"no round has closed for {STALL_SECONDS} s")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(STALL_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)
