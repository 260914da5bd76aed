"""A Flower strategy that leaves aggregation to robustgd.

strategy = RobustGD(model="global", creds="relay.json")  # in place of FedAvg()
"""

import inspect
import math
import os
import random
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from logging import INFO, WARNING
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common.logger import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Result
from numpy.typing import NDArray

from .credentials import Source
from .errors import AccessError, Error, LayoutError, Refused
from .evaluator import report
from .flower_bundle import refuse_bundled_credentials
from .frame import FLOAT32_MAX, MAX_EXAMPLES, Vector
from .parameters import Parameters, check_shapes
from .relay import Relay, Update
from .remote import Published, Remote
from .runner import Runner, runner_for

__all__ = ["RobustGD", "save"]


def save(arrays: ArrayRecord, path: str | os.PathLike[str]) -> None:
    """Write an app's initial arrays as the .safetensors file for the daemon's `init`."""
    safetensors.numpy.save_file({name: np.asarray(a.numpy(), order="C") for name, a in arrays.items()}, os.fspath(path))


class _Reply(NamedTuple):
    """What a node returned. RecordDict sorts its records on each access, which takes longer than a small update."""

    content: RecordDict
    arrays: list[ArrayRecord]
    metrics: list[MetricRecord]

    @classmethod
    def of(cls, content: RecordDict) -> "_Reply":
        records = list(content.values())
        arrays = [record for record in records if isinstance(record, ArrayRecord)]
        return cls(content, arrays, [record for record in records if isinstance(record, MetricRecord)])


