"""A NATS connection that comes back for ever, and never delivers a message late."""

import itertools
import math
import secrets
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence

from .. import messages
from ..credentials import Credentials
from ..errors import AccessError, Closed, Error, Interrupted
from ..frame import Bytes
from ..messages import Answer
from ..retry import backoff, log
from .nats_wire import NoTLSError, ServerError, Wire
from .network import Network
from .servers import Servers

# All times are in seconds.
_CLOSE_TIMEOUT = 2
_PING_INTERVAL, _UNANSWERED_PINGS = 30, 3
_RECONNECT_DELAYS = 0.1, 2
_SHORT_LIFE = 10
_PATIENCE = 2  # for an answer, on a link with nothing else under way
_TEND_EVERY = 1  # while the caller computes
_LONGEST_READ = 0.05  # after which the messages that others have queued go out
_BUSY_DELAY = 0.002  # while another thread or task works the wire


class Exchange:
    """Requests on one connection that share a reply-to, and their answers."""

    def __init__(self, wire: Wire, inbox: bytes) -> None:
        self.wire = wire
        self.inbox = inbox
        self.answers: deque[Answer | Interrupted] = deque()


class Connection:
    """Keeps a wire to the broker, with an inbox subscribed.

    Whoever waits works the wire, for all threads and tasks. So a round needs no event loop and no switch of threads.
    """

    def __init__(self, credentials: Credentials, name: str, network: Network) -> None:
        self.wire: Wire | None = None
        """The connection of the moment."""
        self.payload_violations = 0
        """How often the broker hung up on a message as too large, although it had announced a higher limit."""
        self._credentials, self._network = credentials, network
        self._servers = Servers(credentials)
        self._inbox = f"_INBOX.{credentials.user or name}.{secrets.token_hex(4)}".encode()
        self._serials = itertools.count()
        self._exchanges: weakref.WeakValueDictionary[bytes, Exchange] = weakref.WeakValueDictionary()
        self._busy = threading.Lock()  # held by whoever dials, or works the wire; nobody blocks on it
        self._failure: Error | None = None
        self._tended = False
        self._delays, self._dial_at = backoff(*_RECONNECT_DELAYS), -math.inf
        self._connected_at, self._short_lives = -math.inf, 0
        self._ping_at, self._unanswered_pings = math.inf, 0

    async def connected(self) -> Wire:
        while not self._failure:
            if self.wire:
                return self.wire
            if (pause := self._dial_at - time.monotonic()) > 0 or not self._busy.acquire(blocking=False):
                await self._network.sleep(max(pause, _BUSY_DELAY))
                continue
            try:
                self.wire = self.wire or await self._dial()
            except AccessError as failure:
                self._fail(failure)
            finally:
                self._busy.release()
        raise self._failure

    async def exchange(self) -> Exchange:
        """Wait for a connection, and start an exchange on it."""
        exchange = Exchange(await self.connected(), b"%b.%d" % (self._inbox, next(self._serials)))
        self._exchanges[exchange.inbox] = exchange
        return exchange

    async def publish(self, exchange: Exchange, subject: bytes, parts: Sequence[Bytes], flush: bool = False) -> None:
        """Send a request. Without `flush` it may be held back until the next wait, to share a write with others."""
        wire = exchange.wire
        wire.publish(subject, exchange.inbox, parts)
        while (flush or wire.worth_flushing) and wire.unsent and wire is self.wire and not self._failure:
            await self._work(None)
        if self._failure or wire is not self.wire:
            raise self._failure or Interrupted("the connection was lost")

    async def answer(self, exchange: Exchange) -> Answer:
        """Wait for the next answer of an exchange."""
        wire, answers = exchange.wire, exchange.answers

        def settled() -> object:
            return answers or wire is not self.wire

        if not answers and not await self.wait(settled, _PATIENCE):
            # A slow link looks like a loss, and asking again would slow it further. A ping queues behind all that
            # is under way in both directions, so only silence after its pong means a loss.
            pong = wire.ping()
            await self.wait(lambda: settled() or wire.pongs >= pong, math.inf)
            if not await self.wait(settled, _PATIENCE):
                raise Interrupted("the broker is up, but the daemon does not answer")
        if not answers:
            raise Interrupted("the connection was lost")
        if isinstance(answer := answers.popleft(), Interrupted):
            raise answer
        return answer

    async def wait(self, ready: Callable[[], object], timeout: float) -> bool:
        """Work the wire until `ready`. False means that time ran out."""
        deadline, left = time.monotonic() + timeout, timeout
        while not self._failure:
            if ready():
                return True
            if left < 0:
                return False
            await self._work(min(left, _LONGEST_READ))
            left = deadline - time.monotonic()
        raise self._failure

    async def catch_up(self) -> None:
        """Take in all that has come, and answer the server's pings."""
        while await self._work(0):
            pass

    async def close(self) -> None:
        """Disconnect, once the broker has what was sent."""
        self._fail(Closed())
        try:
            if wire := self.wire:
                wire.send_timeout = _CLOSE_TIMEOUT
                pong, deadline = wire.ping(), time.monotonic() + _CLOSE_TIMEOUT
                while wire is self.wire and wire.pongs < pong and time.monotonic() < deadline:
                    await self._work(_LONGEST_READ)
        finally:
            self._network.close()
            if self._busy.acquire(blocking=False):  # or else its holder finds the wire ended, and closes it
                wire, self.wire = self.wire, None
                self._busy.release()
                if wire:
                    wire.close()

    def _fail(self, failure: Error) -> None:
        self._failure = self._failure or failure

    async def _work(self, timeout: float | None) -> bool:
        """Write what is queued, and then read once, unless `timeout` is None. Return whether anything came."""
        if not self._busy.acquire(blocking=False):
            await self._network.sleep(_BUSY_DELAY)
            return False
        try:
            if (wire := self.wire) is None:
                await self._network.sleep(timeout or 0)
                return False
            try:
                if time.monotonic() >= self._ping_at:
                    self._ping(wire)
                if wire.unsent:
                    await wire.flush()
                if timeout is not None and await wire.read(timeout):
                    self._unanswered_pings = 0
                    return True
            except OSError as cause:
                self._lose(wire, cause)
            return False
        finally:
            self._busy.release()

    def _ping(self, wire: Wire) -> None:
        """Find a dead peer. Pings are counted, and not seconds, since the process may have been suspended."""
        if self._unanswered_pings >= _UNANSWERED_PINGS:
            raise ConnectionError("the server has gone silent")
        wire.ping()
        self._ping_at, self._unanswered_pings = time.monotonic() + _PING_INTERVAL, self._unanswered_pings + 1

    async def _dial(self) -> Wire | None:
        servers = self._servers
        wire = Wire(self._network.socket(), lambda denial: self._fail(servers.forbidden(denial)))
        try:
            await wire.open(servers.url, self._credentials)
            if self._failure:
                raise self._failure
        except BaseException as cause:
            wire.close()
            if not isinstance(cause, OSError):
                raise
            if not self._failure:
                self._note_failure(cause)
            self._move_on()
            return None
        wire.subscribe(self._inbox + b".*", self._receive_answer)
        log.info("connected to %s", servers.address)
        servers.note_login()
        self._connected_at = time.monotonic()
        self._ping_at, self._unanswered_pings = self._connected_at + _PING_INTERVAL, 0
        if not self._tended:
            self._tended = True
            self._network.repeat(self.catch_up, _TEND_EVERY)
        return wire

    def _note_failure(self, cause: OSError) -> None:
        servers, http = self._servers, self._credentials.http
        if isinstance(cause, NoTLSError):
            servers.note_rejection(f"the credentials ask for TLS, but {servers.address} does not offer it")
        elif isinstance(cause, ServerError) and "authorization violation" in str(cause):
            servers.note_wrong_credentials()
        else:
            servers.note_failure(cause, f'. If a firewall is in the way, try url="{http}"' if http else "")

    def _lose(self, wire: Wire, cause: OSError) -> None:
        self.wire = None
        wire.close()
        if self._failure:
            return
        self.payload_violations += "maximum payload" in str(cause)
        self._short_lives += 1
        if time.monotonic() - self._connected_at > _SHORT_LIFE:
            self._short_lives, self._delays = 0, backoff(*_RECONNECT_DELAYS)
        hint = ". Does another process use these credentials?" if self._short_lives >= 3 else ""
        reason = str(cause) or type(cause).__name__
        log.warning("lost the connection to %s (%s); reconnecting%s", self._servers.address, reason, hint)
        self._move_on()

    def _move_on(self) -> None:
        self._servers.move_on()
        self._dial_at = time.monotonic() + next(self._delays)

    def _receive_answer(self, subject: bytes, payload: bytes) -> None:
        if (exchange := self._exchanges.get(subject)) is None:
            return
        try:
            if not payload:  # the broker's "no responders"
                raise Interrupted(f"no daemon serves this model at {self._servers.address}")
            if answer := messages.parse(payload):
                exchange.answers.append(answer)
        except Interrupted as why:
            exchange.answers.append(why)
