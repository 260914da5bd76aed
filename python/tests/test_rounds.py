"""Training on a healthy link."""

import asyncio
import json
import math
import time

import numpy as np
import pytest

import robustgd
from harness import DEADLINE, NATS_ONLY, eventually, in_background


def train(client, gradient):
    numbers = []
    for r in client.rounds():
        numbers.append(r.number)
        r.send(gradient(r.params))
    return numbers


@pytest.mark.parametrize("size", [3, 300_000])
def test_no_round_waits_for_a_client_that_only_reads(serve, join, size):
    daemon = serve(size=size, clients=2, min_clients=1, timeout="1h")
    client = join(daemon, "reader")
    client.latest()
    assert not daemon.status()["clients"]["reader"].get("awaited")
    next(client.rounds())
    assert daemon.status()["clients"]["reader"]["awaited"]


@pytest.mark.parametrize("size", [1, 65_536, 65_537, 262_144, 700_001])
def test_every_value_arrives_in_its_place(serve, join, size):
    client = join(serve(size=size, rounds=3))
    gradient = np.arange(size)
    for expected, r in enumerate(client.rounds()):
        assert r.number == expected
        np.testing.assert_array_equal(r.params, -expected * gradient)
        r.send(gradient)
    np.testing.assert_array_equal(client.latest().params, -3 * gradient)


def test_a_fleet_answers_each_round_once(serve, join):
    daemon = serve(clients=3, min_clients=3, rounds=200)
    runs = [in_background(train, join(daemon, name), lambda x: (x - 5) / 2) for name in "abc"]
    for run in runs:
        assert run.result(DEADLINE) == list(range(200))
    assert json.loads(daemon.export(".json").read_text()) == pytest.approx([5, 5, 5])


def test_asyncio_clients_share_a_loop(serve):
    daemon = serve(size=70_000, clients=2, min_clients=2, rounds=5)

    async def site(creds, gradient):
        async with robustgd.connect_async("m", creds) as client:
            async for r in client.rounds():
                await r.send(np.full(70_000, gradient))
            return await client.latest()

    async def fleet():
        return await asyncio.gather(site(daemon.enrol("a"), 1), site(daemon.enrol("b"), 3))

    for final in asyncio.run(asyncio.wait_for(fleet(), DEADLINE)):
        assert set(final.params) == {-10}


def test_the_blocking_client_works_inside_a_running_loop(serve, join):
    async def notebook_cell():
        with join(serve(rounds=3)) as client:
            return train(client, np.ones_like)

    assert asyncio.run(notebook_cell()) == [0, 1, 2]


def test_a_caller_that_rests_after_sending_gets_the_newest_round(serve, join):
    daemon = serve()
    sleepy, quick = join(daemon, "sleepy").rounds(), join(daemon, "quick").rounds()
    r = next(sleepy)
    for _ in range(3):
        r.send([1, 1, 1])
        eventually(lambda sent=r: daemon.status()["round"] == sent.number + 1)
        time.sleep(0.15)
        while (other := next(quick)).number < r.number + 3:
            other.send([1, 1, 1])
        r = next(sleepy)
        assert r.number == other.number


def test_a_claim_of_examples_goes_with_the_gradient(serve, join):
    daemon = serve(size=1, clients=2, min_clients=2, claimed_weights=True)
    rounds = join(daemon).rounds()
    r = next(rounds)
    for bad in -1, 2**32, 1.5, "7":
        with pytest.raises(robustgd.Refused, match="examples is"):
            r.send([8], examples=bad)
    r.send([8], examples=np.int64(300))
    next(join(daemon, "b").rounds()).send([0], examples=100)
    assert list(next(rounds).params) == [-6]


def test_latest_may_be_asked_while_another_thread_waits_for_a_round(serve, join, caplog):
    daemon = serve(size=70_000, clients=2, min_clients=2, rounds=1)
    client = join(daemon)
    waiting = in_background(train, client, np.ones_like)
    eventually(lambda: "1 of 2" in caplog.text)
    assert client.latest().number == 0
    train(join(daemon, "b"), np.ones_like)
    assert waiting.result(DEADLINE) == [0]


def test_latest_may_be_asked_between_rounds(serve, join):
    client = join(serve(rounds=20))
    for r in client.rounds():
        r.send([1, 1, 1])
        assert client.latest().number in (r.number, r.number + 1)
    assert list(client.latest().params) == [-20, -20, -20]


def test_a_round_may_be_left_unanswered(serve, join):
    daemon = serve()
    watcher = join(daemon, "watcher").rounds()
    next(watcher)
    following = in_background(next, watcher)
    next(join(daemon).rounds()).send([1, 2, 3])
    assert list(following.result(DEADLINE).params) == [-1, -2, -3]


