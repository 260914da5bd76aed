"""What is particular to this client over HTTP. e2e/recovery has the scenarios that the Go client shares."""

import asyncio
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import robustgd
from harness import DEADLINE, HTTP_ONLY, eventually, free_port, in_background, step_once
from robustgd.transport.http_connection import Response

pytestmark = HTTP_ONLY


def train(client, size, rounds=3):
    """Gradients go both with and without an acknowledgement."""

    def run():
        with client:
            for r in client.rounds():
                r.send(np.arange(size))
            return client.latest().params

    np.testing.assert_array_equal(in_background(run).result(DEADLINE), -rounds * np.arange(size))


@pytest.fixture
def web_server(cleanup):
    def start(handler):
        server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        cleanup.callback(server.shutdown)
        return f"127.0.0.1:{server.server_port}"

    return start


@pytest.fixture
def nginx(listening, tmp_path, certificate):
    """Starts nginx before a daemon, under the path /fl, with its defaults but for the given directives."""

    def start(daemon, directives=""):
        port, (cert, key) = free_port(), certificate
        folders = "".join(
            f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (tmp_path / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid {tmp_path}/nginx.pid; events {{}}
            http {{
                {folders} access_log {tmp_path}/access.log;
                server {{
                    listen 127.0.0.1:{port} ssl; ssl_certificate {cert}; ssl_certificate_key {key};
                    location /fl/ {{ proxy_pass {daemon.url}/; {directives} }}
                }}
            }}""")
        listening(port, "nginx", "-c", tmp_path / "nginx.conf", "-e", "stderr")
        creds = json.loads(daemon.enrol("a").read_text())
        return creds | {
            "url": f"https://127.0.0.1:{port}/fl",
            "ca": cert.read_text(),
        }

    return start


def test_this_machine_is_never_reached_through_a_proxy(serve, join, monkeypatch):
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    assert step_once(join(serve())) == [-1, -2, -3]


def test_a_ca_that_only_the_http_listener_needs(serve):
    daemon = serve(https=True)
    creds = json.loads(daemon.run("client", "add", "a"))
    assert step_once(robustgd.connect("m", creds, timeout=DEADLINE)) == [-1, -2, -3]
    assert step_once(robustgd.connect("m", creds, url=creds["http"], timeout=DEADLINE)) == [-2, -4, -6]


def test_asyncio_over_tls(serve):
    async def site(creds):
        async with robustgd.connect_async("m", creds) as client:
            async for r in client.rounds():
                await r.send(np.arange(300_000))
            return await client.latest()

    final = asyncio.run(asyncio.wait_for(site(serve(size=300_000, rounds=3, https=True).enrol("a")), DEADLINE))
    np.testing.assert_array_equal(final.params, -3 * np.arange(300_000))


@pytest.mark.parametrize(
    "directives",
    [
        "client_max_body_size 100k;",
        "keepalive_requests 1;",
        "sub_filter_types *; sub_filter 'no such text' '';",  # which makes every response chunked
    ],
    ids=["small bodies", "no keepalive", "chunked"],
)
def test_behind_nginx(serve, nginx, directives, caplog):
    size = 600_000  # beyond the default limit on a body
    train(robustgd.connect("m", nginx(serve(size=size, rounds=3), directives), timeout=DEADLINE), size)
    assert "cannot reach" not in caplog.text


def test_the_last_gradient_passes_nginx_though_the_client_leaves(serve, nginx):
    daemon = serve(size=100_000)
    with robustgd.connect("m", nginx(daemon), timeout=DEADLINE) as client:
        for r in client.rounds():
            r.send(np.ones(100_000))
            if r.number == 2:
                break
    eventually(lambda: daemon.status()["round"] == 3)


def test_the_credentials_http_is_named_when_the_broker_is_out_of_reach(serve, caplog):
    daemon = serve()
    creds = json.loads(daemon.enrol("a").read_text()) | {"url": f"nats://127.0.0.1:{free_port()}"}
    client = robustgd.connect_async("m", creds, timeout=0.5)
    with pytest.raises(TimeoutError):
        asyncio.run(client.__aenter__())
    assert f'try url="{daemon.url}"' in caplog.text


@pytest.mark.parametrize("status", [200, 302])
def test_another_web_server_is_named_as_such(web_server, transport, status):
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"<html>Welcome</html>")

    with pytest.raises(robustgd.Error, match=f"with the status {status}, is no robustgd daemon"):
        robustgd.connect("m", url=f"{transport}://{web_server(Page)}", timeout=DEADLINE)


def test_plain_http_to_an_https_listener_says_so(serve, join):
    daemon = serve(https=True)
    with pytest.raises(robustgd.Error, match="begin the url with https://"):
        join(daemon, url=f"http://127.0.0.1:{daemon.port}")


def test_the_timeout_holds_when_a_server_says_nothing(transport):
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(TimeoutError, match="did not answer"):
        robustgd.connect("m", url=f"{transport}s://127.0.0.1:{mute.getsockname()[1]}", timeout=0.2)


def test_a_blocking_client_has_no_thread(serve):
    daemon = serve()
    client = robustgd.connect("m", daemon.enrol("a"))
    assert "robustgd" not in [thread.name for thread in threading.enumerate()]
    assert step_once(client) == [-1, -2, -3]


def test_ctrl_c_in_the_parser_is_no_failure_of_the_server(transport):
    class Interrupting(Response):
        def on_message_complete(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Interrupting().feed(memoryview(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"))


def test_a_task_that_is_cancelled_just_before_a_request_ends(serve):
    creds = serve().enrol("a")

    async def run():
        async with robustgd.connect_async("m", creds) as client:
            await client.latest()
            asyncio.current_task().cancel()  # as asyncio.run does on Ctrl-C
            await client.latest()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(run())
