"""Speaks for many clients whose gradients a front end has already collected."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from .credentials import Source
from .errors import Interrupted, Refused
from .frame import Vector
from .messages import INVALID, OtherLineage, Overtaken
from .parameters import Parameters
from .remote import Published, Remote
from .retry import backoff
from .transport.link import NoNews
from .upload import Upload


class Update(NamedTuple):
    values: Callable[[], Vector | None]
    """Makes the gradient when its turn comes, so that one is in memory at a time. None is an unusable reply."""
    loss: float
    examples: int = 0
    """The client's claim, or 0 for none."""


class Relay:
    """Its coroutines are for a blocking caller."""

    def __init__(self, model: str, creds: Source | None, url: str | None) -> None:
        self._remote = Remote(model, creds, url, name=None, blocking=True)
        self.link = self._remote.link

    @property
    def round_size(self) -> tuple[int, int]:
        """The fewest and the most updates that the round of `latest` takes."""
        return self._remote.known.need, self._remote.known.clients

    async def close(self) -> None:
        await self.link.close()

    async def latest(self) -> tuple[Parameters, bool]:
        """Return the newest parameters, and whether training has finished."""
        parameters, _, finished = await self._remote.persist(self._remote.latest)
        return parameters, finished

    async def step(self, base: Parameters, updates: Mapping[str, Update]) -> tuple[dict[str, Refused], Published]:
        """Hand over a round's updates, and wait for the step if they suffice for one.

        Return who was refused, and the newest parameters.
        """
        refused: dict[str, Refused] = {}
        newest = await self._remote.persist(partial(self._step, base, updates, refused))
        await self.link.unwatch()
        return refused, newest

    async def _step(self, base: Parameters, updates: Mapping[str, Update], refused: dict[str, Refused]) -> Published:
        parameters, lineage, _ = published = await self._remote.latest()
        if parameters is not base and not parameters.same_as(base):
            self._remote.report(
                f"the daemon has left the parameters of round {base.number}, which the clients trained on"
            )
            return published
        try:
            cohort = [name for name in updates if name not in refused or refused[name].code not in INVALID]
            body = {"round": base.number, "lineage": lineage, "clients": cohort}
            await self.link.tell("cohort", json.dumps(body).encode())
            for name in cohort:
                refused.pop(name, None)
                if why := await self._hand_over(name, base.number, lineage, updates[name]):
                    refused[name] = why
            return await self._await_step(base.number, lineage)
        except OtherLineage:
            raise Interrupted("the daemon has restarted") from None
        except Overtaken:
            raise Interrupted from None

    async def _hand_over(self, name: str, number: int, lineage: str, update: Update) -> Refused | None:
        try:
            if (values := update.values()) is None:
                await self.link.send_nothing(name)
            else:
                await self._remote.upload(Upload(name, number, lineage, values, update.loss, update.examples))
        except OtherLineage:
            raise
        except Refused as why:
            return None if why.code == "duplicate" else why
        return None

    async def _await_step(self, number: int, lineage: str) -> Published:
        remote, delays = self._remote, backoff(1, 15)
        while True:
            await self.link.watch(lineage)
            info = await remote.info()
            if info.lineage != lineage:
                raise Interrupted("the daemon has restarted")
            if info.round != number or info.finished:
                await self.link.unwatch()
                return await remote.parameters(info)
            if info.have < info.need:
                remote.report(f"round {info.round} has {info.have} of {info.need} updates, so there is no step")
                return await remote.parameters(info)
            remote.report_wait(info)
            if not isinstance(news := await self.link.next_round(number, lineage, next(delays)), NoNews):
                return await remote.download(news)
