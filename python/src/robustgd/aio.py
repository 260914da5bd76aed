"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from functools import partial
from typing import Any, Self, SupportsFloat, SupportsIndex

from .credentials import Source
from .evaluator import session_for
from .parameters import Gradient, Parameters, Round
from .remote import Remote
from .session import Turn, no_answer

Sending = Coroutine[Any, Any, None]


class AsyncClient:
    """A client for asyncio, made by `connect_async`."""

    def __init__(self, remote: Remote, timeout: float | None) -> None:
        self._remote, self._session, self._timeout = remote, session_for(remote), timeout

    @property
    def name(self) -> str:
        """The name by which the daemon knows this client."""
        return self._remote.name

    async def __aenter__(self) -> Self:
        try:
            async with asyncio.timeout(self._timeout):
                await self._session.open()
        except BaseException as error:
            await self.close()
            if isinstance(error, TimeoutError):
                raise no_answer(self._timeout) from None
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Disconnect. A loop over `rounds` in another task ends."""
        await self._remote.link.close()

    async def latest(self) -> Parameters:
        """Return the daemon's newest parameters, which after the last round are the model itself."""
        return await self._session.latest()

    async def rounds(self) -> AsyncIterator[Round[Sending]]:
        """Yield the newest round whenever there is a new one, until training has finished."""
        session = self._session
        with session.loop():
            turn = await session.next_turn(again=True)
            while turn:
                p = turn.parameters
                send, report = partial(self._send, turn), partial(session.report, turn)
                yield Round(p.number, p.params, p.layout, p.checksums, send, partial(self._retry, turn), report)
                turn = await session.next_turn()

    async def _retry(self, turn: Turn) -> None:
        turn.retry()

    async def _send(
        self, turn: Turn, gradient: Gradient, loss: SupportsFloat | None, examples: SupportsIndex | None
    ) -> None:
        with self._session.sending():
            await self._session.send(turn, gradient, loss, examples)


def connect_async(
    model: str,
    creds: Source | None = None,
    *,
    url: str | None = None,
    name: str | None = None,
    timeout: float | None = None,
    evaluator: bool = False,
) -> AsyncClient:
    """The twin of `connect`, for `async with`."""
    return AsyncClient(Remote(model, creds, url, name, blocking=False, evaluator=evaluator), timeout)
