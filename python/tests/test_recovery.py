"""Lost links, restarts and interrupts."""

import json
import math
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import robustgd
from harness import DEADLINE, eventually, in_background
from robustgd import aio, link

SIZES = pytest.mark.parametrize("size", [3, 70_000], ids=["one frame", "two frames"])


def replace_history(daemon, tmp_path, last_value):
    """Bring the daemon back at round 0, with parameters that differ in their last value alone."""
    daemon.kill()
    size = daemon.model["size"]
    (tmp_path / "other.json").write_text(json.dumps([0] * (size - 1) + [last_value]))
    daemon.model = {key: value for key, value in daemon.model.items() if key != "size"} | {
        "init": tmp_path / "other.json"
    }
    shutil.rmtree(daemon.folder / "state")
    daemon.start()


@SIZES
def test_after_a_restart_it_sends_again_without_recomputing(serve, join, size):
    daemon = serve(size=size, clients=2, min_clients=2)
    rounds = join(daemon, "a").rounds()
    gradient = np.ones(size)
    next(rounds).send(gradient)
    gradient[:] = 1000  # the caller may reuse its array
    following = in_background(next, rounds)
    daemon.kill()
    daemon.start()
    next(join(daemon, "b").rounds()).send(np.full(size, 3))
    r = following.result(DEADLINE)
    assert (r.number, set(r.params)) == (1, {-2})


@SIZES
@pytest.mark.parametrize("sent", [True, False], ids=["after sending", "while computing"])
@pytest.mark.parametrize("external", [False, True], ids=["embedded", "external"])
def test_a_gradient_never_goes_to_other_parameters_of_the_same_round(
    request, serve, cleanup, tmp_path, size, sent, external
):
    nats = {"url": request.getfixturevalue("external_broker")} if external else {"anonymous": True}
    daemon = serve(size=size, clients=2, min_clients=2, nats=nats)
    rounds = cleanup.enter_context(robustgd.connect("m", url=daemon.url)).rounds()
    r = next(rounds)
    if sent:
        r.send(np.ones(size))
    replace_history(daemon, tmp_path, last_value=7)
    if not sent:
        r.send(np.ones(size))
    again = in_background(next, rounds).result(DEADLINE)
    assert (again.number, again.params[-1]) == (0, 7)
    assert daemon.status()["have"] == 0


@pytest.mark.parametrize("restored", [False, True], ids=["after a reconnect", "after a restore"])
def test_a_late_gradient_counts_only_where_it_was_taken(serve, cleanup, proxy, tmp_path, restored):
    daemon = serve(max_staleness=5, nats={"anonymous": True})
    wire = proxy(daemon)
    late = next(cleanup.enter_context(robustgd.connect("m", url=wire.url)).rounds())
    if restored:
        replace_history(daemon, tmp_path, last_value=7)
    others = cleanup.enter_context(robustgd.connect("m", url=daemon.url))
    next(others.rounds()).send([1, 1, 1])
    wire.cut()
    late.send([1, 1, 1])
    assert others.latest().number == (1 if restored else 2)


def test_transfers_go_on_where_they_broke_off(serve, join, proxy):
    """No connection lasts for a whole model."""
    size = 2_000_000
    daemon = serve(size=size, rounds=1)
    wire = proxy(daemon)
    wire.cut_every = 5e6
    client = join(daemon, url=wire.url)
    in_background(lambda: next(client.rounds()).send(np.arange(size))).result(DEADLINE)
    assert wire.carried < 3.5 * 4 * size
    np.testing.assert_array_equal(in_background(client.latest).result(DEADLINE).params, -np.arange(size))


def test_it_follows_rounds_that_go_back(serve, join, tmp_path):
    daemon = serve()
    rounds = join(daemon).rounds()
    next(rounds).send([1, 1, 1])
    r = next(rounds)
    daemon.status()  # is answered once the round's checkpoint is written
    shutil.copytree(daemon.folder / "state", tmp_path / "before")
    for _ in range(3):
        r.send([1, 1, 1])
        r = next(rounds)
    daemon.kill()
    shutil.copytree(tmp_path / "before", daemon.folder / "state", dirs_exist_ok=True)
    daemon.start()
    r.send([100, 100, 100])
    r = next(rounds)
    assert (r.number, list(r.params)) == (1, [-1, -1, -1])


