"""Speaks for many clients whose gradients a front end has already collected."""

import contextlib
import json
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from .credentials import Source
from .errors import Interrupted, Refused
from .frame import Vector
from .messages import INVALID, OtherLineage, Overtaken
from .parameters import Parameters
from .remote import Published, Remote
from .retry import backoff
from .transport.link import NoNews, Receipt
from .upload import Upload

_UNDER_WAY = 4  # updates whose acknowledgement has yet to be read


class Update(NamedTuple):
    values: Callable[[], Vector | None]
    """Makes the gradient when its turn comes, perhaps in the memory of the last one. None is an unusable reply."""
    loss: float
    examples: int = 0
    """The client's claim, or 0 for none."""


class Relay:
    """Its coroutines are for a blocking caller, who runs them with `runner_for(relay.link, relay.close)`."""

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

        def prepare(name: str) -> Upload | None:
            make_values, loss, examples = updates[name]
            values, compression = make_values(), self._remote.known.compression
            if values is None:
                return None
            return Upload(name, base.number, lineage, values, loss, examples, compression=compression)

        for name in [name for name, why in refused.items() if why.code not in INVALID]:  # in an earlier attempt
            del refused[name]
        cohort = [name for name in updates if name not in refused]
        try:
            body = {"round": base.number, "lineage": lineage, "clients": cohort}
            await self.link.tell("cohort", json.dumps(body).encode())
            for name in await self._post_all(cohort, prepare, refused):
                if why := await self._hand_over(name, prepare(name)):
                    refused[name] = why
            return await self._await_step(base.number, lineage)
        except OtherLineage:
            raise Interrupted("the daemon has restarted") from None
        except Overtaken:
            raise Interrupted from None

    async def _post_all(
        self, names: list[str], prepare: Callable[[str], Upload | None], refused: dict[str, Refused]
    ) -> list[str]:
        """Make each update while the daemon reads the last. Return the names that need another, patient attempt."""
        unsettled = dict.fromkeys(names)
        receipts: deque[tuple[str, Receipt]] = deque()

        @contextlib.contextmanager
        def attempt(name: str) -> Iterator[None]:
            try:
                yield
            except Refused as why:
                if why.code in INVALID:  # it would count twice against the client
                    refused[name] = why
                    del unsettled[name]

        async def settle(leave: int) -> None:
            while len(receipts) > leave:
                name, receipt = receipts.popleft()
                with contextlib.suppress(Interrupted), attempt(name):
                    await receipt()
                    del unsettled[name]

        with contextlib.suppress(Interrupted):
            for name in names:
                with attempt(name):
                    if (upload := prepare(name)) is None:
                        await self.link.send_nothing(name)
                    elif receipt := await self.link.post(upload):
                        receipts.append((name, receipt))
                    else:
                        del unsettled[name]
                await settle(leave=_UNDER_WAY)
        await settle(leave=0)
        return list(unsettled)

    async def _hand_over(self, name: str, upload: Upload | None) -> Refused | None:
        """Send one update, waiting through outages and pauses."""
        try:
            await (self._remote.upload(upload) if upload else self.link.send_nothing(name))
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
