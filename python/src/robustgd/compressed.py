"""Compressed frames: a gradient that is encoded while it is sent, and a difference that is added while it arrives."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32

from . import codec
from .codec import Codec, Run
from .errors import Refused
from .frame import FLOAT32, Frame, Streamed, Vector

CHUNK_VALUES = 1 << 14
_U32 = struct.Struct("<I")


class Compression(NamedTuple):
    """How a model wants its gradients."""

    codec: Codec
    exact: tuple[Run, ...]

    @property
    def ratio(self) -> int:
        """How many times smaller than float32 it is, rounded down."""
        return FLOAT32.itemsize * CHUNK_VALUES // self.codec.size(CHUNK_VALUES)

    def stream(self, frame: Frame, client: str) -> Streamed | None:
        """Return a gradient's frame, unless float32 is no larger."""
        values, starts = frame.values, range(0, frame.values.size, CHUNK_VALUES)
        chunks = [values[start : start + CHUNK_VALUES] for start in starts]
        exact = [self._exact_in(frame.offset + start, chunk.size) for start, chunk in zip(starts, chunks, strict=True)]
        sizes = (codec.size(self.codec, chunk.size, runs) for chunk, runs in zip(chunks, exact, strict=True))
        if (length := _U32.size * (1 + len(chunks)) + sum(sizes)) >= values.nbytes:
            return None
        seed = crc32(f"{client} {frame.round}".encode()) << 32 | frame.offset  # not random, so that a run repeats

        def body() -> Iterator[bytes]:
            for start, chunk, runs in zip(starts, chunks, exact, strict=True):
                payload = codec.encode(self.codec, chunk, seed + start, runs)
                yield (b"" if start else _U32.pack(values.size)) + _U32.pack(len(payload)) + payload

        return frame.around(Streamed(length, body()))

    def _exact_in(self, offset: int, count: int) -> list[Run]:
        clipped = ((max(start - offset, 0), min(start + length - offset, count)) for start, length in self.exact)
        return [(start, end - start) for start, end in clipped if start < end]


class AstrayError(Refused):
    """A difference does not lead from the client's parameters to the daemon's, which must be fetched whole."""

    def __init__(self, cause: object) -> None:
        super().__init__("stale", f"a difference is of no use: {cause}")


class Sum:
    """Adds the difference in a frame to the parameters of the round before, one payload at a time."""

    def __init__(self, base: Frame | None, offset: int = 0) -> None:
        self._base, self._offset = base, offset
        self._values: Vector | None = None
        self._at, self._done, self._checksum = _U32.size, 0, 0

    def add(self, body: memoryview) -> Vector:
        """Take the frame's body as far as it has come, and return the values so far."""
        if self._base is None or len(body) < _U32.size:
            return np.empty(0, FLOAT32)
        before = self._base.values[self._offset :][: _U32.unpack_from(body)[0]]
        if self._values is None:
            self._values = np.empty_like(before)
        while (start := self._at + _U32.size) <= len(body):
            if (end := start + _U32.unpack_from(body, self._at)[0]) > len(body):
                break
            try:
                difference = codec.decode(body[start:end])
                place = slice(self._done, self._done + difference.size)
                with np.errstate(all="ignore"):  # the checksum finds what goes wrong
                    result = np.add(before[place], difference, out=self._values[place])
            except ValueError as error:
                raise AstrayError(error) from error
            self._at, self._done, self._checksum = end, place.stop, crc32(result.data, self._checksum)
        return self._values[: self._done]

    def resolve(self, frame: Frame) -> Frame:
        """Return the parameters that a whole frame stands for, whether or not it holds a difference."""
        if (body := frame.compressed) is None:
            return frame
        if self._base is None or (frame.round, frame.total) != (self._base.round + 1, self._base.total):
            raise AstrayError(f"this client does not hold round {frame.round - 1}")
        values = self.add(body)
        if (self._at, values.size, self._checksum) != (len(body), _U32.unpack_from(body)[0], frame.lineage):
            raise AstrayError("the values that result have another checksum")
        values.flags.writeable = False
        return frame._replace(values=values, compressed=None, lineage=0)
