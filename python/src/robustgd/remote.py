"""One model of a daemon: its state, its parameters and the way to hand it a gradient, on any link."""

import secrets
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from . import credentials
from .compressed import AstrayError
from .errors import Interrupted, Refused
from .messages import Info, OtherLineage, Overtaken
from .parameters import Parameters
from .retry import backoff, log
from .transport import open_link
from .transport.link import Download
from .upload import Upload

T = TypeVar("T")

_TRY_AGAIN = frozenset({"busy", "checksum", "out_of_order"})


class Published(NamedTuple):
    """A round's parameters, as the daemon gave them."""

    parameters: Parameters
    lineage: str
    finished: bool


class Remote:
    """Its coroutines raise Interrupted when they are worth calling again; `persist` does that."""

    def __init__(
        self,
        model: str,
        creds: credentials.Source | None,
        url: str | None,
        name: str | None,
        blocking: bool,
        evaluator: bool = False,
    ) -> None:
        access = credentials.read(creds, url, evaluator)
        self.evaluates = access.evaluator
        self.name = credentials.checked_name("client", name or access.user or f"python-{secrets.token_hex(4)}")
        self.link = open_link(access, credentials.checked_name("model", model), self.name, blocking)
        self.known = Info(0, "", 0, 0, 0, False, "", 0, (), {})
        """The daemon's last answer to `info`."""
        self._held: Published | None = None  # the last download
        self._warning = ""  # the daemon's last, until a gradient counts
        self._reported: str | None = None

    async def persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Call `attempt` until it is neither interrupted nor told to try again."""
        delays = None
        while True:
            try:
                return await attempt()
            except Interrupted as why:
                if why.args:
                    self.report(f"{why}; trying again")
            except Refused as why:
                if why.code not in _TRY_AGAIN:
                    raise
                self.report_refusal(why)
            delays = delays or backoff(0.02, 2)
            await self.link.rest(next(delays))

    async def info(self) -> Info:
        self.known = await self.link.info()
        return self.known

    async def parameters(self, info: Info) -> Published:
        """Return the parameters that `info` speaks of, or newer ones."""
        held = self._held
        if held and (held.lineage, held.parameters.number, held.finished) == (info.lineage, info.round, info.finished):
            return held
        return await self.download()

    async def latest(self) -> Published:
        return await self.parameters(await self.info())

    async def download(self, begun: Download | None = None) -> Published:
        """Finish a download. If there is none, or the daemon no longer holds its round, fetch the open round."""
        while True:
            known = self.known
            download, begun = begun, None
            try:
                download = download or await self.link.newest(known.lineage)
                whole = await self.persist(download.finish)
            except OtherLineage:
                await self.info()
            except AstrayError as why:
                self.link.base = None
                self.report_refusal(why)
            except Overtaken as why:
                self.report_refusal(why)
            else:
                if (download.lineage, whole.total) == (known.lineage, known.size):
                    parameters = Parameters(whole.round, whole.values, known.layout, known.checksums)
                    self._held = Published(parameters, known.lineage, whole.finished)
                    self.link.base = whole if known.compression else None
                    return self._held
                await self.info()

    async def upload(self, upload: Upload, confirm: bool = True) -> bool:
        """Hand over a gradient as `Link.send` does, waiting through outages and pauses. Raise any other refusal."""

        async def attempt() -> bool:
            nonlocal confirm
            confirm_now, confirm = confirm, True
            upload.compression = self.known.compression
            await self.link.watch(upload.lineage)
            return await self.link.send(upload, confirm_now)

        while True:
            try:
                return await self.persist(attempt)
            except Refused as why:
                if why.code != "paused":
                    raise
            await self.persist(self._wait_while_paused)

    def report(self, news: str) -> None:
        """Log what holds this client up, once for each change."""
        if news != self._reported:
            self._reported = news
            log.warning("%s: %s", self.name, news)

    def report_wait(self, info: Info, remarkable: bool = True) -> None:
        if info.state == "paused":
            self.report(f"round {info.round} is paused until the operator resumes it")
        elif info.state == "waiting" and remarkable:
            self.report(f"round {info.round} is waiting for clients: it has {info.have} of {info.need}")
        else:
            log.info("%s: round %d has %d gradients, and is waiting for more", self.name, info.round, info.have)

    def report_refusal(self, why: Refused) -> None:
        """Log a refusal that the client deals with. It is routine, unless the daemon has added a warning."""
        log.info("%s: %s", self.name, why)
        if why.warning and why.warning != self._warning:
            self._warning = why.warning
            self.report(why.warning)

    def note_counted(self) -> None:
        if self._warning:
            self._warning = ""
            self.report("this client is being counted again")

    async def _wait_while_paused(self) -> None:
        delays = backoff(0.1, 2)
        while (info := await self.info()).state == "paused":
            self.report_wait(info)
            await self.link.rest(next(delays))
