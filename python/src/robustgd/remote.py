"""One model of a daemon: its parameters, its state, and the way to hand it a gradient."""

import asyncio
import json
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import credentials, frame
from .errors import Interrupted, Refused
from .frame import Frame, Vector
from .link import Exchange, Link, backoff, log
from .parameters import Parameters, Tensor

T = TypeVar("T")

INVALID = frozenset({"malformed", "wrong_size", "non_finite", "too_large"})
_TRY_AGAIN = frozenset({"busy", "checksum", "out_of_order"})
# Well below the backlog at which the broker drops messages.
_MAX_BYTES_UNDER_WAY = 2 << 20
# A gradient that needs several frames is cut so that each fits one of the broker's 64 KiB reads.
_FRAME_VALUES = 16_000
_FRAMES_PER_ACK = 4


class Info(NamedTuple):
    round: int
    state: str
    have: int
    need: int
    answered: bool
    max_staleness: int
    lineage: str


@dataclass
class Upload:
    """A client's gradient for a round."""

    client: str
    round: int
    values: Vector
    loss: float = math.nan
    held: int = 0  # values that the daemon has acknowledged

    def frame(self, offset: int, count: int, ack: bool) -> bytes:
        return Frame(
            self.round, self.values.size, offset, self.values[offset : offset + count], self.loss, ack
        ).encode()

    def batches(self, capacity: int) -> Iterator[list[bytes]]:
        """Frame what the daemon does not hold yet. The last frame of each batch asks for an acknowledgement."""
        size = self.values.size
        count = size if size <= capacity else min(capacity, _FRAME_VALUES)
        for start in range(self.held, size, stride := count * _FRAMES_PER_ACK):
            offsets = range(start, min(start + stride, size), count)
            yield [self.frame(offset, count, ack=offset == offsets[-1]) for offset in offsets]

    def note_answer(self, data: bytes) -> None:
        """Note where to go on, and raise the answer if it is a refusal."""
        answer = _parse(data)
        # Until the first acknowledgement, what the daemon holds may be part of an earlier gradient.
        if "code" not in answer or self.held:
            self.held = answer.get("received", 0) % self.values.size
        _unless_refused(answer)


class _Download(NamedTuple):
    """Parameters under way."""

    lineage: str
    round: int
    vector: Vector
    missing: set[int]  # the offsets of frames


def read_answer(data: bytes) -> Any:
    """Return the JSON of an answer, or raise the refusal that it holds."""
    return _unless_refused(_parse(data))


def _parse(data: bytes) -> Any:
    try:
        return json.loads(data)
    except ValueError as error:
        raise Interrupted("an answer was damaged") from error


def _unless_refused(answer: Any) -> Any:
    if "code" in answer:
        raise Refused(answer["code"], answer["message"])
    return answer


