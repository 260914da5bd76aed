"""The strategy, with ClientApps called in this process. test_examples.py runs it under a real SuperLink."""

import itertools
import math
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg
from flwr.supercore.task_identity import TaskIdentity

import robustgd
from harness import DEADLINE, NATS_ONLY, eventually, in_background
from robustgd.flower import RobustGD, save

pytestmark = pytest.mark.flower


def record(**arrays):
    return ArrayRecord({name: a if isinstance(a, Array) else Array(np.asarray(a)) for name, a in arrays.items()})


def initial():
    return record(w=np.zeros((2, 3), np.float32), count=np.int64(2**53 + 1), b=np.ones(70_000))


def node(add=1.0, metrics=None, spoil=lambda arrays: arrays):
    """A ClientApp that adds to every weight."""
    app = ClientApp()

    def reply(message, **records):
        reported = MetricRecord({"num-examples": 10, "train_loss": 0.5} if metrics is None else metrics)
        return Message(RecordDict({"metrics": reported, **records}), reply_to=message)

    @app.train()
    def train(message, context):
        arrays = {name: array.numpy() for name, array in message.content["arrays"].items()}
        trained = spoil(arrays | {"w": arrays["w"] + add, "b": arrays["b"] + add})
        return reply(message) if trained is None else reply(message, arrays=record(**trained))

    @app.evaluate()
    def evaluate(message, context):
        return reply(message)

    return app


class LocalGrid:
    def __init__(self, apps):
        self.apps = dict(enumerate(apps, start=10))

    def get_node_ids(self):
        return list(self.apps)

    def send_and_receive(self, messages, timeout):
        nodes = [(message, message.metadata.dst_node_id) for message in messages]
        return [self.apps[n](message, Context(1, n, {}, RecordDict(), {})) for message, n in nodes]


@pytest.fixture(autouse=True)
def task_identity():
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1


@pytest.fixture
def relay(serve, tmp_path):
    def start(**settings):
        save(initial(), tmp_path / "start.safetensors")
        daemon = serve(init=tmp_path / "start.safetensors", **{"timeout": "1h"} | settings)
        return daemon, RobustGD("m", daemon.enrol("flower", "--role", "relay"))

    return start


def test_with_honest_nodes_it_is_fedavg(relay):
    daemon, strategy = relay(clients=3)
    grid = LocalGrid([node(1.0), node(2.0), node(6.0)])
    ours, theirs = (each.start(grid, initial(), num_rounds=3) for each in (strategy, FedAvg()))
    assert list(ours.arrays) == ["w", "count", "b"]
    for name in "w", "b":
        assert ours.arrays[name].dtype == theirs.arrays[name].dtype
        np.testing.assert_allclose(ours.arrays[name].numpy(), theirs.arrays[name].numpy(), rtol=1e-6)
    assert ours.arrays["count"].numpy() == 2**53 + 1
    assert ours.train_metrics_clientapp == theirs.train_metrics_clientapp
    assert ours.evaluate_metrics_clientapp == theirs.evaluate_metrics_clientapp
    assert daemon.status()["loss"] == 0.5
    assert "flower" not in daemon.status()["clients"], "rounds would wait for the relay as for a node"
    np.testing.assert_array_equal(safetensors.numpy.load_file(daemon.export(".safetensors"))["w"], np.full((2, 3), 9))


def test_with_compression_nodes_train_on_exactly_the_published_point(relay):
    daemon, strategy = relay(clients=2, min_clients=2, compression="4bit")
    monitor, target = daemon.enrol("reader", "--role", "monitor"), np.random.default_rng(0).standard_normal(70_000)
    app, rounds = ClientApp(), []

    @app.train()
    def train(message, context):
        arrays = {name: array.numpy() for name, array in message.content["arrays"].items()}
        with robustgd.connect("m", monitor) as reader:
            published = reader.latest()
        for name, values in published.tensors.items():
            np.testing.assert_array_equal(arrays[name], values)
        rounds.append(published.number)
        if len(rounds) == 5:
            daemon.kill()
            daemon.start()
        content = {"arrays": record(**arrays | {"b": target}), "metrics": MetricRecord({"num-examples": 1})}
        return Message(RecordDict(content), reply_to=message)

    strategy.fraction_evaluate = 0
    result = strategy.start(LocalGrid([app, app]), initial(), num_rounds=5).arrays["b"].numpy()
    assert rounds == sorted(2 * list(range(5)))
    assert 0 < np.abs(result - target).max() < 0.1
    model = safetensors.numpy.load_file(daemon.export(".safetensors"))["b"]
    np.testing.assert_array_equal(result.astype(np.float32), model.astype(np.float32))


