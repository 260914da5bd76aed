"""A model reached through a NATS broker."""

import asyncio
import contextlib
import json
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import Any

import numpy as np
from nats.aio.client import Client as Nats
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from .. import frame
from ..compressed import Sum
from ..credentials import Credentials
from ..errors import Interrupted
from ..frame import Frame
from ..messages import Answer, Info, Overtaken, as_frame, as_info, as_json, parse
from ..retry import backoff
from ..upload import Upload
from .link import Download, NoNews, Receipt
from .nats_connection import LOST, Connection, Exchange

# Well below the backlog at which the broker drops messages.
_MAX_BYTES_UNDER_WAY = 2 << 20
_MAX_BACKLOG = 1 << 16  # bytes of publications that may come unasked
_MAX_FRAME_VALUES = 1 << 16
# A gradient that needs several frames is cut so that each fits one of the broker's 64 KiB reads.
_CUT_FRAME_VALUES = 16_000
_FRAMES_PER_ACK = 4  # of float32, or as many bytes in compressed ones


class _Watch:
    """A subscription to `params` that the broker ends after a few messages, so that rounds never queue on a link."""

    def __init__(self, client: Nats, lineage: str, frame_values: int, wake: Callable[[], None]) -> None:
        self.client, self.lineage, self._wake = client, lineage, wake
        self.credit = self.left = max(1, _MAX_BACKLOG // (frame_values * frame.FLOAT32.itemsize))
        self.latest: bytes | None = None
        """The last publication, until it is taken."""
        self._subscription: Subscription | None = None

    @property
    def outrun(self) -> bool:
        """Whether the credit ran out while the caller was away, so that `latest` may be rounds old."""
        return self.credit > 1 and not self.left

    async def start(self, subject: str) -> None:
        try:
            self._subscription = await self.client.subscribe(subject, cb=self._receive)
            await self._subscription.unsubscribe(limit=self.credit)
        except LOST as error:
            raise Interrupted("the connection was lost") from error

    async def stop(self) -> None:
        if self._subscription and self.left:
            with contextlib.suppress(*LOST):
                await self._subscription.unsubscribe()

    async def _receive(self, message: Msg) -> None:
        self.latest, self.left = message.data, self.left - 1
        self._wake()


class _Window:
    """How many bytes to keep under way in one direction.

    About a second's worth keeps a fast link busy, and fills no queue in the broker on a slow one.
    """

    def __init__(self) -> None:
        self.bytes = 0.0  # until a transfer has shown the link's pace

    def note_progress(self, moved: int, seconds: float) -> None:
        self.bytes = min(moved / seconds, _MAX_BYTES_UNDER_WAY)


class NatsLink:
    """A `Link`."""

    needs_loop = True
    sending = False  # a request queues behind the gradient

    def __init__(self, credentials: Credentials, model: str, name: str) -> None:
        self._connection = Connection(credentials, name)
        self._prefix, self._name = f"robustgd.{model}", name
        self.observing = True
        self._source = "model" if credentials.evaluator else "get"
        self._size = self._published_values = 0  # of the model, and of the frame on `params`
        self.base: Frame | None = None
        self._publications = "params"  # the end of their subject
        self._watch: _Watch | None = None
        self._up, self._down = _Window(), _Window()
        self._unconfirmed: Exchange | None = None  # where refusals come, perhaps after the next round has

    async def info(self) -> Info:
        answer = await self._ask("info", self._name, b"")
        info = as_info(answer)
        self._size, self._published_values = info.size, as_json(answer).get("frame_values", _MAX_FRAME_VALUES)
        self._publications = "params.diff" if info.compression else "params"
        return info

    async def newest(self, lineage: str) -> Download:
        count = self._capacity(await self._connection.connected())
        base = self.base
        request = json.dumps({"lineage": lineage, "count": count, "observe": self.observing} | _since(base)).encode()
        return _Download(self, lineage, as_frame(await self._ask(self._source, self._name, request)), base, count)

    async def send(self, upload: Upload, confirm: bool) -> bool:
        client = await self._connection.connected()
        subject, count = self._subject("grad", upload.client), self._frame_values(client, upload)
        # Several frames are always confirmed: nats-py cannot say when they have left, and the caller may then block.
        if count >= upload.values.size and not confirm:
            if self._unconfirmed is None or self._unconfirmed.client is not client:
                self._unconfirmed = await self._connection.exchange()
            await self._unconfirmed.publish(subject, upload.encode(0, count, ack=False))
            await asyncio.sleep(0)  # lets nats-py write it now
            return False
        exchange, self._unconfirmed = await self._connection.exchange(), None
        weight = _FRAMES_PER_ACK * count
        stride = weight * (upload.compression.ratio if upload.compression else 1)
        await self._pipeline(exchange, subject, _batches(upload, count, stride), self._up, weight, upload.note_answer)
        return True

    async def post(self, upload: Upload) -> Receipt | None:
        exchange = await self._connection.exchange()
        count = self._frame_values(exchange.client, upload)
        if count < upload.values.size and upload.values.nbytes > self._up.bytes:
            await self.send(upload, confirm=True)
            return None
        subject, offsets = self._subject("grad", upload.client), range(0, upload.values.size, count)
        for offset in offsets:
            await exchange.publish(subject, upload.encode(offset, count, ack=offset == offsets[-1]))
        await asyncio.sleep(0)  # lets nats-py write it before the next is made

        async def receipt() -> None:
            as_json(await self._connection.answer(exchange))

        return receipt

    async def send_nothing(self, client: str, stand_in: bytes = b"[]") -> None:
        as_json(await self._ask("grad", client, stand_in))

    async def tell(self, kind: str, body: bytes) -> dict[str, Any]:
        return as_json(await self._ask(kind, self._name, body))

    async def watch(self, lineage: str) -> None:
        client, watch = await self._connection.connected(), self._watch
        if watch and (watch.client, watch.lineage) == (client, lineage) and (watch.left > 1 or watch.credit == 1):
            return
        await self._stop_watching()
        if self._can_subscribe(client):
            watch = _Watch(client, lineage, min(self._size, self._published_values), self._connection.wake)
            await watch.start(f"{self._prefix}.{self._publications}")
            self._watch = watch

    async def next_round(self, after: int, lineage: str, timeout: float) -> Download | NoNews:
        connection, watch, exchange = self._connection, self._watch, self._unconfirmed
        if watch is None:
            return await self._poll(after, lineage, timeout)

        def news() -> object:
            return watch.latest or (exchange and exchange.answers) or connection.client is not watch.client

        if not await connection.wait(news, timeout):
            return NoNews.QUIET
        await self._raise_refusal()
        data, watch.latest = watch.latest, None
        if not watch.left:
            self._watch = None
        first = parse(data) if data and not watch.outrun else None
        if isinstance(first, Frame) and (first.round > after or first.finished):
            return _Download(self, watch.lineage, first, self.base, self._published_values)
        return NoNews.REMINDER

    async def unwatch(self) -> None:
        if self._watch and self._watch.left > 1:
            self._watch.latest = None  # small rounds would feel a new subscription
        else:
            await self._stop_watching()

    async def rest(self, seconds: float) -> None:
        connection, client, watch = self._connection, self._connection.client, self._watch
        left = watch and watch.left
        await connection.wait(lambda: connection.client is not client or (watch and watch.left != left), seconds)

    async def close(self) -> None:
        await self._connection.close()

    async def get(self, requests: Iterable[bytes], values_each: int, take: Callable[[Answer], None]) -> None:
        """Ask for many frames of parameters."""
        exchange, subject = await self._connection.exchange(), self._subject(self._source, self._name)
        await self._pipeline(exchange, subject, ([request] for request in requests), self._down, values_each, take)

    async def _stop_watching(self) -> None:
        watch, self._watch = self._watch, None
        if watch:
            await watch.stop()

    def _capacity(self, client: Nats) -> int:
        """The most values in a frame that passes both our broker and the daemon's."""
        return min(frame.capacity(client.max_payload), self._published_values)

    def _frame_values(self, client: Nats, upload: Upload) -> int:
        """Return how many of a gradient's values go in each frame."""
        count = self._capacity(client) >> self._connection.payload_violations or 1
        return count if count >= upload.values.size else min(count, _CUT_FRAME_VALUES)

    def _can_subscribe(self, client: Nats) -> bool:
        """A publication beyond a leaf node's payload limit would close that node's link to its hub."""
        return min(self._size, self._published_values) <= self._capacity(client)

    async def _poll(self, after: int, lineage: str, timeout: float) -> NoNews:
        """Wait for the next round without a subscription."""
        if self._can_subscribe(await self._connection.connected()):
            return NoNews.REMINDER  # the last one is spent
        deadline, delays = time.monotonic() + timeout, backoff(0.01, 1)
        while time.monotonic() < deadline:
            await self.rest(next(delays))
            info = await self.info()
            await self._raise_refusal()
            if (info.round, info.lineage) != (after, lineage) or info.finished:
                break
        return NoNews.QUIET

    async def _raise_refusal(self) -> None:
        if (exchange := self._unconfirmed) and exchange.answers:
            as_json(await self._connection.answer(exchange))

    def _subject(self, kind: str, client: str) -> str:
        return f"{self._prefix}.{kind}.{client}"

    async def _ask(self, kind: str, client: str, payload: bytes) -> Answer:
        exchange = await self._connection.exchange()
        await exchange.publish(self._subject(kind, client), payload)
        return await self._connection.answer(exchange)

    async def _pipeline(
        self,
        exchange: Exchange,
        subject: str,
        requests: Iterable[Iterable[bytes]],
        window: _Window,
        values_each: int,
        take: Callable[[Answer], None],
    ) -> None:
        """Send requests, each of some messages with one answer, and `take` the answers."""
        connection, bytes_each = self._connection, values_each * frame.FLOAT32.itemsize
        began, sent, answered = time.perf_counter(), 0, 0

        async def take_one() -> None:
            nonlocal answered
            take(await connection.answer(exchange))
            answered += 1
            window.note_progress(answered * bytes_each, time.perf_counter() - began)

        try:
            for request in requests:
                for message in request:
                    await exchange.publish(subject, message)
                sent += 1
                # Answers that are here already are taken first, so that the next requests go out in one write.
                while sent > answered and ((sent - answered) * bytes_each >= window.bytes or exchange.answers):
                    await take_one()
            while sent > answered:
                await take_one()
        except BaseException:
            window.bytes = 0
            raise


def _since(base: Frame | None) -> dict[str, int]:
    return {"since": base.round} if base else {}


def _batches(upload: Upload, count: int, stride: int) -> Iterator[Iterator[bytes]]:
    """Frame what the daemon does not hold yet. The last frame of each batch asks for an acknowledgement."""
    size, held = upload.values.size, upload.held
    if held:
        # The daemon may hold more. Only the answer to a lone frame says how much, since later frames may be taken.
        yield iter([upload.encode(held, count, ack=True)])
        held += count
    for start in range(held, size, stride):
        offsets = range(start, min(start + stride, size), count)
        yield map(upload.encode, offsets, repeat(count), map(offsets[-1].__eq__, offsets))


class _Download:
    """A `Download` that fetches the frames after the first. It keeps to its round, even if later ones open."""

    def __init__(self, link: NatsLink, lineage: str, first: Frame, base: Frame | None, count: int) -> None:
        """`count` is the most values that the first frame could have held as float32."""
        self.lineage = lineage
        self._link, self._first = link, first
        self._base, self._count = (base, count) if first.compressed else (None, first.values.size)
        self._missing: set[int] = set()  # the offsets of frames
        self._vector = first.values

    def _begin(self) -> None:
        self._first = first = Sum(self._base).resolve(self._first)
        self._missing = set(range(first.values.size, first.total, first.values.size))
        self._vector = first.values
        if self._missing:
            self._vector = np.empty(first.total, frame.FLOAT32)
            self._vector[: first.values.size] = first.values

    async def finish(self) -> Frame:
        if self._vector is self._first.values:
            self._begin()
        first, count = self._first, self._count
        if self._missing:
            request = {"lineage": self.lineage, "round": first.round, "count": count, "observe": self._link.observing}
            opening = json.dumps(request | _since(self._base)).encode().removesuffix(b"}")
            requests = (b'%b, "offset": %d}' % (opening, offset) for offset in sorted(self._missing))
            await self._link.get(requests, count, self._place)
            first = first._replace(values=self._vector)
        first.values.flags.writeable = False
        return first

    def _place(self, answer: Answer) -> None:
        first, part = self._first, as_frame(answer)
        if part.compressed:
            part = Sum(self._base, part.offset).resolve(part)
        expected = first.round, first.total, first.finished, min(first.values.size, first.total - part.offset)
        if part.offset not in self._missing or (part.round, part.total, part.finished, part.values.size) != expected:
            raise Overtaken("stale", "the frame belongs to other parameters")
        self._missing.remove(part.offset)
        self._vector[part.offset : part.offset + part.values.size] = part.values
