"""Runs a Flower strategy on nodes that reply at once, in this process, so that only the strategy's own work counts.

Its input and output are those of clients.py, with `clients` nodes. With a login it runs RobustGD, and else FedAvg.
"""

import json
import logging
import os
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg
from flwr.supercore.task_identity import TaskIdentity

from robustgd.flower import RobustGD

from .clients import honest_gradient, ticker


class ReadyNodes:
    """As much of a Grid as a strategy uses."""

    def __init__(self, nodes: int, values: int) -> None:
        self.weights = [Array(honest_gradient(node, values)) for node in range(nodes)]
        self.rounds, self.tick = 0, ticker()

    def get_node_ids(self) -> list[int]:
        return list(range(len(self.weights)))

    def send_and_receive(self, messages: Iterable[Message], timeout: float) -> list[Message]:
        replies = [Message(self._content(message.metadata.dst_node_id), reply_to=message) for message in messages]
        if replies:
            self.tick(self.rounds)
            self.rounds += 1
        return replies

    def _content(self, node: int) -> RecordDict:
        arrays = ArrayRecord({"params": self.weights[node]})
        return RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": 1})})


def main() -> None:
    job = json.load(sys.stdin)
    logging.disable(logging.WARNING)
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    grid: Any = ReadyNodes(job["clients"], job["values"])
    logins = job["logins"]
    strategy = RobustGD(job["model"], logins[0], fraction_evaluate=0) if logins else FedAvg(fraction_evaluate=0)
    print([os.getpid()], flush=True)
    strategy.start(grid, ArrayRecord({"params": Array(np.zeros(job["values"], np.float32))}), num_rounds=10**9)


if __name__ == "__main__":
    main()
