"""A NATS connection that comes back for ever, and never delivers a message late."""

import asyncio
import contextlib
import itertools
import math
import secrets
import weakref
from collections import deque
from collections.abc import Callable

import nats.errors
from nats.aio.client import Client as Nats
from nats.aio.client import RawCredentials
from nats.aio.msg import Msg

from .. import messages
from ..credentials import Credentials
from ..errors import AccessError, Closed, Error, Interrupted
from ..messages import Answer
from ..retry import backoff, log
from .servers import CONNECT_TIMEOUT, Servers

LOST = nats.errors.Error, OSError
"""What nats-py raises on a connection that has ended."""

# All times are in seconds.
_CLOSE_TIMEOUT = 2
_PING_INTERVAL = 30
_RECONNECT_DELAYS = 0.1, 2
_SHORT_LIFE = 10
_PATIENCE = 2  # for an answer, on a link with nothing else under way
_DRAIN_TIMEOUT = 600  # a backstop: missed pings end a dead connection sooner


class _Client(Nats):
    async def _close(self, status: int, do_cbs: bool = True) -> None:
        """Drop what is unsent. nats-py would write it to the broken socket, and fail before it has cleaned up."""
        self._pending, self._pending_data_size = [], 0
        await super()._close(status, do_cbs)


class Exchange:
    """Requests on one connection that share a reply-to, and their answers."""

    def __init__(self, client: Nats, inbox: str) -> None:
        self.client = client
        self.inbox = inbox
        self.answers: deque[Answer | Interrupted] = deque()

    async def publish(self, subject: str, payload: bytes) -> None:
        try:
            await self.client.publish(subject, payload, self.inbox)
        except LOST as error:
            raise Interrupted("the connection was lost") from error


