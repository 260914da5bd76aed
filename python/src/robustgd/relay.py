"""Speaks for many clients whose gradients a front end has already collected."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from .credentials import Source
from .errors import Refused
from .frame import Vector
from .link import backoff
from .parameters import Parameters
from .remote import INVALID, Remote, Upload


class Update(NamedTuple):
    values: Callable[[], Vector | None]
    """Makes the gradient when its turn comes, so that one is in memory at a time. None is an unusable reply."""
    loss: float


class Relay:
    def __init__(self, model: str, creds: Source | None, url: str | None) -> None:
        self._remote = Remote(model, creds, url, name=None)
        self._streaks: Counter[str] = Counter()  # rounds in a row in which each client's gradient was taken

    async def close(self) -> None:
        await self._remote.link.close()

    async def latest(self) -> tuple[Parameters, bool]:
        """Return the newest parameters, and whether training has finished."""

        async def attempt() -> tuple[Parameters, bool]:
            self._remote.head = None
            return await self._remote.download(), (await self._remote.newest()).finished

        return await self._remote.persist(attempt)

    async def step(self, base: Parameters, updates: Mapping[str, Update]) -> dict[str, Refused]:
        """Hand over a round's updates, and wait for the step if they suffice for one. Return who was refused."""
        refused: dict[str, Refused] = {}
        await self._remote.persist(partial(self._step, base, updates, refused))
        self._streaks = Counter({name: self._streaks[name] + 1 for name in updates if name not in refused})
        return refused

    async def _step(self, base: Parameters, updates: Mapping[str, Update], refused: dict[str, Refused]) -> None:
        remote, history = self._remote, self._remote.history
        if not (await remote.download()).same_as(base):
            remote.report(f"the daemon has left the parameters of round {base.number}, which the clients trained on")
            return
        # The daemon closes a round once the clients of the last one are in, so newcomers must go before them.
        for name in sorted(updates, key=self._streaks.__getitem__):
            if name not in refused or refused[name].code not in INVALID:
                try:
                    refused.pop(name, None)
                    await self._hand_over(name, base.number, updates[name], history)
                except Refused as why:
                    if why.code != "duplicate":
                        refused[name] = why

        delays = backoff(0.05, 2)
        while (info := await remote.info()).round == base.number and info.state != "finished":
            remote.expect_history(history)
            if info.have < info.need:
                remote.report(f"round {info.round} has {info.have} of {info.need} updates, so there is no step")
                return
            remote.report_wait(info)
            await remote.rest(next(delays))

    async def _hand_over(self, name: str, number: int, update: Update, history: int) -> None:
        values = update.values()
        if values is None:
            await self._remote.send_nothing(name)
        else:
            await self._remote.upload(Upload(name, number, values, update.loss), history)
