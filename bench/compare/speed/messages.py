"""What JSON and MQTT clients cost the daemon, and what it costs to know very many clients."""

import asyncio
import json
import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import nats
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from ..common import Floats, honest_gradients
from .daemon import MODEL, Daemon, serve
from .process import scratch

Ask = Callable[[str, bytes], Any]  # sends to grad or get, and returns the answer
PATIENCE = 60  # seconds
REPEATS = 5
OPEN = {"nats.mqtt": "127.0.0.1:0", "nats.anonymous": True}


def as_json(gradient: Floats) -> bytes:
    return f"[{','.join(f'{value:.5f}' for value in gradient.tolist())}]".encode()


def accepted(answer: bytes) -> Any:
    if (decoded := json.loads(answer)).get("ok") is False:
        raise RuntimeError(f"the daemon refused: {decoded}")
    return decoded


@contextmanager
def over_nats(daemon: Daemon) -> Iterator[Ask]:
    with asyncio.Runner() as loop:
        link = loop.run(nats.connect(daemon.urls["url"]))
        yield lambda verb, body: accepted(loop.run(link.request(f"robustgd.{MODEL}.{verb}.me", body, PATIENCE)).data)
        loop.run(link.close())


@contextmanager
def over_mqtt(daemon: Daemon) -> Iterator[Ask]:
    answers: queue.Queue[bytes] = queue.Queue()
    link = Client(CallbackAPIVersion.VERSION2)
    link.on_message = lambda _link, _data, message: answers.put(bytes(message.payload))
    link.connect("127.0.0.1", urlsplit(daemon.urls["mqtt"]).port or 0)
    link.subscribe(f"robustgd/{MODEL}/reply/me")
    link.loop_start()

    def ask(verb: str, body: bytes) -> Any:
        link.publish(f"robustgd/{MODEL}/{verb}/me", body)
        return accepted(answers.get(timeout=PATIENCE))

    yield ask
    link.disconnect()
    link.loop_stop()


def json_round(size: int, mqtt: bool) -> dict[str, float]:
    gradient, sending, getting = as_json(honest_gradients(1, size)[0]), [], []
    connect = over_mqtt if mqtt else over_nats
    with scratch() as folder, serve(folder, {"size": size}, OPEN) as daemon, connect(daemon) as ask:
        for _ in range(REPEATS):
            start = daemon.cpu()
            ask("grad", gradient)
            ask("info", b"")  # is answered after the step
            stepped, offset = daemon.cpu(), 0
            while offset < size:
                offset += len(ask("get", json.dumps({"format": "json", "offset": offset}).encode())["params"])
            sending.append(stepped - start)
            getting.append(daemon.cpu() - stepped)
    protocol = "MQTT" if mqtt else "NATS"
    return {f"JSON in and a step, over {protocol}": min(sending), f"JSON out, over {protocol}": min(getting)}


def known_clients(count: int) -> dict[str, float]:
    per_round = 100
    gradients = [as_json(row) for row in honest_gradients(per_round, 20)]

    async def introduce(url: str) -> None:
        link = await nats.connect(url)
        for first in range(0, count, per_round):
            subjects = (f"robustgd.{MODEL}.grad.device-{first + i}" for i in range(per_round))
            requests = (
                link.request(subject, body, PATIENCE) for subject, body in zip(subjects, gradients, strict=True)
            )
            for answer in await asyncio.gather(*requests):
                accepted(answer.data)
        await link.close()

    model = {"size": 20, "clients": per_round, "min_clients": per_round}
    with scratch() as folder, serve(folder, model, OPEN) as daemon:
        start = daemon.cpu()
        asyncio.run(introduce(daemon.urls["url"]))
        meeting = daemon.cpu() - start
        cost, printed = min(daemon.command("status", MODEL, "--json") for _ in range(REPEATS))
    if (known := json.loads(printed)["known_clients"]) < count:
        raise RuntimeError(f"the daemon knows {known} clients, not {count}")
    return {"A first gradient from each client": meeting, "`status`": cost}
