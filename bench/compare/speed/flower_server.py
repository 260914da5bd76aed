"""Flower's FedAvg at its fastest: start_server over gRPC, with no log, evaluation or saving.

It reads a JSON job from its input, and prints a line once it listens.
"""

import gc
import json
import logging
import sys
from pathlib import Path
from typing import Any

import numpy as np
from flwr.common import Parameters, ndarrays_to_parameters
from flwr.server import Server, ServerConfig, SimpleClientManager, start_server
from flwr.server.strategy import FedAvg


class WholeRounds(FedAvg):
    def __init__(self, values: int, clients: int) -> None:
        super().__init__(fraction_evaluate=0, min_fit_clients=clients, min_available_clients=clients)
        self.values = values

    def initialize_parameters(self, client_manager: Any) -> Parameters:
        print("ready", flush=True)
        return ndarrays_to_parameters([np.zeros(self.values, np.float32)])

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> Any:
        whole = sum(sum(map(len, result.parameters.tensors)) >= 4 * self.values for _, result in results)
        if whole != self.min_fit_clients:
            raise RuntimeError(f"only {whole} clients sent a whole vector: {failures}")
        return super().aggregate_fit(server_round, results, failures)


def main() -> None:
    job = json.load(sys.stdin)
    logging.disable(logging.WARNING)
    gc.freeze()  # spares it full collections of all that it has imported
    certificates = None
    if job["cert"]:
        cert = Path(job["cert"]).read_bytes()
        certificates = cert, cert, Path(job["key"]).read_bytes()
    server = Server(client_manager=SimpleClientManager(), strategy=WholeRounds(job["values"], job["clients"]))
    server.set_max_workers(job["workers"])
    config = ServerConfig(num_rounds=10**9)
    start_server(server_address=job["address"], server=server, config=config, certificates=certificates)


if __name__ == "__main__":
    main()