@pytest.mark.parametrize("quick", [0, math.inf], ids=["acknowledged", "unacknowledged"])
def test_a_gradient_lost_with_the_link_is_sent_again(serve, join, proxy, monkeypatch, quick):
    monkeypatch.setattr(aio, "_QUICK", quick)
    daemon = serve()
    wire = proxy(daemon)
    rounds = join(daemon, url=wire.url).rounds()
    next(rounds).send([1, 1, 1])
    r = next(rounds)
    wire.losing_frames = True
    following = in_background(lambda: r.send([1, 2, 3]) or next(rounds))
    eventually(lambda: wire.sent.count(b"RGD1") == 2)
    wire.cut()
    assert list(following.result(DEADLINE).params) == [-2, -3, -4]


def test_it_notices_a_link_that_has_gone_silent(serve, join, proxy, monkeypatch, caplog):
    monkeypatch.setattr(link, "_PING_INTERVAL", 0.1)
    daemon = serve()
    wire = proxy(daemon)
    rounds = join(daemon, url=wire.url).rounds()
    r = next(rounds)
    wire.losing = True
    following = in_background(lambda: r.send([1, 2, 3]) or next(rounds))
    eventually(lambda: "lost the connection" in caplog.text)
    wire.cut()
    assert list(following.result(DEADLINE).params) == [-1, -2, -3]


def test_it_keeps_the_connection_alive_while_the_caller_computes(serve, join, proxy, monkeypatch):
    monkeypatch.setattr(link, "_PING_INTERVAL", 0.2)
    daemon = serve()
    wire = proxy(daemon)
    rounds = join(daemon, url=wire.url).rounds()
    r = next(rounds)
    pings, deadline = wire.sent.count(b"PING"), time.monotonic() + DEADLINE
    while wire.sent.count(b"PING") < pings + 6:  # pure Python, which never lets go of the interpreter willingly
        assert time.monotonic() < deadline
    r.send([1, 2, 3])
    assert next(rounds).number == 1
    assert wire.sent.count(b"CONNECT") == 1


def test_it_waits_for_a_daemon_that_is_not_there_yet(serve, caplog):
    daemon = serve()
    creds = daemon.enrol("a")
    daemon.kill()
    with pytest.raises(TimeoutError, match="did not answer"):
        robustgd.connect("m", creds, timeout=0.2)
    connecting = in_background(robustgd.connect, "m", creds)
    eventually(lambda: caplog.text.count("cannot reach") == 2)
    daemon.start()
    with connecting.result(DEADLINE) as client:
        assert client.latest().number == 0


WAITING_CLIENT = """
import asyncio, sys, robustgd

def blocking():
    with robustgd.connect("m", sys.argv[1]) as client:
        for r in client.rounds():
            r.send([1, 2, 3])

async def under_asyncio():
    async with robustgd.connect_async("m", sys.argv[1]) as client:
        async for r in client.rounds():
            await r.send([1, 2, 3])

blocking() if sys.argv[2] == "blocking" else asyncio.run(under_asyncio())
"""


@pytest.mark.parametrize("style", ["blocking", "asyncio"])
@pytest.mark.parametrize("doing", ["connecting", "waiting", "training"])
def test_ctrl_c_stops_it(serve, cleanup, style, doing):
    daemon = serve(clients=2, min_clients=2) if doing == "waiting" else serve()
    creds = daemon.enrol("a")
    if doing == "connecting":
        daemon.kill()
    client = subprocess.Popen(
        [sys.executable, "-c", WAITING_CLIENT, creds, style],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    )
    cleanup.callback(client.kill)
    if doing == "training":
        eventually(lambda: daemon.status()["round"] > 10)
    else:
        assert ("1 of 2" if doing == "waiting" else "cannot reach") in client.stderr.readline()
    client.send_signal(signal.SIGINT)
    _, errors = client.communicate(timeout=DEADLINE)
    assert client.returncode == -signal.SIGINT, errors
