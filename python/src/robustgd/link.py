"""A NATS connection that comes back for ever, and never delivers a message late."""

import asyncio
import contextlib
import itertools
import logging
import math
import random
import secrets
import ssl
import weakref
from collections import deque
from collections.abc import Callable, Iterator

import nats.errors
from nats.aio.client import Client as Nats
from nats.aio.msg import Msg

from .credentials import Credentials
from .errors import AccessError, Closed, Error, Interrupted

log = logging.getLogger("robustgd")

# All times are in seconds.
_CONNECT_TIMEOUT = 15
_FLUSH_TIMEOUT = 2
_PING_INTERVAL = 30
_RECONNECT_DELAYS = 0.1, 5
_SHORT_LIFE = 10
_FIRST_PATIENCE, _LONGEST_PATIENCE = 30.0, 120.0  # on a link that is slower still, the pings end the connection
# A broker that is starting may not know its users yet, so credentials that have worked get several tries.
_REJECTIONS_BORNE = 5

# asyncio allocates 256 KB for each read, and glibc serves that with three system calls and fresh pages until it has
# once freed a larger block. This frees one, untouched.
bytes(16 << 20)


def backoff(first: float, longest: float) -> Iterator[float]:
    """Delays that double, with jitter so that a fleet does not come back in step."""
    while True:
        yield first * random.uniform(0.75, 1)
        first = min(2 * first, longest)


class Exchange:
    """Requests on one connection that share a reply-to, and their answers. None stands for "nobody listens"."""

    def __init__(self, connection: Nats, inbox: str) -> None:
        self.connection = connection
        self.inbox = inbox
        self.answers: deque[bytes | None] = deque()

    async def publish(self, subject: str, payload: bytes) -> None:
        try:
            await self.connection.publish(subject, payload, self.inbox)
        except (nats.errors.Error, OSError) as error:
            raise Interrupted("the connection was lost") from error


