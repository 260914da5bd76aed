"""One HTTP/1.1 connection. http.client would do, but it takes longer over the headers than a small round takes."""

import base64
import contextlib
import ipaddress
import ssl
import urllib.request
from collections.abc import Iterable
from urllib.parse import SplitResult, quote, unquote, urlsplit

import httptools

from ..credentials import without_password
from ..errors import AccessError
from ..frame import Body, Bytes, Streamed
from .network import Socket, Stream
from .servers import CONNECT_TIMEOUT
from .tls import TLSStream

SILENCE = 60
"""The seconds without a byte after which a connection counts as dead. The daemon ends its own waits after 25."""

_FIRST_READ = 1 << 14
_JOIN_BELOW = 1 << 16  # bytes, up to which a copy costs less than further writes


class Response:
    """What has arrived of the current response. The names that begin with on_ are httptools' callbacks."""

    def __init__(self) -> None:
        self.status = 0  # until the headers are complete
        self.keep_alive = self.complete = False
        self.body = bytearray()
        self._headers: dict[bytes, bytes] = {}
        self.on_header, self.on_body = self._headers.__setitem__, self.body.extend  # these run no Python code
        self._parser = httptools.HttpResponseParser(self)

    def reset(self) -> None:
        """Expect the next response."""
        self.status, self.complete = 0, False
        self.body.clear()
        self._headers.clear()

    def header(self, name: bytes) -> bytes | None:
        return next((value for key, value in self._headers.items() if key.lower() == name), None)

    @property
    def length(self) -> int | None:
        """That of the body, if the headers say."""
        text = self.header(b"content-length")
        return None if text is None else int(text)

    def feed(self, data: memoryview) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserCallbackError as error:  # such as Ctrl-C, which is not the server's fault
            raise error.__context__ or error from None
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise ConnectionError(f"the answer is no HTTP: {error}") from None

    def note_read_elsewhere(self) -> None:
        """Note that the rest of the body has come, although the parser has not seen it."""
        self.complete, self._parser = True, httptools.HttpResponseParser(self)

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status, self.keep_alive = status, self._parser.should_keep_alive()

    def on_message_complete(self) -> None:
        self.complete = self.status != 0