def test_an_unanswered_round_comes_again_in_a_new_loop(serve, join):
    """As when a notebook's cell fails and is run again."""
    client = join(serve(rounds=2))
    next(client.rounds())
    assert in_background(train, client, np.ones_like).result(DEADLINE) == [0, 1]


@NATS_ONLY
def test_an_unanswered_round_comes_again_when_the_daemon_reminds(serve, join):
    rounds = join(serve(timeout="200ms")).rounds()
    next(rounds)
    in_background(next, rounds).result(DEADLINE).send([1, 2, 3])
    assert list(next(rounds).params) == [-1, -2, -3]


def test_a_client_counts_once_a_round(serve, join):
    daemon = serve(clients=2, min_clients=2, size=1)
    a, b = join(daemon, "a").rounds(), join(daemon, "b").rounds()
    r = next(a)
    for gradient in [1], [1], [9]:
        r.send(gradient)
    next(b).send([3])
    assert list(next(a).params) == [-2]


def test_it_logs_what_the_round_waits_for(serve, join, caplog):
    daemon = serve(clients=5, min_clients=5)
    clients = [join(daemon, name) for name in "abc"]
    runs = [in_background(train, client, np.ones_like) for client in clients]
    eventually(lambda: "3 of 5" in caplog.text)
    for client, run in zip(clients, runs, strict=True):
        client.close()
        assert run.result(DEADLINE) == [0]


@pytest.mark.parametrize(
    ("gradient", "loss", "message"),
    [
        ([1], None, "wrong_size: the gradient has 1 values, but the model has 3"),
        (1.0, None, "wrong_size"),
        ([1, math.nan, 1], None, "non_finite: value 1, in 'params', is nan"),
        ([1, 1, -math.inf], None, "non_finite: value 2"),
        ([1e39, 1, 1], None, "non_finite: value 0"),
        (None, None, "malformed: the gradient is None"),
        ([[1, 1], [1]], None, "malformed: the gradient has parts of different shapes"),
        ([1, None, 1], None, "malformed"),
        ([1, "1", 1], None, "malformed"),
        ([1, 1j, 1], None, "malformed"),
        ([1, 1, 1], math.nan, "non_finite: the loss"),
        ([1, 1, 1], 1e39, "non_finite: the loss"),
    ],
)
def test_a_bad_gradient_raises_and_can_be_mended(serve, join, gradient, loss, message):
    rounds = join(serve()).rounds()
    r = next(rounds)
    with pytest.raises(robustgd.Refused, match=message):
        r.send(gradient, loss)
    r.send([1, 2, 3])
    assert list(next(rounds).params) == [-1, -2, -3]


def test_two_of_three_go_on_when_the_third_ends_on_nan(serve, join):
    daemon = serve(clients=3, aggregator="auto", timeout="50ms")
    r = next(join(daemon, "broken").rounds())
    for _ in range(2):
        with pytest.raises(robustgd.Refused, match="non_finite: value 1"):
            r.send([1, math.nan, 1])
    for name in "ab":
        next(join(daemon, name).rounds()).send([1, 2, 3])
    eventually(lambda: daemon.status()["round"] == 1)
    assert daemon.status()["clients"]["broken"]["refused"] == {"non_finite": 1}


def test_the_daemons_own_refusal_is_raised(serve, join):
    daemon = serve(optimizer={"method": "sapd", "smoothness": 1.0, "convexity": 0.1})
    r = next(join(daemon).rounds())
    with pytest.raises(robustgd.Refused, match="has no loss") as refusal:
        r.send([1, 2, 3])
    assert refusal.value.code == "malformed"


@pytest.mark.parametrize("dtype", ["float16", ">f4", "float64", "int8"])
def test_tensors_keep_their_shape_whatever_the_type_and_memory_order(serve, join, tmp_path, dtype):
    start = np.arange(6.0).reshape(2, 3)
    np.save(tmp_path / "start.npy", start)
    rounds = join(serve(init=tmp_path / "start.npy")).rounds()
    r = next(rounds)
    with pytest.raises(robustgd.LayoutError, match=r"'params' has shape \[3, 2\], but the daemon's has \[2, 3\]"):
        r.send({"params": start.T})
    with pytest.raises(robustgd.LayoutError, match=r"shape \[3, 2\]"):
        r.send(np.float32(start.T))
    r.send({"params": np.asfortranarray(2 * start, dtype)})
    np.testing.assert_array_equal(next(rounds).tensors["params"], -start)