class Connection:
    """Keeps a client of the broker connected, with an inbox subscribed.

    nats-py's own reconnection is off: it gives up on some errors, and sends on a new connection what was
    queued for the old one.
    """

    def __init__(self, credentials: Credentials, name: str) -> None:
        self.client: Nats | None = None
        """The connection of the moment."""
        self.payload_violations = 0
        """How often the broker hung up on a message as too large, although it had announced a higher limit."""
        self._credentials = credentials
        self._servers = Servers(credentials)
        self._inbox = f"_INBOX.{credentials.user or name}.{secrets.token_hex(4)}"
        self._serials = itertools.count()
        self._exchanges: weakref.WeakValueDictionary[str, Exchange] = weakref.WeakValueDictionary()
        self._waiters: list[asyncio.Future[None]] = []
        self._maintainer: asyncio.Task[None] | None = None
        self._failure: Error | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf

    async def connected(self) -> Nats:
        while (client := self.client) is None or self._failure:
            if not self._maintainer and not self._failure:
                self._maintainer = asyncio.create_task(self._maintain())
                self._maintainer.add_done_callback(self._on_maintainer_end)
            await self.wait(lambda: self.client, math.inf)
        return client

    async def exchange(self) -> Exchange:
        """Wait for a connection, and start an exchange on it."""
        exchange = Exchange(await self.connected(), f"{self._inbox}.{next(self._serials)}")
        self._exchanges[exchange.inbox] = exchange
        return exchange

    async def answer(self, exchange: Exchange) -> Answer:
        """Wait for the next answer of an exchange."""

        def settled() -> object:
            return exchange.answers or self.client is not exchange.client

        if not await self.wait(settled, _PATIENCE):
            # A slow link looks like a loss, and asking again would slow it further. A ping queues behind all that
            # is under way in both directions, so only silence after its pong means a loss.
            pong = asyncio.create_task(_flush(exchange.client, _DRAIN_TIMEOUT))
            pong.add_done_callback(self.wake)
            try:
                await self.wait(lambda: settled() or pong.done(), math.inf)
            finally:
                pong.cancel()
            if not await self.wait(settled, _PATIENCE):
                raise Interrupted("the broker is up, but the daemon does not answer")
        if not exchange.answers:
            raise Interrupted("the connection was lost")
        if isinstance(answer := exchange.answers.popleft(), Interrupted):
            raise answer
        return answer

    async def wait(self, ready: Callable[[], object], timeout: float) -> bool:
        """Wait until `ready`, which is tested after every `wake`. False means that time ran out."""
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

    def wake(self, _done: object = None) -> None:
        """Have every `wait` test its condition. It also serves as a future's callback."""
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def close(self) -> None:
        self._fail(Closed())
        if self.client:
            await _flush(self.client, _CLOSE_TIMEOUT)
        if self._maintainer:
            self._maintainer.cancel()
            await asyncio.wait([self._maintainer])

    def _ring(self) -> None:
        self._alarm_at = math.inf
        self.wake()

    def _fail(self, failure: Error) -> None:
        self._failure = self._failure or failure
        self.wake()

    def _on_maintainer_end(self, maintainer: asyncio.Task[None]) -> None:
        if maintainer.cancelled() or (cause := maintainer.exception()) is None:
            return
        if not isinstance(failure := cause, Error):
            failure = Error(f"cannot go on connecting to {self._servers.address}: {cause!r}")
            failure.__cause__ = cause
        self._fail(failure)

    async def _maintain(self) -> None:
        servers, delays, short_lives = self._servers, backoff(*_RECONNECT_DELAYS), 0
        while not self._failure:
            client = _Client()
            try:
                lasted = await self._connect_and_hold(client)
            except LOST as cause:
                self._note_failure(cause)
            else:
                short_lives += 1
                if lasted > _SHORT_LIFE:
                    short_lives, delays = 0, backoff(*_RECONNECT_DELAYS)
                cause_text = f" ({client.last_error})" if client.last_error else ""
                hint = ". Does another process use these credentials?" if short_lives >= 3 else ""
                log.warning("lost the connection to %s%s; reconnecting%s", servers.address, cause_text, hint)
            servers.move_on()
            await asyncio.sleep(next(delays))

    def _note_failure(self, cause: Exception) -> None:
        servers, http = self._servers, self._credentials.http
        if isinstance(cause, nats.errors.SecureConnWantedError):
            servers.note_rejection(f"the credentials ask for TLS, but {servers.address} does not offer it")
        elif "authorization violation" in str(cause).lower():
            servers.note_wrong_credentials()
        else:
            servers.note_failure(cause, f'. If a firewall is in the way, try url="{http}"' if http else "")

    async def _connect_and_hold(self, client: Nats) -> float:
        """Offer a new connection until it is lost, and return how long it lasted."""
        loop = asyncio.get_running_loop()
        lost = loop.create_future()
        try:
            await self._connect(client, lost)
            log.info("connected to %s", self._servers.address)
            self._servers.note_login()
            began, self.client = loop.time(), client
            self.wake()
            # Towards a dead peer nats-py can hang before it calls back, so look at intervals too.
            while client.is_connected:
                await asyncio.wait([lost], timeout=_PATIENCE)
            self.payload_violations += "maximum payload" in str(client.last_error).lower()
            return loop.time() - began
        finally:
            self.client = None
            self.wake()
            with contextlib.suppress(*LOST):
                await asyncio.wait_for(client.close(), _CLOSE_TIMEOUT)

    async def _connect(self, client: Nats, lost: asyncio.Future[None]) -> None:
        async def on_error(error: Exception) -> None:
            if "permissions violation" in str(error):
                self._fail(self._servers.forbidden(error))
            elif dialling:
                raise error  # or nats-py would dial again by itself, and then hide the cause

        async def on_closed() -> None:
            if not lost.done():
                lost.set_result(None)

        credentials, dialling = self._credentials, True
        try:
            await client.connect(
                self._servers.url,
                user=None if credentials.nats_creds else credentials.user,
                password=None if credentials.nats_creds else credentials.password,
                user_credentials=RawCredentials(credentials.nats_creds) if credentials.nats_creds else None,
                tls=credentials.tls,
                tls_handshake_first=credentials.handshake_first,
                allow_reconnect=False,
                pending_size=0,
                connect_timeout=CONNECT_TIMEOUT,
                ping_interval=_PING_INTERVAL,
                error_cb=on_error,
                closed_cb=on_closed,
                skip_subject_validation=True,  # the names in them have been checked
            )
        except ModuleNotFoundError as error:
            raise AccessError(f'"nats_creds" needs another package: pip install {error.name}') from error
        finally:
            dialling = False
        await client.subscribe(f"{self._inbox}.*", cb=self._receive_answer)

    async def _receive_answer(self, message: Msg) -> None:
        if (exchange := self._exchanges.get(message.subject)) is None:
            return
        try:
            if not message.data:  # the broker's "no responders"
                raise Interrupted(f"no daemon serves this model at {self._servers.address}")
            if answer := messages.parse(message.data):
                exchange.answers.append(answer)
        except Interrupted as why:
            exchange.answers.append(why)
        self.wake()


async def _flush(client: Nats, timeout: int) -> None:
    """Wait until the broker has all that was sent, and the client all that the broker had queued by then."""
    with contextlib.suppress(*LOST):
        await client.flush(timeout)
