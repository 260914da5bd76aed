"""The benchmark's Python clients, a process each, which answer every round at once with a vector made beforehand.

The input is a JSON job: `kind`, `model`, `values`, and `logins` with each client's credentials. The first line of
output lists the processes. Each further one is [round, time], from the first client as it gets a round.
"""

import gc
import json
import logging
import multiprocessing
import multiprocessing.connection
import sys
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from ..common import Floats

Login = dict[str, str]
Tick = Callable[[int], None]
Client = Callable[[str, Login, Floats, Tick], None]
TICK_INTERVAL = 0.05  # seconds


def robustgd_client() -> Client:
    import robustgd

    def answer(model: str, login: Login, gradient: Floats, tick: Tick) -> None:
        with robustgd.connect(model, login) as client:
            for r in client.rounds():
                tick(r.number)
                r.send(gradient)

    return answer


def mqtt_client() -> Client:
    """A device on Paho that stays awake, and sends binary frames."""
    from paho.mqtt.client import Client as Paho
    from paho.mqtt.enums import CallbackAPIVersion

    from robustgd import frame

    def answer(model: str, login: Login, gradient: Floats, tick: Tick) -> None:
        topic, user, answered = f"robustgd/{model}", login["user"], -1

        def on_message(link: Paho, _data: object, message: Any) -> None:
            nonlocal answered
            if (number := frame.decode(message.payload).round) > answered:
                tick(answered := number)
                link.publish(f"{topic}/grad/{user}", frame.Frame(number, gradient.size, 0, gradient).encode())

        link = Paho(CallbackAPIVersion.VERSION2, user)
        link.username_pw_set(user, login["password"])
        link.on_message = on_message
        link.connect("127.0.0.1", urlsplit(login["url"]).port or 0)
        link.subscribe([(f"{topic}/params", 0), (f"{topic}/reply/{user}", 0)])
        link.publish(f"{topic}/get/{user}")
        link.loop_forever()

    return answer


def flower_client() -> Client:
    """It replies with bytes that it serialised once, and never decodes the parameters."""
    from flwr.common import Code, FitIns, FitRes, Parameters, Status, ndarrays_to_parameters
    from flwr.compat.client.app import start_client
    from flwr.compat.client.client import Client as FlowerClient

    logging.disable(logging.WARNING)

    def answer(_model: str, login: Login, gradient: Floats, tick: Tick) -> None:
        values = ndarrays_to_parameters([gradient])

        class Ready(FlowerClient):
            rounds = 0

            def fit(self, ins: FitIns) -> FitRes:
                tick(self.rounds)
                self.rounds += 1
                sent = Parameters(list(values.tensors), values.tensor_type)  # Flower empties the list that it is given
                return FitRes(Status(Code.OK, ""), sent, 1, {})

        address, ca = urlsplit(login["url"]).netloc, login["ca"].encode() or None
        start_client(server_address=address, client=Ready(), insecure=not ca, root_certificates=ca)

    return answer


# Each imports its libraries when it is chosen, once for all the processes.
KINDS = {"python": robustgd_client, "mqtt": mqtt_client, "flower": flower_client}


def honest_gradient(index: int, size: int) -> Floats:
    """A common direction plus the client's own noise. Equal vectors would let a rule off lightly."""
    common, own = (np.random.default_rng(seed).standard_normal(size, np.float32) for seed in (0, index + 1))
    return (common + own) / 100


def ticker() -> Tick:
    last = 0.0

    def tick(number: int) -> None:
        nonlocal last
        if (now := time.time()) - last >= TICK_INTERVAL:
            last = now
            print(json.dumps([number, now]), flush=True)

    return tick


def main() -> None:
    job = json.load(sys.stdin)
    answer, forks = KINDS[job["kind"]](), multiprocessing.get_context("fork")
    listed = forks.Event()
    gc.freeze()  # or each process's first full collection would copy the whole inherited heap, in the timed rounds

    def run(index: int) -> None:
        gradient = honest_gradient(index, job["values"])
        listed.wait()
        answer(job["model"], job["logins"][index], gradient, ticker() if index == 0 else lambda number: None)

    fleet = [forks.Process(target=run, args=(index,), daemon=True) for index in range(len(job["logins"]))]
    for process in fleet:
        process.start()
    print(json.dumps([process.pid for process in fleet]), flush=True)
    listed.set()
    multiprocessing.connection.wait([process.sentinel for process in fleet])
    sys.exit("a client has ended")


if __name__ == "__main__":
    main()
