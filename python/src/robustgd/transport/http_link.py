"""A model reached over HTTP, where a round is one request: the answer to a gradient is the next parameters."""

import contextlib
import time
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np

from .. import frame
from ..compressed import Sum
from ..credentials import Credentials
from ..errors import Error, Interrupted
from ..frame import Frame
from ..messages import Info, Overtaken, as_frame, as_info, as_json, parse
from ..retry import backoff
from ..upload import Upload
from .http_connection import SILENCE, Connection
from .http_pool import Pool, TooLargeForProxy
from .link import Download, NoNews, Receipt
from .network import Network, timed_out

# In seconds.
_PATIENCE = 10  # for an answer that the daemon gives at once
_CLOSE_TIMEOUT = 2


class RequestSize:
    """How many values to upload in one request. A broken request is lost whole, so a slow link gets small ones."""

    _FIRST = 250_000  # within nginx's default limit of 1 MiB
    _FEWEST = 4096
    _QUICK, _SLOW = 1, 8  # seconds

    def __init__(self) -> None:
        self.values = self._FIRST
        self._ceiling = frame.MAX_SIZE

    def note_duration(self, seconds: float) -> None:
        if seconds < self._QUICK:
            self.values = min(4 * self.values, self._ceiling)
        elif seconds > self._SLOW:
            self.halve(self.values)

    def halve(self, failed: int) -> None:
        self.values = min(max(failed // 2, self._FEWEST), self._ceiling)

    def note_too_large(self, refused: int) -> None:
        self.values = self._ceiling = self._FIRST if refused > self._FIRST else max(refused // 2, 1)


class _Pending(NamedTuple):
    """A request that the next round will answer."""

    connection: Connection
    sent_at: float
    upload: Upload | None = None  # if the request carried the end of one


class HTTPLink:
    """A `Link`."""

    def __init__(self, credentials: Credentials, model: str, name: str, network: Network) -> None:
        self.needs_loop = network.needs_loop
        self._network, self._pool = network, Pool(credentials, network)
        self._path, self._name, self._user = f"/v1/{model}", name, credentials.user
        self.observing = True
        self._source = "model" if credentials.evaluator else "params"
        self.base: Frame | None = None
        self._request_size = RequestSize()
        self._pending: _Pending | None = None

    @property
    def sending(self) -> bool:
        return (pending := self._pending) is not None and pending.upload is not None

    async def info(self, timeout: float = _PATIENCE) -> Info:
        return as_info(await self._pool.answer(await self._pool.request(self._target("info", self._name)), timeout))

    async def newest(self, lineage: str) -> Download:
        download = _Download(self, self._pool, lineage)
        await download.request()
        return download

    async def send(self, upload: Upload, confirm: bool) -> bool:
        await self.unwatch()
        pool, size = self._pool, self._request_size
        while True:
            offset, began = upload.held, time.monotonic()
            count = upload.cut(size.values)
            last, body = offset + count == upload.values.size, upload.body(offset, count, ack=True)
            try:
                if last and not confirm:
                    query = f"next&since={self.base.round}" if self.base else "next"
                    connection = await pool.request(self._target("grad", upload.client, query), body)
                    self._pending = _Pending(connection, time.monotonic(), upload)
                    return False
                connection = await pool.request(self._target("grad", upload.client), body)
                upload.note_answer(await pool.answer(connection, SILENCE))
            except Interrupted as why:
                self._note_broken_upload(count, why)
                raise
            if not last or count == size.values:
                size.note_duration(time.monotonic() - began)
            if last:
                return True

    async def post(self, upload: Upload) -> Receipt | None:
        if (size := upload.values.size) > self._request_size.values:
            await self.send(upload, confirm=True)
            return None
        connection = await self._pool.request(self._target("grad", upload.client), upload.body(0, size, ack=True))
        return partial(self._acknowledgement, connection, SILENCE)

    async def send_nothing(self, client: str, stand_in: bytes = b"[]") -> None:
        connection = await self._pool.request(self._target("grad", client), [stand_in])
        await self._acknowledgement(connection, _PATIENCE)

    async def tell(self, kind: str, body: bytes) -> dict[str, Any]:
        connection = await self._pool.request(self._target(kind, self._name), [body])
        return await self._acknowledgement(connection, SILENCE)

    async def watch(self, lineage: str) -> None:
        """There is nothing to miss: `next_round` asks for the round after a given one."""

    async def next_round(self, after: int, lineage: str, timeout: float) -> Download | NoNews:
        if (pending := self._pending) is None:
            if not timeout:
                return NoNews.QUIET
            connection = await self.get(lineage=lineage, after=after)
            self._pending = pending = _Pending(connection, time.monotonic())
        try:
            return await self._await_answer(pending, after, lineage, timeout)
        except Interrupted as why:
            if upload := pending.upload:
                self._note_broken_upload(upload.values.size - upload.held, why)
            raise

    async def unwatch(self) -> None:
        if pending := self._pending:
            self._pending = None
            pending.connection.close()

    async def rest(self, seconds: float) -> None:
        await self._network.sleep(seconds)
        self._pool.check_open()

    async def close(self) -> None:
        try:
            if (pending := self._pending) and pending.upload:
                await self._confirm(pending.upload)
        finally:
            self._pool.close()
            await self.unwatch()

    async def get(self, headers: str = "", **query: object) -> Connection:
        """Ask for parameters."""
        if self.base:
            query["since"] = self.base.round
        if self.observing:
            query["observe"] = ""
        return await self._pool.request(self._target(self._source, self._name, urlencode(query)), headers=headers)

    async def _acknowledgement(self, connection: Connection, timeout: float) -> dict[str, Any]:
        return as_json(await self._pool.answer(connection, timeout))

    def _target(self, resource: str, client: str, query: str = "") -> str:
        if client != self._user:
            query = f"{query}&client={client}".lstrip("&")
        return f"{self._path}/{resource}?{query}" if query else f"{self._path}/{resource}"

    async def _await_answer(self, pending: _Pending, after: int, lineage: str, timeout: float) -> Download | NoNews:
        connection = pending.connection
        try:
            response = await connection.read_headers(timeout)
        except BaseException as error:
            if timed_out(error) and time.monotonic() - pending.sent_at < SILENCE:
                return NoNews.QUIET
            if isinstance(error, OSError):
                self._pending = None
                self._pool.fail(connection, error)
            raise  # after Ctrl-C the gradient is still under way, and `close` sees to it
        self._pending = None
        if response.status == 204:
            self._pool.release(connection)
            return NoNews.REMINDER
        download = _Download(self, self._pool, lineage)
        if await download.begin(connection) and (download.round > after or download.finished):
            return download
        download.drop()
        return NoNews.REMINDER

    def _note_broken_upload(self, values: int, why: Interrupted) -> None:
        if isinstance(why, TooLargeForProxy):
            self._request_size.note_too_large(values)
        elif not isinstance(why.__cause__, ConnectionRefusedError):
            self._request_size.halve(values)

    async def _confirm(self, upload: Upload) -> None:
        """Wait briefly until the daemon has a gradient: a reverse proxy drops a request whose client has hung up."""
        deadline, delays = time.monotonic() + _CLOSE_TIMEOUT, backoff(0.005, 0.2)
        with contextlib.suppress(Error, Interrupted):
            while time.monotonic() < deadline:
                info = await self.info(_CLOSE_TIMEOUT)
                if info.answered or info.round != upload.round or info.state in ("paused", "finished"):
                    return
                await self.rest(next(delays))


class _Download:
    """A `Download` of one frame that holds the whole vector. It is read into the memory that the caller gets."""

    def __init__(self, link: HTTPLink, pool: Pool, lineage: str) -> None:
        self.lineage = lineage
        self.round, self.finished = 0, False
        self._link, self._pool = link, pool
        self._whole: Frame | None = None
        self._connection: Connection | None = None  # on which the rest is coming
        self._buffer = memoryview(b"")
        self._received = 0
        self._sum = Sum(link.base)

    async def request(self) -> None:
        """Ask for the open round or, after a break, for the rest of this one."""
        if self._received:
            rest = f"Range: bytes={self._received}-\r\n"
            connection = await self._link.get(rest, lineage=self.lineage, round=self.round)
        else:
            connection = await self._link.get(lineage=self.lineage)
        if not await self.begin(connection):
            raise Interrupted("the daemon did not send the parameters")

    async def begin(self, connection: Connection) -> bool:
        """Read the start of a response. False means that it is an acknowledgement, and holds no parameters."""
        response = connection.response
        try:
            if not response.complete:
                await connection.read_body(SILENCE, frame.HEADER_SIZE)
        except BaseException as error:
            self._pool.fail(connection, error)
        start = response.body
        if response.status == 206 and self._received:
            if response.length != len(self._buffer) - self._received:
                connection.close()
                raise Overtaken("stale", "the rest does not fit the parameters")
        elif (
            not response.complete and (length := response.length) and length <= frame.MAX_SIZE and frame.is_frame(start)
        ):
            self._buffer, self._received = np.empty(length, np.uint8).data, 0  # a proxy may have ignored the Range
            self.round, self.finished = frame.peek(start)
            self._sum = Sum(self._link.base)
        else:
            if not isinstance(answer := await self._pool.answer(connection, SILENCE), Frame):
                as_json(answer)
                return False
            self._whole, self.round, self.finished = answer, answer.round, answer.finished
            return True
        self._buffer[self._received : self._received + len(start)] = start
        self._connection, self._received = connection, self._received + len(start)
        return True

    def drop(self) -> None:
        if self._connection:
            self._connection.close()

    async def finish(self) -> Frame:
        if not self._whole and not self._connection:
            await self.request()
        if self._whole:
            return self._sum.resolve(self._whole)
        assert self._connection
        connection, self._connection, buffer = self._connection, None, self._buffer
        try:
            while self._received < len(buffer):
                if frame.is_compressed(buffer):
                    self._sum.add(buffer[frame.HEADER_SIZE : self._received])
                self._received += await connection.read_rest(buffer[self._received :])
        except BaseException as error:
            self._pool.fail(connection, error)
        self._pool.release(connection)
        self._received = 0  # a damaged frame is fetched afresh
        return self._sum.resolve(as_frame(parse(buffer.toreadonly()) or {}))