class Link:
    """Keeps one subject and an inbox subscribed.

    `on_message` gets each message on the subject, and `on_gap` is called when some may have been missed.
    nats-py's own reconnection is off: it gives up on some errors, and sends on a new connection what was
    queued for the old one, which may concern parameters that no longer exist.
    """

    def __init__(
        self,
        credentials: Credentials,
        name: str,
        subject: str,
        on_message: Callable[[bytes], None],
        on_gap: Callable[[], None],
    ) -> None:
        self._credentials = credentials
        self._subject, self._on_message, self._on_gap = subject, on_message, on_gap
        self._inbox = f"_INBOX.{credentials.user or name}.{secrets.token_hex(4)}"
        self._serials = itertools.count()
        self._exchanges: weakref.WeakValueDictionary[str, Exchange] = weakref.WeakValueDictionary()
        self._waiters: list[asyncio.Future[None]] = []
        self._connection: Nats | None = None
        self._maintainer: asyncio.Task[None] | None = None
        self._failure: Error | None = None
        self._patience = _FIRST_PATIENCE
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf

    async def exchange(self) -> Exchange:
        """Wait for a connection, and start an exchange on it."""
        while (connection := self._connection) is None or self._failure:
            if not self._maintainer and not self._failure:
                self._maintainer = asyncio.create_task(self._maintain())
                self._maintainer.add_done_callback(self._on_maintainer_end)
            await self.wait(lambda: self._connection, math.inf)
        exchange = Exchange(connection, f"{self._inbox}.{next(self._serials)}")
        self._exchanges[exchange.inbox] = exchange
        return exchange

    async def answer(self, exchange: Exchange) -> bytes:
        """Wait for the next answer of an exchange."""
        if not await self.wait(lambda: exchange.answers or self._connection is not exchange.connection, self._patience):
            self._patience = min(2 * self._patience, _LONGEST_PATIENCE)  # the link may just be that slow
            raise Interrupted("the daemon does not answer")
        if not exchange.answers:
            raise Interrupted("the connection was lost")
        if (answer := exchange.answers.popleft()) is None:
            raise Interrupted(f"no daemon serves this model at {self._credentials.address}")
        return answer

    async def wait(self, ready: Callable[[], object], timeout: float) -> bool:
        """Wait until `ready`, which is tested after every event on the link. False means that time ran out."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while not self._failure:
            if ready():
                return True
            if loop.time() >= deadline:
                return False
            self._waiters.append(waiter := loop.create_future())
            if deadline < self._alarm_at:  # one timer serves many quick waits
                if self._alarm:
                    self._alarm.cancel()
                self._alarm_at, self._alarm = deadline, loop.call_at(deadline, self._ring)
            await waiter
        raise self._failure

    async def catch_up(self) -> None:
        """Take in every message that the broker has sent so far, and hand it every one that is queued."""
        if self._connection:
            with contextlib.suppress(nats.errors.Error, OSError):
                await self._connection.flush(_FLUSH_TIMEOUT)

    async def close(self) -> None:
        self._fail(Closed())
        await self.catch_up()
        if self._maintainer:
            self._maintainer.cancel()
            await asyncio.wait([self._maintainer])

    def _ring(self) -> None:
        self._alarm_at = math.inf
        self._wake()

    def _wake(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    def _fail(self, failure: Error) -> None:
        self._failure = self._failure or failure
        self._wake()

    def _on_maintainer_end(self, maintainer: asyncio.Task[None]) -> None:
        if not maintainer.cancelled() and (cause := maintainer.exception()):
            failure = Error(f"cannot go on connecting to {self._credentials.address}: {cause!r}")
            failure.__cause__ = cause
            self._fail(failure)

    async def _maintain(self) -> None:
        delays = backoff(*_RECONNECT_DELAYS)
        rejections_left, short_lives = 0, 0
        reported: dict[str, str] = {}
        while not self._failure:
            address = self._credentials.address
            try:
                lasted = await self._connect_and_hold()
            except (nats.errors.Error, OSError) as cause:
                if rejection := self._as_rejection(cause):
                    rejections_left -= 1
                    if rejections_left < 0:
                        self._fail(rejection)
                elif (reason := str(cause) or type(cause).__name__) != reported.get(address):
                    log.warning("cannot reach %s (%s); trying again", address, reason)
                    reported[address] = reason
            else:
                rejections_left, reported = _REJECTIONS_BORNE, {}
                short_lives += 1
                if lasted > _SHORT_LIFE:
                    short_lives, delays = 0, backoff(*_RECONNECT_DELAYS)
                hint = ". Does another process use these credentials?" if short_lives >= 3 else ""
                log.warning("lost the connection to %s; reconnecting%s", address, hint)
            self._credentials = self._credentials.for_next_server()
            await asyncio.sleep(next(delays))

    async def _connect_and_hold(self) -> float:
        """Offer a new connection until it is lost, and return how long it lasted."""
        loop = asyncio.get_running_loop()
        connection, lost = Nats(), loop.create_future()
        try:
            await self._connect(connection, lost)
            log.info("connected to %s", self._credentials.address)
            began, self._connection = loop.time(), connection
            self._wake()
            # Towards a dead peer nats-py can hang before it calls back, so look at intervals too.
            while connection.is_connected:
                await asyncio.wait([lost], timeout=_PING_INTERVAL)
            return loop.time() - began
        finally:
            self._connection = None
            self._on_gap()
            self._wake()
            with contextlib.suppress(nats.errors.Error, OSError):
                await asyncio.wait_for(connection.close(), _FLUSH_TIMEOUT)

    async def _connect(self, connection: Nats, lost: asyncio.Future[None]) -> None:
        async def on_error(error: Exception) -> None:
            if "permissions violation" in str(error):
                self._fail(
                    AccessError(
                        f"the broker does not let {self._credentials.user} do this ({error}): "
                        'check the model, the name, and the --role and --model given to "robustgd client add"'
                    )
                )
            elif dialling:
                raise error  # or nats-py would dial again by itself, and then hide the cause

        async def on_closed() -> None:
            if not lost.done():
                lost.set_result(None)

        dialling = True
        try:
            await connection.connect(
                self._credentials.urls[0],
                user=self._credentials.user,
                password=self._credentials.password,
                tls=self._credentials.tls,
                allow_reconnect=False,
                pending_size=0,
                connect_timeout=_CONNECT_TIMEOUT,
                ping_interval=_PING_INTERVAL,
                error_cb=on_error,
                closed_cb=on_closed,
            )
        finally:
            dialling = False
        await connection.subscribe(self._subject, cb=self._receive)
        await connection.subscribe(f"{self._inbox}.*", cb=self._receive_answer)

    def _as_rejection(self, cause: Exception) -> AccessError | None:
        address, user = self._credentials.address, self._credentials.user
        if isinstance(cause, ssl.SSLCertVerificationError):
            return AccessError(
                f"the certificate of {address} cannot be trusted ({cause.verify_message}): the credentials need "
                "this daemon's \"ca\", and the url a host in the daemon's `advertise`"
            )
        if isinstance(cause, nats.errors.SecureConnWantedError):
            return AccessError(f"the credentials ask for TLS, but {address} does not offer it")
        if "authorization violation" not in str(cause).lower():
            return None
        if user is None:
            return AccessError(f'{address} needs credentials: pass the output of "robustgd client add" as creds=')
        return AccessError(f"{address} refuses the credentials of {user}: they are wrong, revoked or rotated")

    async def _receive(self, message: Msg) -> None:
        self._on_message(message.data)
        self._wake()

    async def _receive_answer(self, message: Msg) -> None:
        if exchange := self._exchanges.get(message.subject):
            exchange.answers.append(message.data or None)  # the broker's "no responders" has no body
            self._wake()
