"""One connection to a NATS server, with the little of its client protocol that robustgd uses.

nats-py would do, but its event loop and its copies take longer than all the rest of a round.
"""

import base64
import itertools
import json
import ssl
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from ..credentials import Credentials
from ..errors import AccessError
from ..frame import Bytes
from .network import SILENCE, Socket, Stream, timed_out
from .servers import CONNECT_TIMEOUT
from .tls import TLSStream

Receiver = Callable[[bytes, bytes], None]
"""Takes a message's subject and payload."""

_DEFAULT_PORT = 4222
_READ_SIZE = 1 << 18
_LONGEST_MESSAGE = 65 << 20  # a server allows payloads of up to 64 MiB
_WRITE_BYTES, _WRITE_MESSAGES = 1 << 18, 128  # what is worth a write of its own


class ServerError(ConnectionError):
    """The server has named an error, after which it hangs up."""


class NoTLSError(ConnectionError):
    """The credentials ask for TLS, and the server does not offer it."""


class Wire:
    """Any thread may queue a message, but one at a time may `flush` or `read`.

    A failure is an OSError, after which the connection is only good for closing.
    """

    def __init__(self, socket: Socket, on_denial: Callable[[str], None]) -> None:
        self.max_payload = 0
        self.pongs = 0
        self.send_timeout: float = SILENCE
        self._socket, self._on_denial = socket, on_denial
        self._stream: Stream = socket
        self._greeting: dict[str, Any] | None = None
        self._receivers: dict[bytes, Receiver] = {}
        self._serials, self._pings = itertools.count(1), itertools.count(1)
        self._queue: deque[Sequence[Bytes]] = deque()
        self._queued_bytes = 0
        self._torn = False  # a write was interrupted, perhaps within a message
        self._buffer, self._filled = bytearray(_READ_SIZE), 0

    async def open(self, url: str, credentials: Credentials) -> None:
        """Connect and log in."""
        server, tls = urlsplit(url), credentials.tls
        await self._socket.connect(server.hostname or "", server.port or _DEFAULT_PORT, CONNECT_TIMEOUT)
        if credentials.handshake_first:
            await self._start_tls(tls, server)
        while (greeting := self._greeting) is None:
            await self._await_server()
        if not credentials.handshake_first and (tls or server.scheme == "tls" or greeting.get("tls_required")):
            if not (greeting.get("tls_required") or greeting.get("tls_available")):
                raise NoTLSError
            await self._start_tls(tls, server)
        options = {"verbose": False, "lang": "python", "protocol": 1, "headers": True, "no_responders": True}
        login = _login(server, credentials, greeting.get("nonce", ""))
        self._queue.append([b"CONNECT %b\r\n" % json.dumps(options | login).encode()])
        self.ping()
        await self.flush()
        while not self.pongs:
            await self._await_server()

    def publish(self, subject: bytes, reply_to: bytes, parts: Sequence[Bytes]) -> None:
        """Queue a message. Its parts must stay as they are until it is flushed."""
        length = sum(map(len, parts))
        self._queue.append([b"PUB %b %b %d\r\n" % (subject, reply_to, length), *parts, b"\r\n"])
        self._queued_bytes += length

    def subscribe(self, subject: bytes, receiver: Receiver, limit: int = 0) -> bytes:
        """Return the id of a new subscription, which the server ends after `limit` messages, unless that is 0."""
        sid = b"%d" % next(self._serials)
        self._receivers[sid] = receiver
        self._queue.append([b"SUB %b %b\r\n" % (subject, sid), *([b"UNSUB %b %d\r\n" % (sid, limit)] if limit else [])])
        return sid

    def unsubscribe(self, sid: bytes) -> None:
        if self._receivers.pop(sid, None):
            self._queue.append([b"UNSUB %b\r\n" % sid])

    def ping(self) -> int:
        """Return what `pongs` will be once the server has all that was queued, and the client all that it had sent."""
        self._queue.append([b"PING\r\n"])
        return next(self._pings)

    @property
    def unsent(self) -> bool:
        return bool(self._queue) or self._torn

    @property
    def worth_flushing(self) -> bool:
        return self._queued_bytes >= _WRITE_BYTES or len(self._queue) >= _WRITE_MESSAGES

    async def flush(self) -> None:
        if self._torn:
            raise ConnectionAbortedError("a write was interrupted")
        while self._queue:
            self._torn, self._queued_bytes = True, 0
            messages = [self._queue.popleft() for _ in range(min(len(self._queue), _WRITE_MESSAGES))]
            await self._stream.send([part for message in messages for part in message], self.send_timeout)
            self._torn = False

    async def read(self, timeout: float) -> bool:
        """Pass what has come to its receivers. False means that nothing came in time."""
        if self._filled == len(self._buffer):
            if self._filled > _LONGEST_MESSAGE:
                raise ConnectionError("the server does not speak NATS")
            self._buffer = self._buffer + bytes(self._filled)
        view = memoryview(self._buffer)
        try:
            count = await self._stream.receive(view[self._filled :], timeout)
        except TimeoutError as error:
            if timed_out(error):
                return False
            raise
        if not count:
            raise ConnectionError("the server hung up")
        end = self._filled + count
        try:
            used = self._parse(end)
        except (ValueError, LookupError, TypeError) as error:
            raise ConnectionError("the server does not speak NATS") from error
        if used:
            view[: end - used] = view[used:end]
        self._filled = end - used
        return True

    def close(self) -> None:
        self._stream.close()

    def _parse(self, end: int) -> int:
        """Act on the whole messages in the buffer, and return their length."""
        buffer, start = self._buffer, 0
        view = memoryview(buffer)
        while (line_end := buffer.find(b"\r\n", start, end)) >= 0:
            line, stop = view[start:line_end].tobytes(), line_end + 2
            if line.startswith((b"MSG ", b"HMSG ")):
                words = line.split()
                headers, length = int(words[-2]) if words[0] == b"HMSG" else 0, int(words[-1])
                if not 0 <= headers <= length:
                    raise ValueError(line)
                if stop + length + 2 > end:
                    break
                if receiver := self._receivers.get(words[2]):
                    receiver(words[1], view[stop + headers : stop + length].tobytes())
                stop += length + 2
            else:
                self._obey(line)
            start = stop
        return start

    def _obey(self, line: bytes) -> None:
        match line.decode().partition(" "):
            case "PING", _, _:
                self._queue.append([b"PONG\r\n"])
            case "PONG", _, _:
                self.pongs += 1
            case "INFO", _, text:  # it comes again if the user's account has a lower limit
                self._greeting = dict(json.loads(text))
                self.max_payload = self._greeting["max_payload"]
            case "-ERR", _, text if "permissions violation" in text.lower():
                self._on_denial(text.strip("'"))
            case "-ERR", _, text:
                raise ServerError(text.strip("'").lower())
            case _:
                raise ValueError(line)

    async def _await_server(self) -> None:
        if not await self.read(CONNECT_TIMEOUT):
            raise TimeoutError

    async def _start_tls(self, context: ssl.SSLContext | None, server: SplitResult) -> None:
        self._stream = stream = TLSStream(self._stream, context or ssl.create_default_context(), server.hostname or "")
        await stream.shake_hands(CONNECT_TIMEOUT)


def _login(server: SplitResult, credentials: Credentials, nonce: str) -> dict[str, str]:
    """Return the keys of CONNECT that say who the client is."""
    if credentials.nats_creds:
        return _signed(credentials.nats_creds.jwt, credentials.nats_creds.seed, nonce)
    if credentials.user and credentials.password:
        return {"user": credentials.user, "pass": credentials.password}
    if server.password is not None:
        return {"user": unquote(server.username or ""), "pass": unquote(server.password)}
    return {"auth_token": unquote(server.username)} if server.username else {}


def _signed(jwt: str, seed: str, nonce: str) -> dict[str, str]:
    try:
        import nkeys  # type: ignore[import-untyped]
    except ModuleNotFoundError as error:
        raise AccessError(f'"nats_creds" needs another package: pip install {error.name}') from error
    try:
        signature = nkeys.from_seed(seed.encode()).sign(nonce.encode())
    except (nkeys.NkeysError, ValueError):
        raise AccessError('the seed in the credentials\' "nats_creds" is damaged') from None
    return {"jwt": jwt, "sig": base64.urlsafe_b64encode(signature).decode().rstrip("=")}