def test_a_reply_may_have_another_type_or_order(relay):
    _, strategy = relay(clients=2, min_clients=2)
    ramp = np.arange(6, dtype=np.float32).reshape(2, 3)
    forms = np.asfortranarray(ramp), ramp.astype(np.int32)  # both as long as what was sent
    grid = LocalGrid([node(spoil=lambda arrays, w=w: arrays | {"w": w}) for w in forms])
    np.testing.assert_array_equal(strategy.start(grid, initial(), num_rounds=1).arrays["w"].numpy(), ramp)


def test_bad_replies_are_refused_and_go_on_record(relay):
    faults = [
        ("non_finite", lambda a: a | {"w": a["w"] * math.nan}),
        ("non_finite", lambda a: a | {"b": np.append(a["b"][1:], 1e39)}),
        ("wrong_size", lambda a: a | {"w": a["w"].T}),
        ("wrong_size", lambda a: a | {"w": a["w"][0]}),
        ("wrong_size", lambda a: a | {"extra": a["w"]}),
        ("wrong_size", lambda a: {"w": a["w"]}),
        ("wrong_size", lambda a: a | {"w": a["w"].astype(str)}),
        ("wrong_size", lambda a: a | {"w": replace(Array(a["w"]), data=b"no array")}),
        ("wrong_size", lambda a: None),
    ]
    daemon, strategy = relay(clients=3 + len(faults), tolerate=1, min_clients=3)
    grid = LocalGrid([node(spoil=spoil) for _, spoil in faults] + [node(), node(), node()])
    result = strategy.start(grid, initial(), num_rounds=2)
    assert set(result.arrays["w"].numpy().flat) == {2}
    clients = daemon.status()["clients"]
    assert [list(clients[f"node-{10 + i}"]["refused"]) for i in range(len(faults))] == [[code] for code, _ in faults]


@pytest.mark.parametrize("claimed_weights", [False, True])
def test_poisoned_weights_and_false_counts_change_nothing(relay, claimed_weights):
    _, strategy = relay(clients=5, tolerate=1, aggregator="auto", claimed_weights=claimed_weights)
    claims = [node(metrics={"num-examples": count}) for count in (0, -899)]
    poisoner = node(-1000.0, metrics={"num-examples": 10**12, "train_loss": math.nan})
    result = strategy.start(LocalGrid([*claims, poisoner, node(), node(metrics={})]), initial(), num_rounds=2)
    np.testing.assert_allclose(result.arrays["w"].numpy(), 2, rtol=1e-5)
    assert result.train_metrics_clientapp[2] == result.evaluate_metrics_clientapp[2] == {"train_loss": 0.5}


def sized_nodes(*sizes_and_changes):
    return LocalGrid([node(change, {"num-examples": size}) for size, change in sizes_and_changes])


@pytest.mark.parametrize("aggregator", ["auto", "mean"])
def test_with_claimed_weights_and_nobody_to_withstand_it_is_weighted_fedavg(relay, aggregator):
    _, strategy = relay(clients=3, min_clients=3, tolerate=0, aggregator=aggregator, claimed_weights=True)
    grid = sized_nodes((100, 0.0), (200.0, 0.1), (10_000, 1.0))
    ours, theirs = (each.start(grid, initial(), num_rounds=1).arrays["w"].numpy() for each in (strategy, FedAvg()))
    np.testing.assert_allclose(theirs, 0.973, atol=1e-3)
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