class RobustGD(FedAvg):
    """FedAvg's sampling and messages, with the daemon's defences, optimizer and saved model.

    The daemon knows each node as node-<id>. With `claimed_weights` in its config it weighs them by `weighted_by_key`.

    model, creds, url: as for `robustgd.connect`; `creds` are those of a relay.
    loss_key: the training metric, if a node reports it, that goes to the daemon as its loss.
    options: those of FedAvg.
    """

    def __init__(
        self,
        model: str,
        creds: Source | None = None,
        *,
        url: str | None = None,
        loss_key: str = "train_loss",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._connect = partial(Relay, model, creds, url)
        self._evaluator = partial(_Evaluator, model, creds, url)
        self._model, self._loss_key = model, loss_key
        self._session: tuple[Runner, Relay] | None = None
        self._round: tuple[Parameters, ArrayRecord] | None = None  # what the nodes are training on

    def summary(self) -> None:
        log(INFO, "\t├──> Aggregation: robustgd, model '%s'", self._model)
        super().summary()

    def start(self, grid: Grid, initial_arrays: ArrayRecord, *args: Any, **kwargs: Any) -> Result:
        """Run as FedAvg does, but from the daemon's weights, so that a new run goes on where the last one stopped.

        `initial_arrays` gives the names, order and types, and the integer arrays. `evaluate_fn` and the result get the
        model itself, not the point that the nodes train on, and the figures of `evaluate_fn` go to the daemon.
        """
        refuse_bundled_credentials(grid)
        try:
            parameters, _ = self._latest()
            arrays = _with_weights(initial_arrays, parameters)
            _check_integers(arrays, parameters)
            log(INFO, "robustgd takes from %d (`min_clients`) to %d (`clients`) nodes", *self._round_size())
            call = inspect.signature(super().start).bind(grid, arrays, *args, **kwargs)
            with closing(self._evaluator()) as evaluator:
                if evaluate_fn := call.arguments.get("evaluate_fn"):
                    call.arguments["evaluate_fn"] = partial(evaluator.evaluate, evaluate_fn)
                result = super().start(*call.args, **call.kwargs)
                model = evaluator.model()
            result.arrays = _with_weights(arrays, model.parameters if model else self._latest()[0])
            return result
        finally:
            self.close()

    def close(self) -> None:
        """Disconnect from the daemon. `start` does so itself; any later use connects again."""
        if self._session:
            (runner, _), self._session = self._session, None
            runner.close()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        parameters, finished = self._latest()
        if finished:
            log(WARNING, "robustgd has finished training '%s', so no node is asked to train", self._model)
            return []
        arrays = _with_weights(arrays, parameters)
        self._round = parameters, arrays
        return self._sample(partial(super().configure_train, server_round, arrays, config, grid))

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        by_node = self._by_node(replies, is_train=True)
        if not by_node:
            return None, None
        if self._round is None:
            raise Error("aggregate_train needs configure_train to have chosen the round")
        base, sent = self._round
        start = _Start(base, sent)
        updates = {
            node: Update(partial(start.less, node, reply), self._loss(reply), self._examples(reply))
            for node, reply in by_node.items()
        }
        runner, relay = self._connected()
        refused, (newest, _, finished) = runner.run(relay.step(base, updates))
        for node, why in refused.items():
            log(WARNING, "robustgd refused the update of %s: %s", node, why)
        accepted = [reply for node, reply in by_node.items() if node not in refused]
        if newest.same_as(base) and not finished:
            log(WARNING, "robustgd took no step from %d valid updates, fewer than its `min_clients`", len(accepted))
        return _with_weights(sent, newest), self._metrics(accepted, self.train_metrics_aggr_fn)

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        return self._metrics(self._by_node(replies, is_train=False).values(), self.evaluate_metrics_aggr_fn)

    def _connected(self) -> tuple[Runner, Relay]:
        if self._session is None:
            relay = self._connect()
            self._session = runner_for(relay.link, relay.close), relay
        return self._session

    def _latest(self) -> tuple[Parameters, bool]:
        runner, relay = self._connected()
        return runner.run(relay.latest())

    def _round_size(self) -> tuple[int, int]:
        _, relay = self._connected()
        return relay.round_size

    def _sample(self, as_fedavg: Callable[[], Iterable[Message]]) -> list[Message]:
        """Ask as many nodes as FedAvg would, within what the daemon's round takes, so that none trains in vain."""
        (fewest, most), asked = self._round_size(), self.min_train_nodes
        if asked > most:
            raise Error(
                f"min_train_nodes is {asked}, but a round of '{self._model}' takes {most} updates. "
                "Raise `clients` in the daemon's config, and reload it"
            )
        self.min_train_nodes = max(asked, fewest)
        try:
            messages = list(as_fedavg())
        finally:
            self.min_train_nodes = asked
        if len(messages) <= most:
            return messages
        advice = "To have all train in each round, raise `clients` in the daemon's config, and reload it"
        log(WARNING, f"robustgd takes %d updates a round, so %d nodes take turns. {advice}", most, len(messages))
        return random.sample(messages, most)

    def _by_node(self, replies: Iterable[Message], is_train: bool) -> dict[str, _Reply]:
        # FedAvg's validation would end the run over one node's reply.
        valid, _ = self._check_and_log_replies(replies, is_train, validate=False)
        return {f"node-{reply.metadata.src_node_id}": _Reply.of(reply.content) for reply in valid}

    def _loss(self, reply: _Reply) -> float:
        loss = _metric(reply, self._loss_key)
        return loss if abs(loss) <= FLOAT32_MAX else math.nan

    def _examples(self, reply: _Reply) -> int:
        """Return the nearest claim that a frame can hold, or 0 for none."""
        count = _metric(reply, self.weighted_by_key)
        return round(min(max(count, 1), MAX_EXAMPLES)) if count >= 0 else 0

    def _metrics(
        self, replies: Iterable[_Reply], combine: Callable[[list[RecordDict], str], MetricRecord]
    ) -> MetricRecord | None:
        """Combine the metrics of the nodes that report them in the commonest sound form."""
        forms = [(form, reply.content) for reply in replies if (form := _form_of_metrics(reply, self.weighted_by_key))]
        if not forms:
            return None
        [(commonest, _)] = Counter(form for form, _ in forms).most_common(1)
        return combine([content for form, content in forms if form == commonest], self.weighted_by_key)


class _Evaluator:
    """A connection of its own, so that a relay that may not evaluate still trains."""

    def __init__(self, model: str, creds: Source | None, url: str | None) -> None:
        self._remote = Remote(model, creds, url, name=None, blocking=True, evaluator=True)
        self._runner = runner_for(self._remote.link, self._remote.link.close)
        self._allowed = True

    def close(self) -> None:
        self._runner.close()

    def model(self) -> Published | None:
        """Return the model itself, or None from a gateway, or a NATS server whose permissions do not allow it."""
        try:
            return self._runner.run(self._remote.persist(self._remote.latest)) if self._allowed else None
        except (AccessError, Refused) as why:
            self._allowed = False
            log(WARNING, "robustgd gives only the point that the nodes train on, and keeps no figures: %s", why)
            return None

    def evaluate(
        self, evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None], server_round: int, arrays: ArrayRecord
    ) -> MetricRecord | None:
        if (model := self.model()) is None:
            return evaluate_fn(server_round, arrays)
        record = evaluate_fn(server_round, _with_weights(arrays, model.parameters))
        figures = {name: v for name, v in (record or {}).items() if isinstance(v, int | float) and math.isfinite(v)}
        try:
            if figures:
                self._runner.run(report(self._remote, model.parameters.number, model.lineage, figures))
        except Refused as why:
            log(WARNING, "robustgd refused the figures of round %d: %s", server_round, why)
        return record


