"""The client's own NATS protocol, against a scripted server. Every other test runs it against a real one."""

import json
import socket
import time

import pytest

from harness import DEADLINE, in_background
from robustgd import credentials
from robustgd.blocking import run
from robustgd.transport.nats_connection import Connection
from robustgd.transport.nats_wire import Wire
from robustgd.transport.network import BlockingNetwork


@pytest.fixture
def greeted(cleanup):
    """Has a function log in at a new server, and returns the server's end and the keys of CONNECT."""

    def greet(log_in, userinfo=""):
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        client = in_background(log_in, credentials.read(None, f"{userinfo}127.0.0.1:{listener.getsockname()[1]}"))
        server = cleanup.enter_context(listener.accept()[0])
        server.settimeout(DEADLINE)
        server.sendall(b'INFO {"max_payload": 1048576}\r\n')
        with server.makefile("rb") as lines:
            options = json.loads(lines.readline().removeprefix(b"CONNECT "))
            assert lines.readline() == b"PING\r\n"
        server.sendall(b"PONG\r\n")
        client.result(DEADLINE)
        return server, options

    return greet


@pytest.fixture
def wire(cleanup):
    made = Wire(BlockingNetwork().socket(), pytest.fail)
    cleanup.callback(made.close)
    return made


def opening(wire):
    return lambda access: run(wire.open(access.urls[0], access))


@pytest.mark.parametrize(
    ("userinfo", "login"), [("me:p%40ss@", {"user": "me", "pass": "p@ss"}), ("token@", {"auth_token": "token"})]
)
def test_a_url_may_hold_the_login(greeted, wire, userinfo, login):
    _, options = greeted(opening(wire), userinfo)
    assert login.items() <= options.items()


@pytest.mark.parametrize(("step", "filler"), [(1, 3), (7, 3), (50_000, 600_000)])
def test_messages_are_whole_however_they_are_cut(greeted, wire, step, filler):
    server, _ = greeted(opening(wire))
    got, payload, headers = [], b"\r\nPING\r\n" + bytes(filler), b"NATS/1.0 503\r\n\r\n"
    sid = wire.subscribe(b"*", lambda *message: got.append(message))
    stream = b"".join(
        [
            b"MSG a %b %d\r\n%b\r\n" % (sid, len(payload), payload),
            b'INFO {"max_payload": 64}\r\nMSG unsubscribed 99 1\r\nx\r\n',
            b"HMSG b %b %d %d\r\n%b\r\n" % (sid, len(headers), len(headers), headers),
            b"HMSG c %b reply %d %d\r\n%bhi\r\n" % (sid, len(headers), len(headers) + 2, headers),
        ]
    )
    for start in range(0, len(stream), step):
        server.sendall(stream[start : start + step])
        assert run(wire.read(DEADLINE))
    while len(got) < 3:
        assert run(wire.read(DEADLINE))
    assert (got, wire.max_payload) == ([(b"a", payload), (b"b", b""), (b"c", b"hi")], 64)


@pytest.mark.parametrize("text", [b"HTTP/1.1 400 Bad Request", b"MSG a 1 -9", b"MSG a", b"INFO 7", b"INFO {}", b"\xff"])
def test_what_is_not_nats_ends_the_connection(greeted, wire, text):
    server, _ = greeted(opening(wire))
    server.sendall(text + b"\r\n")
    with pytest.raises(ConnectionError, match="does not speak NATS"):
        run(wire.read(DEADLINE))


def test_the_servers_ping_is_answered_while_the_caller_computes(greeted, cleanup):
    def connect(access):
        connection = Connection(access, "a", BlockingNetwork())
        cleanup.callback(lambda: run(connection.close()))
        run(connection.connected())

    def await_pong():
        with server.makefile("rb") as lines:
            return b"PONG\r\n" in iter(lines.readline, b"")

    server, _ = greeted(connect)
    server.sendall(b"PING\r\n")
    answered, deadline = in_background(await_pong), time.monotonic() + DEADLINE
    while not answered.done():  # pure Python, which never lets go of the interpreter willingly
        assert time.monotonic() < deadline
    assert answered.result()