@pytest.mark.parametrize("claim", [10_000, 10**12, math.inf])
def test_a_claim_holds_at_most_a_third(relay, claim):
    _, strategy = relay(clients=5, min_clients=5, tolerate=1, aggregator="mean", claimed_weights=True)
    result = strategy.start(sized_nodes(*[(100, 0.0)] * 4, (claim, 3.0)), initial(), num_rounds=1)
    np.testing.assert_allclose(result.arrays["w"].numpy(), 1, rtol=1e-5)


def test_a_node_with_no_examples_counts_for_almost_nothing(relay):
    _, strategy = relay(clients=2, min_clients=2, claimed_weights=True)
    result = strategy.start(sized_nodes((0, 0.0), (999, 1.0)), initial(), num_rounds=1)
    np.testing.assert_allclose(result.arrays["w"].numpy(), 0.999, rtol=1e-5)


def test_too_few_valid_updates_make_no_step(relay, caplog):
    _, strategy = relay(clients=3, min_clients=3)
    result = strategy.start(LocalGrid([node(), node(), node(math.nan)]), initial(), num_rounds=2)
    assert not result.arrays["w"].numpy().any()
    assert caplog.text.count("took no step from 2 valid updates") == 2


def test_it_waits_for_the_nodes_that_a_round_needs(relay):
    _, strategy = relay(clients=3, min_clients=3)
    grid, looks = LocalGrid([node(1.0), node(2.0), node(6.0)]), itertools.count()
    grid.get_node_ids = lambda: list(grid.apps)[: 2 if next(looks) < 2 else 3]
    assert set(strategy.start(grid, initial(), num_rounds=1).arrays["w"].numpy().flat) == {3}


def test_every_node_that_trains_counts_when_there_are_more_than_clients(relay, caplog):
    daemon, strategy = relay(clients=3)
    strategy.fraction_evaluate, trained = 0, []
    grid = LocalGrid([node(3.0 * i, spoil=lambda arrays, i=i: trained.append(i) or arrays) for i in range(4)])
    result = strategy.start(grid, initial(), num_rounds=20)
    assert set(result.arrays["w"].numpy().flat) == {sum(trained)}
    assert {name: c["accepted"] for name, c in daemon.status()["clients"].items()} == {
        f"node-{10 + i}": trained.count(i) for i in range(4)
    }
    assert "4 nodes take turns" in caplog.text


def test_asking_for_more_nodes_than_clients_is_refused_before_any_trains(relay):
    _, strategy = relay(clients=3)
    strategy.min_train_nodes = 4
    with pytest.raises(robustgd.Error, match="min_train_nodes is 4, but a round of 'm' takes 3"):
        strategy.start(LocalGrid([None] * 4), initial())


def test_no_round_waits_for_a_node_that_has_left_or_failed(relay):
    _, strategy = relay(clients=8, tolerate=1, min_clients=3)
    grid = LocalGrid([node(), node(), node(), node(5.0), node(math.nan)])

    def leave_after_round_one(number, arrays):
        if number == 1:
            del grid.apps[13]

    result = strategy.start(grid, initial(), num_rounds=2, evaluate_fn=leave_after_round_one)
    assert set(result.arrays["w"].numpy().flat) == {2 + 1}


def test_one_bad_batch_costs_the_other_nodes_nothing(relay):
    _, strategy = relay(clients=4, tolerate=0)
    factors = iter([1, math.nan, 1])
    unlucky = node(spoil=lambda arrays: arrays | {"w": arrays["w"] * next(factors)})
    result = strategy.start(LocalGrid([unlucky, node(), node(), node()]), initial(), num_rounds=3)
    np.testing.assert_allclose(result.arrays["w"].numpy(), 3, rtol=1e-6)


def test_integers_that_are_not_those_of_init_are_refused(relay):
    _, strategy = relay(clients=2)
    arrays = initial()
    arrays["count"] = Array(np.asarray(7))
    with pytest.raises(robustgd.LayoutError, match="'count' in initial_arrays differs"):
        strategy.start(LocalGrid([None, None]), arrays)


