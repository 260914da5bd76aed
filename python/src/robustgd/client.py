"""The blocking client."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Self, SupportsFloat

from .aio import AsyncClient, Sending
from .credentials import Source
from .errors import Closed
from .parameters import Gradient, Parameters, Round
from .runner import Runner


class Client:
    """A connected client, made by `connect`."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._runner = Runner(client.close)
        try:
            self._runner.run(client.__aenter__())
        except BaseException:
            self.close()
            raise

    @property
    def name(self) -> str:
        """The name by which the daemon knows this client."""
        return self._client.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Disconnect. A loop over `rounds` in another thread ends."""
        self._runner.close()

    def latest(self) -> Parameters:
        """Return the daemon's newest parameters, which after the last round are the final ones."""
        return self._runner.run(self._client.latest())

    def rounds(self) -> Iterator[Round[None]]:
        """Yield the newest round whenever there is a new one, until training has finished."""
        with contextlib.suppress(Closed):
            r = self._runner.run(self._client.next_round(again=True))
            while r:
                yield Round(r.number, r.params, r.layout, partial(self._send, r))
                r = self._runner.run(self._client.next_round())

    def _send(self, r: Round[Sending], gradient: Gradient, loss: SupportsFloat | None) -> None:
        self._runner.run(r.send(gradient, loss))


def connect(
    model: str,
    creds: Source | None = None,
    *,
    url: str | None = None,
    name: str | None = None,
    timeout: float | None = None,
) -> Client:
    """Connect to one model of a daemon, waiting for the daemon if it is not there yet.

    creds: the file that `robustgd client add` printed, or its content as a mapping.
    url: replaces the address in `creds`; alone, it reaches an anonymous daemon.
    name: the client's name. The default is the user in `creds`, or else a random one.
    timeout: seconds after which to give up this first wait with TimeoutError. Later waits have no end.
    """
    return Client(AsyncClient(model, creds, url, name, timeout))
