"""An evaluator's part: it fetches the newest model, and reports figures for it. No round waits for it."""

import json
import math
from collections.abc import Mapping
from functools import partial
from typing import SupportsFloat, SupportsIndex

from .errors import Error, Refused
from .messages import OtherLineage, Overtaken
from .parameters import Gradient, as_float
from .remote import Published, Remote
from .retry import backoff
from .session import Session, Turn

_POLL_DELAYS = 0.01, 1  # seconds


class EvaluatorSession(Session):
    """It asks for each model, since what the daemon broadcasts are the clients' parameters."""

    async def next_turn(self, again: bool = False) -> Turn | None:
        """Wait for a model that this loop has not had. None means that the last one was final."""
        if again or (self._turn and self._turn.retrying):
            self._turn = None
        if (published := await self._remote.persist(self._newer)) is None:
            return None
        self._turn = Turn(published.parameters, published.lineage, math.inf)
        return self._turn

    async def send(
        self, turn: Turn, gradient: Gradient, loss: SupportsFloat | None, examples: SupportsIndex | None
    ) -> None:
        raise Error(f"{self._remote.name} is an evaluator, which reports figures and sends no gradients")

    async def report(self, turn: Turn, figures: Mapping[str, SupportsFloat]) -> None:
        await report(self._remote, turn.parameters.number, turn.lineage, figures)

    async def _newer(self) -> Published | None:
        remote, turn, delays = self._remote, self._turn, backoff(*_POLL_DELAYS)
        while True:
            info = await remote.info()
            if turn is None or (info.round, info.lineage) != (turn.parameters.number, turn.lineage):
                return await remote.parameters(info)
            if info.finished:
                return None
            await remote.link.rest(next(delays))


def session_for(remote: Remote) -> Session:
    return EvaluatorSession(remote) if remote.evaluates else Session(remote)


async def report(remote: Remote, number: int, lineage: str, figures: Mapping[str, SupportsFloat]) -> None:
    """Return once the daemon has stored the figures, or no longer knows their model."""
    metrics = {name: _checked_figure(name, value) for name, value in figures.items()}
    body = json.dumps({"round": number, "lineage": lineage, "metrics": metrics}).encode()
    try:
        answer = await remote.persist(partial(remote.link.tell, "report", body))
    except (OtherLineage, Overtaken):
        remote.report(f"the daemon has restarted or gone back, so the figures for round {number} are dropped")
    else:
        if warning := answer.get("warning"):
            remote.report(warning)


def _checked_figure(name: str, value: SupportsFloat) -> float:
    if not isinstance(value, SupportsFloat):
        raise Refused("malformed", f"the figure {name!r} is a {type(value).__name__}, not a number")
    if not math.isfinite(figure := as_float(value)):
        raise Refused("non_finite", f"the figure {name!r} is {figure}")
    return figure