def test_a_node_that_joins_later_is_used_at_once(relay):
    _, strategy = relay(clients=8, tolerate=1, min_clients=3)
    grid = LocalGrid([node(), node(), node()])

    def join_after_round_one(number, arrays):
        if number == 1:
            grid.apps[99] = node(5.0)

    result = strategy.start(grid, initial(), num_rounds=2, evaluate_fn=join_after_round_one)
    assert set(result.arrays["w"].numpy().flat) == {1 + 2}


@NATS_ONLY
def test_a_cohort_closes_the_round_on_an_existing_server(serve, external_broker, binary, tmp_path):
    """The server has the block that `permissions` prints. Without the cohort, a round would wait an hour for more."""
    config = tmp_path / "any.toml"
    config.write_text("nats.url = 'any'\nmodel.m = {size = 1, clients = 1, optimizer = {step = 1}}")
    block = subprocess.check_output([binary, "permissions", "--config", config, "--relay", "flower"], text=True)
    url = external_broker(f"PASSWORD_robustgd: d\nPASSWORD_flower: f\n{block}")
    save(initial(), init := tmp_path / "start.safetensors")
    serve(nats={"url": url.replace("//", "//robustgd:d@")}, init=init, clients=5, min_clients=2, timeout="1h")
    strategy = RobustGD("m", {"url": url, "user": "flower", "password": "f"})
    for adds, total in ([1.0, 2.0, 6.0], 3), ([1.0, 3.0], 3 + 2):
        running = in_background(strategy.start, LocalGrid(map(node, adds)), initial(), 1)
        np.testing.assert_allclose(running.result(DEADLINE).arrays["w"].numpy(), total, rtol=1e-6)


def test_no_update_is_lost_to_a_pause(relay, caplog):
    daemon, strategy = relay(clients=7)
    daemon.run("pause", "m")
    running = in_background(strategy.start, LocalGrid([node(float(i)) for i in range(7)]), initial(), 1)
    eventually(lambda: "paused until" in caplog.text)
    daemon.run("resume", "m")
    np.testing.assert_allclose(running.result(DEADLINE).arrays["w"].numpy(), 3, rtol=1e-6)


def test_a_second_run_goes_on_from_the_daemons_weights_until_it_finishes(relay):
    daemon, strategy = relay(clients=2, min_clients=2, rounds=3)
    grid = LocalGrid([node(), node()])
    strategy.start(grid, initial(), num_rounds=2)
    daemon.kill()
    daemon.start()
    assert set(strategy.start(grid, initial(), num_rounds=3).arrays["w"].numpy().flat) == {3}


def test_an_app_with_other_arrays_is_told_which(relay):
    _, strategy = relay()
    with pytest.raises(robustgd.LayoutError, match="'b' is missing"):
        strategy.start(LocalGrid([]), record(w=np.zeros((2, 3))))


def test_client_credentials_are_not_enough(relay):
    daemon, _ = relay(clients=2)
    with pytest.raises(robustgd.AccessError, match="--role"):
        RobustGD("m", daemon.enrol("a")).start(LocalGrid([node(), node()]), initial())


def test_evaluate_fn_and_the_result_get_the_model_itself(relay):
    settings = {"evaluation.metric": "sum", "evaluation.best": "min"}
    daemon, strategy = relay(clients=2, optimizer={"method": "agd", "step": 0.1, "beta": 0.9}, **settings)

    def evaluate_fn(server_round, arrays):
        np.testing.assert_allclose(arrays["w"].numpy(), safetensors.numpy.load_file(daemon.export(".safetensors"))["w"])
        return MetricRecord({"sum": float(arrays["w"].numpy().sum()), "per-class": [1, 2], "broken": math.nan})

    result = strategy.start(LocalGrid([node(), node()]), initial(), num_rounds=3, evaluate_fn=evaluate_fn)
    last = evaluate_fn(3, result.arrays)["sum"]
    evaluation = daemon.status()["evaluation"]
    assert (evaluation["metrics"], evaluation["best"]["round"]) == ({"sum": last}, 0)
    assert last == result.evaluate_metrics_serverapp[3]["sum"] > 0
