"""What the client needs of a transport."""

from collections.abc import Awaitable, Callable
from enum import Enum, auto
from typing import Any, Protocol

from ..frame import Frame
from ..messages import Info
from ..upload import Upload

Receipt = Callable[[], Awaitable[object]]
"""Waits for the daemon to acknowledge a gradient, and raises what `Link.send` would have."""


class Download(Protocol):
    """A round's parameters that have begun to arrive."""

    lineage: str
    """That which the client knew when it asked. The daemon's may be newer, but never older."""

    async def finish(self) -> Frame:
        """Return the whole vector. After Interrupted, another call goes on where this one broke off."""


class NoNews(Enum):
    """Why a wait for the next round ended without one."""

    QUIET = auto()
    REMINDER = auto()
    """The daemon has said that the round goes on, or the link may have missed something."""


class Link(Protocol):
    """One client's way to one model.

    Its coroutines raise Refused for the daemon's refusal, Interrupted if they are worth calling again,
    AccessError if the link can never work, and Closed after `close`.
    """

    base: Frame | None
    """The last parameters of a compressed model. The next round may come as a difference from them."""

    observing: bool
    """Whether parameters are fetched only to be read, so that no round waits for this client. At first they are."""

    @property
    def needs_loop(self) -> bool:
        """False if the coroutines never suspend, but block the thread that runs them."""

    @property
    def sending(self) -> bool:
        """Whether an unconfirmed gradient may still be under way, although `info` does not show it."""

    async def info(self) -> Info: ...

    async def newest(self, lineage: str) -> Download:
        """Begin to fetch the open round."""

    async def send(self, upload: Upload, confirm: bool) -> bool:
        """Send what the daemon does not hold yet, and return whether it has acknowledged all.

        Without `confirm`, the link may return before the daemon answers. `next_round` then raises any refusal,
        though perhaps only a round later.
        """

    async def post(self, upload: Upload) -> Receipt | None:
        """Send a gradient, so that others can follow before its answer. None means that it is acknowledged already."""

    async def send_nothing(self, client: str, stand_in: bytes = b"[]") -> None:
        """Send an invalid stand-in for a gradient, so that the daemon's refusal goes on the client's record."""

    async def tell(self, kind: str, body: bytes) -> dict[str, Any]:
        """Send an evaluator's "report" or a relay's "cohort", and return the acknowledgement."""

    async def watch(self, lineage: str) -> None:
        """Make sure that `next_round` will hear of the first round to open from now on."""

    async def next_round(self, after: int, lineage: str, timeout: float) -> Download | NoNews:
        """Wait for a round later than `after`, or the end of training. A timeout of 0 takes only what is here."""

    async def unwatch(self) -> None:
        """Forget what `watch` and `send` are waiting for, so that no more than a little comes unasked."""

    async def rest(self, seconds: float) -> None:
        """Sleep before another attempt, but no longer than the link sees a reason to."""

    async def close(self) -> None: ...
