"""Several servers in one url."""

import pytest

from harness import DEADLINE, in_background
from robustgd import credentials


def test_a_client_moves_on_from_servers_that_are_gone(serve, join, proxy):
    daemon = serve()
    gone, first, second = (proxy(daemon) for _ in range(3))
    gone.close()
    rounds = join(daemon, url=f"{gone.url},{first.url}, {second.url}").rounds()
    next(rounds).send([1, 2, 3])
    r = next(rounds)
    assert not second.carried
    first.close()
    in_background(r.send, [1, 2, 3]).result(DEADLINE)
    assert list(in_background(next, rounds).result(DEADLINE).params) == [-2, -4, -6]


@pytest.mark.parametrize(
    ("url", "servers"),
    [
        ("a:1, b:2,", ("nats://a:1", "nats://b:2")),
        ("nats://u:p,q@a:1,tls://u:p,q@b:2", ("nats://u:p,q@a:1", "tls://u:p,q@b:2")),
    ],
)
def test_commas_separate_servers(url, servers):
    assert credentials.read(None, url).urls == servers
