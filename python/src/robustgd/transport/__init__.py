"""The ways to reach a daemon. Each is a `Link`, which moves messages and leaves recovery to its caller."""

from ..credentials import Credentials
from .link import Link
from .nats_link import NatsLink


def open_link(credentials: Credentials, model: str, name: str, blocking: bool) -> Link:
    """Return the link that the credentials' URL asks for. It connects when it is first used."""
    return NatsLink(credentials, model, name)
