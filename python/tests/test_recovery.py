"""Keepalive, waiting and interrupts. e2e/recovery has the scenarios that the Go client shares."""

import signal
import socket
import subprocess
import sys
import time

import pytest

import robustgd
from harness import DEADLINE, NATS_ONLY, eventually, in_background
from robustgd.transport import nats_connection


@NATS_ONLY
def test_it_notices_a_server_that_has_gone_silent(serve, join, monkeypatch, caplog):
    monkeypatch.setattr(nats_connection, "_PING_INTERVAL", 0.5)
    daemon = serve()
    rounds = join(daemon).rounds()
    r = next(rounds)
    daemon.process.send_signal(signal.SIGSTOP)
    following = in_background(lambda: r.send([1, 2, 3]) or next(rounds))
    eventually(lambda: "lost the connection" in caplog.text)
    daemon.process.send_signal(signal.SIGCONT)
    assert list(following.result(DEADLINE).params) == [-1, -2, -3]


@NATS_ONLY
def test_it_keeps_the_connection_alive_while_the_caller_computes(serve, external_broker, caplog):
    """The broker ends a connection after about three seconds of unanswered pings."""
    url = external_broker('ping_interval: "200ms"\nping_max: 15')
    serve(nats={"url": url})
    with robustgd.connect("m", url=url, timeout=DEADLINE) as client:
        rounds = client.rounds()
        r, deadline = next(rounds), time.monotonic() + 5
        while time.monotonic() < deadline:  # pure Python, which never lets go of the interpreter willingly
            pass
        r.send([1, 2, 3])
        assert next(rounds).number == 1
    assert "lost the connection" not in caplog.text


@NATS_ONLY
def test_lost_requests_cost_seconds_however_often(serve, external_broker):
    """A daemon that has failed over leaves requests unanswered, on a connection that stays up."""
    url = external_broker()
    daemon = serve(nats={"url": url})
    with robustgd.connect("m", url=url) as client, socket.create_connection(url[7:].split(":")) as deaf:
        deaf.sendall(b"CONNECT {}\r\nSUB robustgd.m.info.* 1\r\n")  # so that the broker does not say "no responders"
        for _ in range(2):
            daemon.kill()
            asking, began = in_background(client.latest), time.monotonic()
            while b"MSG " not in deaf.recv(1 << 16):
                pass
            daemon.start()
            assert asking.result(DEADLINE).number == 0
            assert time.monotonic() - began < DEADLINE / 2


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
