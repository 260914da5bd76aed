"""Client for robustgd, a daemon that trains a model from gradients it cannot trust.

    with robustgd.connect(model="digits", creds="site-a.json") as client:
        for r in client.rounds():
            r.send(gradient(r.params))

`robustgd.torch` and `robustgd.flower` connect those frameworks.
"""

from .aio import AsyncClient, connect_async
from .client import Client, connect
from .errors import AccessError, Error, LayoutError, Refused
from .parameters import Parameters, Round

__all__ = [
    "AccessError",
    "AsyncClient",
    "Client",
    "Error",
    "LayoutError",
    "Parameters",
    "Refused",
    "Round",
    "connect",
    "connect_async",
]
