"""TCP, once for blocking callers and once for asyncio, so that HTTP is written once for both."""

import asyncio
import contextlib
import selectors
import socket
import threading
import weakref
from collections.abc import Sequence
from typing import Protocol

from ..frame import Bytes

# Keepalive probes find a dead peer, and keep the connection in a firewall's table while the caller computes.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}
_WRITE_SIZE = 1 << 18
_GATHERS = hasattr(socket.socket, "sendmsg")  # not on Windows
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # for one socket, epoll only adds calls


class Stream(Protocol):
    """A connection. Each timeout is for progress, not for the whole transfer. A failure is an OSError."""

    async def send(self, parts: Sequence[Bytes], timeout: float) -> None: ...

    async def receive(self, buffer: memoryview, timeout: float) -> int:
        """Fill the start of the buffer, and return with how many bytes. 0 is the end of the stream."""

    def close(self) -> None: ...


class Socket(Stream, Protocol):
    """A `Stream` straight on TCP."""

    async def connect(self, host: str, port: int, timeout: float) -> None: ...

    async def is_quiet(self) -> bool:
        """Whether the connection is up, with nothing to read."""


class Network(Protocol):
    @property
    def needs_loop(self) -> bool: ...

    @property
    def closed(self) -> bool: ...

    def socket(self) -> Socket:
        """Return a socket that is not connected yet."""

    async def sleep(self, seconds: float) -> None: ...

    def close(self) -> None:
        """End every sleep, and make every wait on a socket fail."""


def timed_out(error: BaseException) -> bool:
    """Whether a wait's own time ran out. The kernel's ETIMEDOUT is a TimeoutError too, but ends the connection."""
    return isinstance(error, TimeoutError) and error.errno is None


def _tune(connection: socket.socket) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in _KEEPALIVE.items():
        if hasattr(socket, option):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


class BlockingNetwork:
    """A `Network` whose coroutines never suspend. Any thread may close it."""

    needs_loop = False

    def __init__(self) -> None:
        self._closed = threading.Event()
        self._sockets: weakref.WeakSet[_BlockingSocket] = weakref.WeakSet()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def socket(self) -> Socket:
        self._sockets.add(made := _BlockingSocket())
        return made

    async def sleep(self, seconds: float) -> None:
        self._closed.wait(seconds)

    def close(self) -> None:
        self._closed.set()
        for each in list(self._sockets):
            each.abort()


class _BlockingSocket:
    """It waits in a selector, since a socket's own timeout costs a system call to set and another for each use."""

    def __init__(self) -> None:
        self._socket, self._selector = socket.socket(), _Selector()
        self._aborted = False
        self._more = False  # the last read filled its buffer, so the next is unlikely to have to wait

    async def connect(self, host: str, port: int, timeout: float) -> None:
        """This is socket.create_connection, but for `abort` reaching the socket meanwhile."""
        failure: OSError = ConnectionAbortedError()
        for family, kind, protocol, _, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            self._socket.close()
            try:
                self._socket = socket.socket(family, kind, protocol)
                if self._aborted:
                    break
                self._socket.settimeout(timeout)
                self._socket.connect(address)
                self._socket.setblocking(False)
                self._selector.register(self._socket, selectors.EVENT_READ)
                return _tune(self._socket)
            except OSError as error:
                failure = error
        raise failure

    async def is_quiet(self) -> bool:
        return not self._selector.select(0)

    async def send(self, parts: Sequence[Bytes], timeout: float) -> None:
        """Parts go in one call where that is possible, since each packet of its own would wake the server."""
        self._more, rest = False, list(parts)
        while rest:
            try:
                sent = self._socket.sendmsg(rest) if _GATHERS and len(rest) > 1 else self._socket.send(rest[0])
            except BlockingIOError:
                self._wait_to_write(timeout)
                continue
            if sent == sum(map(len, rest)):
                return
            while sent >= len(rest[0]):
                sent -= len(rest.pop(0))
            if sent:
                rest[0] = memoryview(rest[0])[sent:]

    async def receive(self, buffer: memoryview, timeout: float) -> int:
        while self._more or self._selector.select(timeout):
            try:
                count = self._socket.recv_into(buffer)
            except BlockingIOError:
                self._more = False
            else:
                self._more = count == len(buffer)
                return count
        raise TimeoutError

    def _wait_to_write(self, timeout: float) -> None:
        self._selector.modify(self._socket, selectors.EVENT_WRITE)
        if not self._selector.select(timeout):
            raise TimeoutError
        self._selector.modify(self._socket, selectors.EVENT_READ)

    def abort(self) -> None:
        """Make whoever is waiting fail. Closing is left to them, since another file could take the number."""
        self._aborted = True
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._selector.close()
        self._socket.close()


class AsyncioNetwork:
    """A `Network` on the running event loop."""

    needs_loop = True

    def __init__(self) -> None:
        self._closed = asyncio.Event()
        self._sockets: weakref.WeakSet[_AsyncioSocket] = weakref.WeakSet()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def socket(self) -> Socket:
        self._sockets.add(made := _AsyncioSocket())
        return made

    async def sleep(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._closed.wait()

    def close(self) -> None:
        self._closed.set()
        for each in list(self._sockets):
            each.abort()


class _AsyncioSocket:
    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter

    async def connect(self, host: str, port: int, timeout: float) -> None:
        async with asyncio.timeout(timeout):
            self._reader, self._writer = await asyncio.open_connection(host, port, limit=_WRITE_SIZE)
        _tune(self._writer.get_extra_info("socket"))

    async def is_quiet(self) -> bool:
        """A read with a timeout of 0 would do, but asyncio mistakes a cancellation just before it for that timeout."""
        if self._writer.is_closing():
            return False
        with _Selector() as selector:
            selector.register(self._writer.get_extra_info("socket"), selectors.EVENT_READ)
            return not selector.select(0)

    async def send(self, parts: Sequence[Bytes], timeout: float) -> None:
        for part in parts:
            for start in range(0, len(part), _WRITE_SIZE):
                self._writer.write(memoryview(part)[start : start + _WRITE_SIZE])
                async with asyncio.timeout(timeout):
                    await self._writer.drain()

    async def receive(self, buffer: memoryview, timeout: float) -> int:
        async with asyncio.timeout(timeout):
            data = await self._reader.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def abort(self) -> None:
        if hasattr(self, "_writer"):
            self._writer.transport.abort()

    close = abort
