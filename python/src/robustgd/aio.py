"""The asyncio client. It holds all the behaviour; the blocking client drives this one."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, SupportsFloat

import numpy as np

from .credentials import Source
from .errors import Closed, Interrupted, Refused
from .frame import Frame
from .link import Exchange, backoff, log
from .parameters import Gradient, Parameters, Round
from .remote import INVALID, Info, Remote, Upload, read_answer

Sending = Coroutine[Any, Any, None]

# A caller that is back within this many seconds would feel a round trip, and loses little by a refusal.
_QUICK = 0.02
_USUAL_WAIT = 10  # seconds, once training is under way
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass
class _Task:
    """A round that was handed to the caller, and what became of it."""

    parameters: Parameters
    history: int  # the remote's, when the parameters were last seen to be the daemon's
    lineage: str  # likewise
    offer_again: bool = False  # if it is still unanswered
    remarkable_at: float = -math.inf  # from then on, waiting for other clients is worth a warning
    upload: Upload | None = None
    unconfirmed: Exchange | None = None


class AsyncClient:
    """A client for asyncio, made by `connect_async`."""

    def __init__(self, model: str, creds: Source | None, url: str | None, name: str | None, timeout: float | None):
        self._remote = Remote(model, creds, url, name)
        self._timeout = timeout
        self._task: _Task | None = None
        self._left_at = -math.inf  # when the caller last got control back
        self._accepted = False  # the last gradient was, as far as is known
        self._quarantined = False
        self._quarantine_delays = backoff(0.25, 30)

    @property
    def name(self) -> str:
        """The name by which the daemon knows this client."""
        return self._remote.name

    async def __aenter__(self) -> Self:
        try:
            async with asyncio.timeout(self._timeout):
                await self._remote.persist(self._remote.info)
        except BaseException as error:
            await self.close()
            if isinstance(error, TimeoutError):
                raise TimeoutError(f"the daemon did not answer within {self._timeout} s") from None
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Disconnect. A loop over `rounds` in another task ends."""
        await self._remote.link.close()

    async def latest(self) -> Parameters:
        """Return the daemon's newest parameters, which after the last round are the final ones."""
        self._remote.head = None
        return await self._remote.persist(self._remote.download)

    async def rounds(self) -> AsyncIterator[Round[Sending]]:
        """Yield the newest round whenever there is a new one, until training has finished."""
        r = await self.next_round(again=True)
        while r:
            yield r
            r = await self.next_round()

    async def next_round(self, again: bool = False) -> Round[Sending] | None:
        """Wait for a new round, seeing the last gradient through meanwhile. None means that there will be none.

        A round that was left unanswered counts as new with `again`, and once the daemon has published it again.
        """
        if self._task:
            self._task.offer_again = again
        try:
            task = await self._remote.persist(self._advance)
        except Closed:
            return None
        if task is None:
            return None
        if self._task:
            task.remarkable_at = time.monotonic() + _USUAL_WAIT
        self._task, self._left_at, p = task, time.monotonic(), task.parameters
        return Round(p.number, p.params, p.layout, partial(self._send, task))

    async def _advance(self) -> _Task | None:
        remote, task = self._remote, self._task
        if self._quarantined:
            # Only a gradient can tell that the quarantine is over, but computing one for every round would be waste.
            await remote.link.wait(lambda: False, next(self._quarantine_delays))
        elif time.monotonic() - self._left_at > _QUICK:
            await remote.link.catch_up()

        delays = backoff(1, 15)
        while not (head := await remote.newest()).finished:
            if task is None or head.round != task.parameters.number:
                return await self._download()
            doubtful = task.history != remote.history or (task.offer_again and not task.upload)
            if not doubtful and await self._await_next_round(task, head, next(delays)):
                continue
            if doubtful or remote.head is not head:
                task.offer_again = True
            if newer := await self._look_after(task):
                return newer
        return None

    async def _download(self) -> _Task:
        return _Task(await self._remote.download(), self._remote.history, self._remote.lineage)

    async def _changed(self, task: _Task, info: Info) -> _Task | None:
        """Return a new task unless the daemon's past is known to hold this one's parameters."""
        if info.lineage != task.lineage:
            newest = await self._download()
            if not newest.parameters.same_as(task.parameters):
                return newest
        task.history, task.lineage = self._remote.history, self._remote.lineage
        return None

    async def _await_next_round(self, task: _Task, head: Frame, timeout: float) -> bool:
        """Wait for news. False means that the round goes on: it was published again, is quiet, or refused us."""
        remote, exchange = self._remote, task.unconfirmed
        await remote.link.wait(lambda: remote.head is not head or (exchange and exchange.answers), timeout)
        if exchange and exchange.answers:
            task.unconfirmed = None
            try:
                read_answer(await remote.link.answer(exchange))
            except Refused as why:
                self._note_refusal(task, why)
        return remote.head is None or remote.head.round != head.round or remote.head.finished

    async def _look_after(self, task: _Task) -> _Task | None:
        """Say what the round waits for, and send the gradient again if the daemon lacks it."""
        remote = self._remote
        info = await remote.info()
        if info.round != task.parameters.number or info.state == "finished":
            remote.head = None
        elif newer := await self._changed(task, info):
            return newer
        elif task.upload and not info.answered and info.state != "paused":
            await self._deliver(task, task.upload)
        elif task.offer_again and not task.upload and not info.answered:
            return task
        else:
            task.offer_again = False
            remote.report_wait(info, remarkable=time.monotonic() >= task.remarkable_at)
        return None

    async def _send(self, task: _Task, gradient: Gradient, loss: SupportsFloat | None) -> None:
        remote, parameters = self._remote, task.parameters
        quick = time.monotonic() - self._left_at < _QUICK
        if task.upload:
            remote.report(
                f"a client counts once a round, so a second gradient for round {parameters.number} is dropped"
            )
            return
        values = parameters.flatten(gradient)
        parameters.check_finite(values)
        task.upload = upload = Upload(remote.name, parameters.number, values, _checked_loss(loss))

        if quick and self._accepted and remote.in_one_frame and task.history == remote.history:
            with contextlib.suppress(Interrupted):
                task.unconfirmed = await remote.post(upload)
        if not task.unconfirmed:
            await remote.persist(partial(self._deliver, task, upload))
        self._left_at = time.monotonic()

    async def _deliver(self, task: _Task, upload: Upload) -> None:
        remote = self._remote
        # The daemon must not take this gradient for other parameters of the same number, and behind an external
        # broker a restore may have given no sign yet. If the daemon is sure to refuse the gradient as stale, it
        # should still see it, since that is how it learns to wait for this client.
        info = await remote.info()
        if info.round <= upload.round + info.max_staleness and await self._changed(task, info):
            log.info("%s: the parameters of round %d are gone, and so is its gradient", self.name, upload.round)
            return
        try:
            await remote.upload(upload, remote.history)
        except Refused as why:
            self._note_refusal(task, why)
        else:
            if self._quarantined:
                self._quarantine_delays = backoff(0.25, 30)
                remote.report("released from quarantine")
            self._accepted, self._quarantined = True, False

    def _note_refusal(self, task: _Task, why: Refused) -> None:
        self._accepted, self._quarantined = False, why.code == "quarantined"
        if why.code in INVALID or why.code == "unknown_model":
            task.upload = None
            raise why
        if self._quarantined:
            self._remote.report(why.message)
        else:
            log.info("%s: %s", self.name, why)


def _checked_loss(loss: SupportsFloat | None) -> float:
    if loss is None:
        return math.nan
    if not abs(float(loss)) <= _FLOAT32_MAX:
        raise Refused("non_finite", f"the loss is {loss}, which is no finite float32")
    return float(loss)


def connect_async(
    model: str,
    creds: Source | None = None,
    *,
    url: str | None = None,
    name: str | None = None,
    timeout: float | None = None,
) -> AsyncClient:
    """The twin of `connect`, for `async with`."""
    return AsyncClient(model, creds, url, name, timeout)
