"""Credentials, TLS and names."""

import asyncio
import json

import pytest

import robustgd
from harness import DEADLINE, NATS_ONLY, in_background, step_once
from robustgd import credentials
from robustgd.transport import servers


def test_an_anonymous_daemon_needs_only_its_url(serve):
    daemon = serve(nats={"anonymous": True})
    assert step_once(robustgd.connect("m", url=daemon.url, name="me")) == [-1, -2, -3]
    assert list(daemon.status()["clients"]) == ["me"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_credentials_as_shells_and_editors_save_them(serve, encoding):
    path = serve().enrol("a")
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert step_once(robustgd.connect("m", str(path))) == [-1, -2, -3]


def test_tls_trusts_the_credentials_ca_alone(serve):
    creds, other = (json.loads(serve(nats={"tls": True}).enrol("a").read_text()) for _ in range(2))
    assert step_once(robustgd.connect("m", creds)) == [-1, -2, -3]
    for ca in other["ca"], "":
        with pytest.raises(robustgd.AccessError, match=r"certificate .* cannot be trusted"):
            robustgd.connect("m", creds | {"ca": ca}, timeout=DEADLINE)


@NATS_ONLY
def test_credentials_with_a_ca_never_go_to_a_broker_without_tls(serve):
    creds = serve(nats={"tls": True}).enrol("a")
    with pytest.raises(robustgd.AccessError, match="does not offer it"):
        robustgd.connect("m", creds, url=serve().url, timeout=DEADLINE)


def test_wrong_or_missing_credentials(serve):
    daemon = serve()
    creds = json.loads(daemon.enrol("a").read_text())
    with pytest.raises(robustgd.AccessError, match="refuses the credentials of a"):
        robustgd.connect("m", creds | {"password": "wrong"}, timeout=DEADLINE)
    with pytest.raises(robustgd.AccessError, match="needs credentials"):
        robustgd.connect("m", url=daemon.url, timeout=DEADLINE)


def test_a_revoked_client_is_told(serve, join, monkeypatch):
    monkeypatch.setattr(servers, "_LATER_TRIES", 2)
    daemon = serve()
    rounds = join(daemon).rounds()
    next(rounds)
    daemon.run("client", "revoke", "a")
    with pytest.raises(robustgd.AccessError, match="revoked"):
        in_background(next, rounds).result(DEADLINE)


def test_permission_violations(serve):
    daemon = serve()
    creds = daemon.enrol("a", "--model", "m")
    for model, name in ("m", "b"), ("other", "a"):
        with pytest.raises(robustgd.AccessError, match="does not let a do this"):
            robustgd.connect(model, creds, name=name, timeout=DEADLINE)
    with robustgd.connect("m", daemon.enrol("eye", "--role", "monitor")) as monitor:
        r = next(monitor.rounds())
        with pytest.raises(robustgd.AccessError, match="does not let eye do this"):
            r.send([1, 2, 3])


def test_an_unknown_model(serve):
    with pytest.raises(robustgd.Refused, match="typo") as refusal:
        robustgd.connect("typo", serve().enrol("a"), timeout=DEADLINE)
    assert refusal.value.code == "unknown_model"


def test_a_closed_client_says_so(serve, join):
    client = join(serve())
    r = next(client.rounds())
    client.close()
    with pytest.raises(robustgd.Error, match="closed"):
        r.send([1, 2, 3])


def test_closing_while_the_caller_computes_ends_its_loop(serve, join):
    client, numbers = join(serve()), []
    for r in client.rounds():
        numbers.append(r.number)
        if r.number == 2:
            in_background(client.close).result(DEADLINE)
        r.send([1, 2, 3])
    assert numbers == [0, 1, 2]


def test_closing_ends_a_loop_under_asyncio(serve):
    async def site(creds):
        async with robustgd.connect_async("m", creds) as client:
            async for r in client.rounds():
                await client.close()
                await r.send([1, 2, 3])
            return r.number

    assert asyncio.run(site(serve().enrol("a"))) == 0


@pytest.mark.parametrize("name", ["a.b", "a/b", "*", ">", "a b", "a\r\n", "a\n", "é", "a" * 65])
def test_names_cannot_change_a_subject(name):
    for options in {"model": name}, {"model": "m", "name": name}:
        with pytest.raises(ValueError, match="1 to 64 letters"):
            robustgd.connect_async(url="nats://127.0.0.1:1", **options)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"password": "secret"',
        '{"password": "secret"}',
        '{"url": 4222, "password": "secret"}',
        '{"url": "nats://127.0.0.1:1", "nats_creds": "secret.creds"}',
        '{"url": "ftp://me:secret@127.0.0.1"}',
        '{"url": "http://me:secret@127.0.0.1/a b"}',
        '{"url": "nats://127.0.0.1:1,http://me:secret@127.0.0.1:1"}',
        '{"url": "nats://127.0.0.1:1", "cert": "no PEM", "key": "secret"}',
        '{"url": "nats://127.0.0.1:1", "password": "secret", "handshake_first": "no"}',
        '{"url": "nats://me:secret@127.0.0.1:port"}',
        '{"url": "nats://127.0.0.1:1", "password": "secret", "ca": "no PEM"}',
    ],
)
def test_bad_credential_files_are_refused_without_quoting_the_password(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(robustgd.AccessError) as error:
        robustgd.connect_async("m", tmp_path / "a.json")
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("url", "servers"),
    [
        ("a:1, b:2,", ("nats://a:1", "nats://b:2")),
        ("nats://u:p,q@a:1,tls://u:p,q@b:2", ("nats://u:p,q@a:1", "tls://u:p,q@b:2")),
    ],
)
def test_commas_separate_servers(url, servers):
    assert credentials.read(None, url).urls == servers
