"""Training on a healthy link."""

import asyncio
import json
import math
import time

import numpy as np
import pytest

import robustgd
from harness import DEADLINE, eventually, in_background
from robustgd import aio


def train(client, gradient):
    numbers = []
    for r in client.rounds():
        numbers.append(r.number)
        r.send(gradient(r.params))
    return numbers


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


def test_quick_rounds_cost_one_message(serve, join, proxy, monkeypatch):
    monkeypatch.setattr(aio, "_QUICK", math.inf)
    daemon = serve(rounds=50)
    link = proxy(daemon)
    train(join(daemon, url=link.url), np.ones_like)
    assert link.sent.count(b"PUB robustgd.m.grad.a") == 50
    assert link.sent.count(b"RGD1\x01\x01") == 1, "only the first gradient asks for an acknowledgement"
    assert link.sent.count(b"PUB robustgd.m.get.a") == 1


def test_a_slow_client_skips_to_the_newest_round(serve, join):
    daemon = serve()
    slow, quick = join(daemon, "slow").rounds(), join(daemon, "quick").rounds()
    late = next(slow)
    for _ in range(5):
        next(quick).send([1, 1, 1])
    assert next(quick).number == 5
    late.send([100, 100, 100])
    assert daemon.status()["clients"]["slow"]["refused"] == {"stale": 1}
    assert list(next(slow).params) == [-5, -5, -5]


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


def test_the_last_gradient_before_close_arrives(serve, join, monkeypatch):
    monkeypatch.setattr(aio, "_QUICK", math.inf)
    daemon = serve()
    with join(daemon) as client:
        for r in client.rounds():
            r.send([1, 1, 1])
            if r.number == 3:
                break
    eventually(lambda: daemon.status()["round"] == 4)


def test_it_logs_what_the_round_waits_for(serve, join, caplog):
    daemon = serve(clients=5, min_clients=5)
    clients = [join(daemon, name) for name in "abc"]
    runs = [in_background(train, client, np.ones_like) for client in clients]
    eventually(lambda: "3 of 5" in caplog.text)
    for client, run in zip(clients, runs, strict=True):
        client.close()
        assert run.result(DEADLINE) == [0]


@pytest.mark.parametrize("quick", [0, math.inf], ids=["acknowledged", "unacknowledged"])
def test_it_waits_through_a_pause(serve, join, caplog, monkeypatch, quick):
    monkeypatch.setattr(aio, "_QUICK", quick)
    daemon = serve()
    rounds = join(daemon).rounds()
    next(rounds).send([1, 1, 1])
    r = next(rounds)
    daemon.run("pause", "m")
    following = in_background(lambda: r.send([1, 2, 3]) or next(rounds))
    eventually(lambda: "paused" in caplog.text)
    assert not following.done()
    daemon.run("resume", "m")
    assert list(following.result(DEADLINE).params) == [-2, -3, -4]


def test_it_waits_through_a_quarantine(serve, join, caplog):
    daemon = serve(size=50, clients=5, tolerate=1, aggregator="auto", **{"budget.on_suspect": "quarantine"})
    scale = dict.fromkeys("abcd", 1) | {"e": 1e6}

    def site(name):
        random = np.random.default_rng(ord(name))
        for r in clients[name].rounds():
            time.sleep(0.01)
            r.send(scale[name] * (r.params / 10 + random.normal(size=50)))

    clients = {name: join(daemon, name) for name in scale}
    runs = [in_background(site, name) for name in scale]
    eventually(lambda: "e is quarantined" in caplog.text)
    scale["e"] = 1
    time.sleep(0.1)
    accepted = daemon.status()["clients"]["e"]["accepted"]
    daemon.run("client", "release", "e")
    eventually(lambda: daemon.status()["clients"]["e"]["accepted"] > accepted + 2)
    assert not any(run.done() for run in runs)


def test_it_tries_again_when_the_daemon_is_busy(serve, join, proxy):
    """Two transfers over slow links take all the room that a round of one has."""
    size = 400_000
    daemon = serve(size=size, max_staleness=5, timeout="1h")
    links = {name: proxy(daemon, bytes_per_second=1e6) for name in "ab"}
    opened = [in_background(next, join(daemon, name, url=link.url).rounds()) for name, link in links.items()]
    r = next(join(daemon, "c").rounds())
    sending = [in_background(each.send, np.ones(size)) for each in [each.result(DEADLINE) for each in opened]]
    eventually(lambda: all(link.sent.count(b"RGD1") > 4 for link in links.values()))  # the first were acknowledged
    r.send(np.ones(size))
    for each in sending:
        each.result(DEADLINE)
    record = daemon.status()["clients"]["c"]
    assert record["refused"]["busy"] >= 1
    assert record["accepted"] == 1


def test_a_slow_link_is_not_flooded_with_requests(serve, join, proxy):
    daemon = serve(size=5 * 65_536)
    link = proxy(daemon, bytes_per_second=50_000)
    client = join(daemon, url=link.url)
    download = in_background(client.latest)
    eventually(lambda: link.sent.count(b'"offset"') >= 2)
    time.sleep(0.2)
    assert link.sent.count(b'"offset"') == 2
    assert not download.done()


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