class Connection:
    """Carries one request at a time. A failure is an OSError, after which the connection is only good for closing."""

    def __init__(self, socket: Socket, url: str, user: str | None, password: str | None) -> None:
        self.url = url
        self._socket, self._server = socket, urlsplit(url)
        self._stream: Stream = socket
        self._proxy = _proxy_for(self._server)
        self._host = self._server.netloc.rpartition("@")[2].encode("idna").decode()
        self._prefix = quote(self._server.path.rstrip("/"), safe="/%")
        login = _basic("Authorization", user, password) if user else _login_in(self._server, "Authorization")
        self._headers = f"Host: {self._host}\r\n{login}"
        if self._proxy and self._server.scheme == "http":
            self._prefix = f"http://{self._host}{self._prefix}"
            self._headers += _login_in(self._proxy, "Proxy-Authorization")
        self.response = Response()
        self._buffer = memoryview(bytearray(_FIRST_READ))

    async def open(self, tls: ssl.SSLContext | None) -> None:
        server, proxy = self._server, self._proxy
        await self._socket.connect((proxy or server).hostname or "", _port(proxy or server), CONNECT_TIMEOUT)
        if proxy and proxy.scheme == "https":
            await self._start_tls(tls or ssl.create_default_context(), proxy)
        if tls and server.scheme == "https":
            if proxy:
                await self._tunnel(proxy)
            await self._start_tls(tls, server)

    async def is_alive(self) -> bool:
        """Whether an idle connection can carry a request: a server may have hung up meanwhile."""
        return await self._socket.is_quiet()

    async def request(self, target: str, body: Body | None = None, headers: str = "") -> None:
        """Send a GET, or with a body a POST."""
        self.response.reset()
        line = f"{self._prefix}{target} HTTP/1.1\r\n{self._headers}{headers}"
        later: Iterable[bytes] = ()
        if body is None:
            parts: list[Bytes] = [f"GET {line}\r\n".encode()]
        else:
            if isinstance(body, Streamed):
                length, later, body = body.length, body.parts, [next(body.parts)]
            else:
                length = sum(map(len, body))
            head = f"POST {line}Content-Type: application/octet-stream\r\nContent-Length: {length}\r\n\r\n".encode()
            parts = [b"".join((head, *body))] if length < _JOIN_BELOW else [head + body[0], *body[1:]]
        try:
            await self._stream.send(parts, SILENCE)
            for part in later:
                await self._stream.send([part], SILENCE)
        except ConnectionError:
            pass  # a proxy may refuse a body and hang up before its end, and its answer says more

    async def read_headers(self, timeout: float) -> Response:
        """After a TimeoutError this may be called again."""
        response = self.response
        while not response.status:
            if not await self._read(timeout):
                raise ConnectionError("the server hung up")
        return response

    async def read_body(self, timeout: float, at_least: int) -> Response:
        """Read the whole response, or until the body is this long. `timeout` is for the headers."""
        response = await self.read_headers(timeout)
        while not response.complete and len(response.body) < at_least:
            if not await self._read(SILENCE):
                if response.length is not None or response.header(b"transfer-encoding"):
                    raise ConnectionError("the server hung up")
                response.complete = True
        return response

    async def read_rest(self, buffer: memoryview) -> int:
        """Read on in a body of known length, past the parser and its copies. `buffer` is for all that is missing."""
        count = await self._stream.receive(buffer, SILENCE)
        if count == 0:
            raise ConnectionError("the server hung up")
        if count == len(buffer):
            self.response.note_read_elsewhere()
        return count

    def close(self) -> None:
        self._stream.close()

    async def _read(self, timeout: float) -> int:
        count = await self._stream.receive(self._buffer, timeout)
        self.response.feed(self._buffer[:count])
        return count

    async def _start_tls(self, context: ssl.SSLContext, peer: SplitResult) -> None:
        self._stream = stream = TLSStream(self._stream, context, peer.hostname or "")
        await stream.shake_hands(CONNECT_TIMEOUT)

    async def _tunnel(self, proxy: SplitResult) -> None:
        target = self._host if self._server.port else f"{self._host}:{_port(self._server)}"
        request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{_login_in(proxy, 'Proxy-Authorization')}\r\n"
        await self._stream.send([request.encode()], CONNECT_TIMEOUT)
        status = (await self.read_headers(CONNECT_TIMEOUT)).status
        self.response = Response()
        if status >= 300:
            why = f"the proxy {without_password(proxy.geturl())} answers {status} when asked for {target}"
            raise ConnectionError(why) if is_temporary(status) else AccessError(why)


def is_temporary(status: int) -> bool:
    """Whether a proxy's status means that it cannot reach the daemon just now."""
    return status >= 500 or status in (408, 429)


def _port(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _basic(header: str, user: str, password: str | None) -> str:
    token = base64.b64encode(f"{user}:{password or ''}".encode()).decode()
    return f"{header}: Basic {token}\r\n"


def _login_in(url: SplitResult, header: str) -> str:
    return _basic(header, unquote(url.username), unquote(url.password or "")) if url.username else ""


def _proxy_for(server: SplitResult) -> SplitResult | None:
    """Follow HTTPS_PROXY, HTTP_PROXY and NO_PROXY. As in Go, this machine is never reached through a proxy."""
    proxy = urllib.request.getproxies().get(server.scheme)
    if not proxy or _is_loopback(server.hostname or "") or urllib.request.proxy_bypass(server.netloc.split("@")[-1]):
        return None
    with contextlib.suppress(ValueError):
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise AccessError(f"{server.scheme.upper()}_PROXY is not like http://host:3128")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
