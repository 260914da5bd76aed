"""TLS over any `Stream`."""

import ssl
from collections.abc import Sequence

from ..frame import Bytes
from .network import Stream

# An SSLSocket makes up to three system calls for each 16 KB record. This many bytes share one here.
_BATCH = 1 << 17


class TLSStream:
    """A `Stream` inside another."""

    def __init__(self, inner: Stream, context: ssl.SSLContext, host: str) -> None:
        self._inner = inner
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._received = memoryview(bytearray(_BATCH))

    async def shake_hands(self, timeout: float) -> None:
        while True:
            try:
                self._tls.do_handshake()
            except ssl.SSLWantReadError:
                await self._flush(timeout)
                if not await self._fill(timeout):
                    raise ConnectionError("the server hung up in the TLS handshake") from None
            else:
                return await self._flush(timeout)

    async def send(self, parts: Sequence[Bytes], timeout: float) -> None:
        for part in parts:
            rest = memoryview(part)
            while rest:
                rest = rest[self._tls.write(rest[:_BATCH]) :]
                if self._outgoing.pending >= _BATCH:
                    await self._flush(timeout)
        await self._flush(timeout)

    async def receive(self, buffer: memoryview, timeout: float) -> int:
        while not (count := self._decrypt(buffer)):
            if not await self._fill(timeout):
                break
        return count

    def close(self) -> None:
        self._inner.close()

    def _decrypt(self, buffer: memoryview) -> int:
        """Fill the buffer from the records that have arrived whole."""
        tls, filled = self._tls, 0
        try:
            while filled < len(buffer) and (self._incoming.pending or tls.pending()):
                count: int = tls.read(len(buffer) - filled, buffer[filled:])  # type: ignore[assignment]
                if not count:
                    break
                filled += count
        except (ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            pass
        return filled

    async def _fill(self, timeout: float) -> int:
        count = await self._inner.receive(self._received, timeout)
        self._incoming.write(self._received[:count])
        return count

    async def _flush(self, timeout: float) -> None:
        if data := self._outgoing.read():
            await self._inner.send([data], timeout)
