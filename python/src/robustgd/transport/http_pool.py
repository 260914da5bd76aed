"""Requests to the daemon's HTTP listener, on connections that are kept for the next one."""

from collections import deque
from typing import NoReturn

from .. import frame, messages
from ..credentials import Credentials
from ..errors import Closed, Error, Interrupted
from ..frame import Body
from ..messages import Answer
from .http_connection import Connection, is_temporary
from .network import Network
from .servers import Servers


class TooLargeForProxy(Interrupted):
    """A proxy in front of the daemon limits the size of a request."""


class Pool:
    """Whoever holds a connection ends its use with `answer`, `release` or `fail`."""

    def __init__(self, credentials: Credentials, network: Network) -> None:
        self._credentials, self._network = credentials, network
        self._servers = Servers(credentials)
        self._idle: deque[Connection] = deque()

    async def request(self, target: str, body: Body | None = None, headers: str = "") -> Connection:
        """Send a request, and return the connection on which its response will come."""
        connection = await self._acquire()
        try:
            await connection.request(target, body, headers)
        except BaseException as error:
            self.fail(connection, error)
        return connection

    async def answer(self, connection: Connection, timeout: float) -> Answer:
        """Read a whole response, which must be the daemon's."""
        try:
            if not connection.response.complete:
                await connection.read_body(timeout, frame.MAX_SIZE)
        except BaseException as error:
            self.fail(connection, error)
        status, body = connection.response.status, bytes(connection.response.body)
        self.release(connection)
        if status == 400 and b"HTTP request to an HTTPS server" in body:  # the words of Go's net/http
            raise Error(f"{self._servers.address} speaks HTTPS: begin the url with https://")
        return self._interpret(status, messages.parse(body))

    def release(self, connection: Connection) -> None:
        if connection.response.complete and connection.response.keep_alive and not self._network.closed:
            self._idle.append(connection)
        else:
            connection.close()

    def fail(self, connection: Connection, cause: BaseException) -> NoReturn:
        """Close a connection, and raise what its failure means to the caller."""
        connection.close()
        if not isinstance(cause, OSError):
            raise cause
        self.check_open()
        if connection.url == self._servers.url:
            self._servers.note_failure(cause)
            self._servers.move_on()
        raise Interrupted from cause

    def check_open(self) -> None:
        if self._network.closed:
            raise Closed

    def close(self) -> None:
        self._network.close()
        while connection := self._take_idle():
            connection.close()

    def _take_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:  # testing first would race with other threads
            return None

    async def _acquire(self) -> Connection:
        self.check_open()
        credentials, url = self._credentials, self._servers.url
        while connection := self._take_idle():
            if connection.url == url and await connection.is_alive():
                return connection
            connection.close()
        connection = Connection(self._network.socket(), url, credentials.user, credentials.password)
        try:
            await connection.open(credentials.tls)
            self.check_open()
        except BaseException as error:
            self.fail(connection, error)
        return connection

    def _interpret(self, status: int, answer: Answer | None) -> Answer:
        servers = self._servers
        if status == 401:
            servers.note_wrong_credentials()
        elif answer is None:
            if status == 413:
                raise TooLargeForProxy(f"a proxy at {servers.address} limits the size of a request")
            if not is_temporary(status):
                raise Error(f"what answers at {servers.address}, with the status {status}, is no robustgd daemon")
            servers.note_failure(ConnectionError(f"a proxy answers {status}"))
        elif status == 403 and isinstance(answer, dict):
            raise servers.forbidden(answer.get("message"))
        else:
            servers.note_login()
            if isinstance(answer, dict) and answer.get("code") == "busy":
                servers.move_on()  # it may be a standby
            return answer
        servers.move_on()
        raise Interrupted
