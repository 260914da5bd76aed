"""The ways to reach a daemon. Each is a `Link`, which moves messages and leaves recovery to its caller."""

from ..credentials import Credentials
from .http_link import HTTPLink
from .link import Link
from .nats_link import NatsLink
from .network import AsyncioNetwork, BlockingNetwork


def open_link(credentials: Credentials, model: str, name: str, blocking: bool) -> Link:
    """Return the link that the credentials' URL asks for. It connects when it is first used."""
    if credentials.over_http:
        return HTTPLink(credentials, model, name, BlockingNetwork() if blocking else AsyncioNetwork())
    return NatsLink(credentials, model, name)
