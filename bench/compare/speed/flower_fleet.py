"""Time Flower's FedAvg at its fastest, and print one JSON object. It is a process of its own, for its memory.

That is start_server over gRPC, with no TLS, log, evaluation or saving. The clients answer with bytes that they
serialised once, and never decode the parameters.
"""

import argparse
import json
import logging
import multiprocessing
import os
import socket
import time
import traceback
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from flwr.common import Code, FitIns, FitRes, Parameters, Status, ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg


def megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def answer(address: str, listening: Event, size: int, seed: int) -> None:
    from flwr.compat.client.app import start_client  # here, to stay out of the server's memory
    from flwr.compat.client.client import Client

    values = ndarrays_to_parameters([np.random.default_rng(seed).standard_normal(size, np.float32)])

    class Ready(Client):
        def fit(self, ins: FitIns) -> FitRes:
            sent = Parameters(list(values.tensors), values.tensor_type)  # Flower empties the list that it is given
            return FitRes(Status(Code.OK, ""), sent, 1, {})

    listening.wait()
    start_client(server_address=address, client=Ready(), insecure=True)


def leave(status: int) -> NoReturn:
    """Flower has no way to stop at a time, and its threads would wait for the clients."""
    for child in multiprocessing.active_children():
        child.kill()
    os._exit(status)


def finish(**figures: float) -> NoReturn:
    print(json.dumps(figures), flush=True)
    leave(0)


class Timed(FedAvg):
    def __init__(self, args: argparse.Namespace, listening: Event) -> None:
        super().__init__(fraction_evaluate=0, min_fit_clients=args.clients, min_available_clients=max(2, args.clients))
        self.args, self.listening = args, listening
        self.warm_at: float | None = None
        self.first: tuple[int, float, float] | None = None

    def initialize_parameters(self, client_manager: Any) -> Parameters:
        self.listening.set()
        if not self.args.clients:
            ready = time.monotonic() - self.args.started
            time.sleep(self.args.seconds / 5)
            cpu = time.process_time()
            time.sleep(self.args.seconds)
            load = (time.process_time() - cpu) / self.args.seconds
            finish(ready_ms=1000 * ready, idle_rss_mb=megabytes("VmRSS"), idle_cpu_percent=100 * load)
        return ndarrays_to_parameters([np.zeros(self.args.size, np.float32)])

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> Any:
        whole = sum(sum(map(len, result.parameters.tensors)) >= 4 * self.args.size for _, result in results)
        if whole != self.args.clients:
            raise RuntimeError(f"only {whole} clients sent a whole vector: {failures}")
        now, cpu = time.monotonic(), time.process_time()
        self.warm_at = self.warm_at or now + self.args.seconds / 5
        if self.first is None and now >= self.warm_at:
            self.first = (server_round, now, cpu)
        elif self.first is not None and now - self.first[1] >= self.args.seconds:
            rounds = server_round - self.first[0]
            finish(
                rounds_per_second=rounds / (now - self.first[1]),
                server_cpu_ms_per_round=1000 * (cpu - self.first[2]) / rounds,
                peak_rss_mb=megabytes("VmHWM"),
            )
        return super().aggregate_fit(server_round, results, failures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=int)
    parser.add_argument("clients", type=int, help="0 measures the idle server")
    parser.add_argument("seconds", type=float)
    parser.add_argument("started", type=float, help="when this process was started, on the monotonic clock")
    args = parser.parse_args()

    logging.disable(logging.WARNING)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    forks = multiprocessing.get_context("fork")
    listening = forks.Event()
    for seed in range(args.clients):
        forks.Process(target=answer, args=(address, listening, args.size, seed), daemon=True).start()
    try:
        start_server(server_address=address, config=ServerConfig(num_rounds=10**9), strategy=Timed(args, listening))
    except BaseException:
        traceback.print_exc()
        leave(1)


if __name__ == "__main__":
    main()