def _with_weights(arrays: ArrayRecord, parameters: Parameters) -> ArrayRecord:
    """Return `arrays` with the daemon's values in the floating-point ones."""
    floats = {name: tuple(array.shape) for name, array in arrays.items() if np.dtype(array.dtype).kind == "f"}
    try:
        check_shapes(floats, parameters.shapes)
    except LayoutError as error:
        raise LayoutError(f"{error}. robustgd.flower.save(initial_arrays, path) writes a file that does") from None
    weights = parameters.tensors
    return ArrayRecord(
        {name: Array(weights[name].astype(a.dtype, copy=False)) if name in floats else a for name, a in arrays.items()}
    )


def _check_integers(arrays: ArrayRecord, parameters: Parameters) -> None:
    """The daemon's weights, and its exports, go with the integers of its `init`."""
    integers = {name: array.numpy() for name, array in arrays.items() if name in parameters.checksums}
    if differing := parameters.differing(integers):
        raise LayoutError(
            f"{differing[0]!r} in initial_arrays differs from the daemon's `init`. "
            "If it is random, fix its seed, or load initial_arrays from that file"
        )


class _Start:
    """The weights that the nodes were sent."""

    def __init__(self, base: Parameters, sent: ArrayRecord) -> None:
        self._base, self._shapes = base, base.shapes
        self._floats = {name: sent[name] for name in self._shapes}
        self._integers = set(sent) - set(self._floats)
        self._weights = {name: _values(array, array) for name, array in self._floats.items()}
        self._difference = np.empty_like(base.params)

    def less(self, node: str, reply: _Reply) -> Vector | None:
        """Return these weights less those that a node returned, or None if it returned something else.

        The next call overwrites the result.
        """
        try:
            if len(reply.arrays) != 1:
                raise LayoutError(f"it holds {len(reply.arrays)} ArrayRecords, not one")
            returned = reply.arrays[0].items()
            trained = {name: _values(a, self._floats.get(name)) for name, a in returned if name not in self._integers}
            if (shapes := {name: array.shape for name, array in trained.items()}) != self._shapes:
                check_shapes(shapes, self._shapes)
            with np.errstate(all="ignore"):
                for tensor in self._base.layout:
                    before, after = self._weights[tensor.name], trained[tensor.name]
                    wide_enough = np.result_type(before, after, np.float32)
                    np.subtract(before, after, out=tensor.view(self._difference), dtype=wide_enough)
            return self._difference
        except Exception as error:  # NumPy's loader has no one exception for bytes that are no array
            log(WARNING, "The reply of %s is unusable: %.300r", node, error)
            return None


def _values(array: Array, sent: Array | None) -> NDArray[Any]:
    """Return `array.numpy()`. If it has the header of the array that was sent, it need not be parsed or copied."""
    if sent and (array.stype, len(array.data)) == (sent.stype, len(sent.data)):
        count = math.prod(sent.shape)
        header = sent.data[: len(sent.data) - count * np.dtype(sent.dtype).itemsize]
        if array.data.startswith(header):
            return np.frombuffer(array.data, sent.dtype, count, len(header)).reshape(sent.shape)
    return array.numpy()


def _metric(reply: _Reply, key: str) -> float:
    """Return the number that a reply reports under `key`, or NaN."""
    values = (record.get(key) for record in reply.metrics)
    return next((value for value in values if isinstance(value, int | float)), math.nan)


def _form_of_metrics(reply: _Reply, weight_key: str) -> frozenset[tuple[str, tuple[int, ...]]] | None:
    """Return the names and lengths of a reply's metrics, or None if they cannot be averaged."""
    if len(reply.metrics) != 1:
        return None
    [record] = reply.metrics
    weight = record.get(weight_key)
    if not isinstance(weight, int | float) or weight <= 0:
        return None
    values = {name: np.asarray(value, np.float64) for name, value in record.items()}
    if not all(np.isfinite(value).all() for value in values.values()):
        return None
    return frozenset((name, value.shape) for name, value in values.items())