class Remote:
    """Its coroutines raise Interrupted when they are worth calling again; `persist` does that."""

    def __init__(self, model: str, creds: credentials.Source | None, url: str | None, name: str | None) -> None:
        access = credentials.read(creds, url)
        self.name = credentials.checked_name("client", name or access.user or f"python-{secrets.token_hex(4)}")
        self._prefix = f"robustgd.{credentials.checked_name('model', model)}"
        self.link = Link(access, self.name, f"{self._prefix}.params", self._note_publication, self._note_gap)
        self.head: Frame | None = None
        """The first frame of the newest parameters, if it is known."""
        self.history = 0
        """Rises at each sign that `lineage` may have changed."""
        self.lineage = ""
        """The daemon's, as last heard. Within one, a round's number stands for one set of parameters."""
        self.in_one_frame = False
        """Whether a publication shows all of the parameters."""
        self._broken_off: _Download | None = None
        self._last_head: Frame | None = None
        self._layout: tuple[Tensor, ...] = ()
        self._layout_history = -1
        self._reported: str | None = None

    async def persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Call `attempt` until it is not interrupted."""
        delays = backoff(0.02, 5)
        while True:
            try:
                return await attempt()
            except Interrupted as why:
                self.report(f"{why}; trying again")
                await self.rest(next(delays))

    async def rest(self, seconds: float) -> None:
        """Sleep, but no longer than until the daemon publishes."""
        head = self.head
        await self.link.wait(lambda: self.head is not head, seconds)

    def expect_history(self, history: int) -> None:
        if history != self.history:
            raise Interrupted("the daemon may have restarted")

    def report(self, news: str) -> None:
        """Log what holds this client up, once for each change."""
        if news != self._reported:
            self._reported = news
            log.warning("%s: %s", self.name, news)

    async def info(self) -> Info:
        """Ask where the daemon stands. The answer is as new as `history`."""
        while True:
            history = self.history
            try:
                info = read_answer(await self._ask("info", self.name, b""))
            except Refused as why:
                raise self._as_interruption(why) from None
            if history == self.history:
                break
        if info["lineage"] != self.lineage:
            self.lineage = info["lineage"]
            self._note_gap()
        if self._layout_history != self.history:
            self._layout = tuple(Tensor(t["name"], tuple(t["shape"]), t["offset"]) for t in info["tensors"])
            self._layout_history = self.history
        return Info(*(info[key] for key in Info._fields))

    async def newest(self) -> Frame:
        """Return `head`, asking for it if need be."""
        if self.head is None:
            first = self._read_frame(await self._ask("get", self.name, b""))
            return self.head or self._note_head(first)  # a publication that came meanwhile may be newer
        return self.head

    async def download(self) -> Parameters:
        """Return the whole of the newest parameters."""
        while True:
            if self._layout_history != self.history:
                await self.info()
            history, head = self.history, await self.newest()
            self.in_one_frame = head.values.size == head.total
            values = head.values if self.in_one_frame else await self._pull(head)
            if values is not None and history == self.history == self._layout_history:
                return Parameters(head.round, values, self._layout)

    async def upload(self, upload: Upload, history: int) -> None:
        """Hand over a gradient, waiting while the daemon is busy or paused. Raise any other refusal.

        `history` is that in which the gradient's parameters were last seen to be the daemon's.
        """
        delays = backoff(0.05, 2)
        while True:
            exchange = await self.link.exchange()
            self.expect_history(history)
            subject = self._subject("grad", upload.client)
            batches = upload.batches(frame.capacity(exchange.connection.max_payload))
            try:
                return await self._pipeline(
                    exchange, subject, batches, _FRAMES_PER_ACK * _FRAME_VALUES, upload.note_answer
                )
            except Refused as why:
                if why.code == "paused":
                    await self.wait_while_paused()
                elif why.code in _TRY_AGAIN:
                    await self.rest(next(delays))
                else:
                    raise

    async def post(self, upload: Upload) -> Exchange | None:
        """Send a gradient unacknowledged, if it fits in one frame. A refusal will appear in the exchange."""
        exchange = await self.link.exchange()
        if upload.values.size > frame.capacity(exchange.connection.max_payload):
            return None
        await exchange.publish(self._subject("grad", upload.client), upload.frame(0, upload.values.size, ack=False))
        await asyncio.sleep(0)  # lets nats-py write it now, since the caller may go on to block
        return exchange

    async def send_nothing(self, client: str) -> None:
        """Send a gradient of no values, so that the daemon's refusal goes on the client's record."""
        read_answer(await self._ask("grad", client, b"[]"))

    async def wait_while_paused(self) -> None:
        delays = backoff(0.1, 5)
        while (info := await self.info()).state == "paused":
            self.report_wait(info)
            await self.rest(next(delays))

    def report_wait(self, info: Info, remarkable: bool = True) -> None:
        if info.state == "paused":
            self.report(f"round {info.round} is paused until the operator resumes it")
        elif info.state == "waiting" and remarkable:
            self.report(f"round {info.round} is waiting for clients: it has {info.have} of {info.need}")
        else:
            log.info("%s: round %d has %d gradients, and is waiting for more", self.name, info.round, info.have)

    def _subject(self, kind: str, client: str) -> str:
        return f"{self._prefix}.{kind}.{client}"

    async def _ask(self, kind: str, client: str, payload: bytes) -> bytes:
        exchange = await self.link.exchange()
        await exchange.publish(self._subject(kind, client), payload)
        return await self.link.answer(exchange)

    async def _pull(self, head: Frame) -> Vector | None:
        """Fetch what follows `head`. None means that its round has passed."""
        count = head.values.size
        download, self._broken_off = self._broken_off, None
        if download is None or (download.lineage, download.round) != (self.lineage, head.round):
            missing = set(range(count, head.total, count))
            download = _Download(self.lineage, head.round, np.empty(head.total, frame.FLOAT32), missing)
        vector, missing = download.vector, download.missing
        vector[:count] = head.values

        def place(data: bytes) -> None:
            part = self._read_frame(data)
            expected = (head.round, head.total, min(count, head.total - part.offset))
            if part.offset not in missing or (part.round, part.total, part.values.size) != expected:
                raise Refused("stale", "the frame belongs to other parameters")
            missing.remove(part.offset)
            vector[part.offset : part.offset + count] = part.values

        requests = ([b'{"round":%d,"offset":%d}' % (head.round, offset)] for offset in sorted(missing))
        try:
            await self._pipeline(await self.link.exchange(), self._subject("get", self.name), requests, count, place)
        except Interrupted:
            self._broken_off = download
            raise
        except Refused as why:
            if why.code not in ("stale", "future"):
                raise
            if self.head is head:
                self.head = None
            return None
        vector.flags.writeable = False
        return vector

    async def _pipeline(
        self,
        exchange: Exchange,
        subject: str,
        requests: Iterable[list[bytes]],
        values_each: int,
        take: Callable[[bytes], object],
    ) -> None:
        """Send requests, each of some messages with one answer, and `take` the answers.

        About a second's worth is kept in flight, so a fast link stays busy and a slow one fills no queue in the broker.
        """
        began, sent, answered, window = time.perf_counter(), 0, 0, 1.0
        widest = _MAX_BYTES_UNDER_WAY // (values_each * frame.FLOAT32.itemsize)
        for request in requests:
            for message in request:
                await exchange.publish(subject, message)
            sent += 1
            # Answers that are here already are taken first, so that the next requests go out in one write.
            while sent - answered >= window or exchange.answers:
                take(await self.link.answer(exchange))
                answered += 1
                window = min(answered / (time.perf_counter() - began), widest)
        for _ in range(sent - answered):
            take(await self.link.answer(exchange))

    def _read_frame(self, data: bytes) -> Frame:
        try:
            if not data.startswith(frame.MAGIC):
                read_answer(data)
            return frame.decode(data)
        except Refused as why:
            raise self._as_interruption(why) from None
        except ValueError as error:
            raise Interrupted(str(error)) from error

    @staticmethod
    def _as_interruption(why: Refused) -> Exception:
        return Interrupted(why.message) if why.code in _TRY_AGAIN else why

    def _note_publication(self, data: bytes) -> None:
        try:
            self._note_head(frame.decode(data))
        except ValueError:
            self._note_gap()

    def _note_head(self, head: Frame) -> Frame:
        last, self._last_head, self.head = self._last_head, head, head
        if last and head.round <= last.round:
            repeated = head.round == last.round and np.array_equal(head.values, last.values)
            self.history += not repeated
        return head

    def _note_gap(self) -> None:
        self.head = None
        self.history += 1
