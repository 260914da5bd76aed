"""The binary frames of docs/protocol.md."""

import math
import struct
import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]

MAGIC = b"RGD1"
FLOAT32 = np.dtype("<f4")

_HEADER = struct.Struct("<4sBBHQIIfI")
_CHECKSUM = struct.Struct("<I")
_OVERHEAD = _HEADER.size + _CHECKSUM.size
_MAX_VALUES, _MAX_TOTAL = 1 << 16, 1 << 28
_TYPE_FLOAT32 = 1
_ACK, _FINISHED = 1, 2


class Frame(NamedTuple):
    """A run of consecutive values of a gradient or of the parameters."""

    round: int
    total: int
    offset: int
    values: Vector
    loss: float = math.nan
    ack: bool = False
    finished: bool = False

    def encode(self) -> bytes:
        flags = _ACK * self.ack | _FINISHED * self.finished
        header = _HEADER.pack(MAGIC, _TYPE_FLOAT32, flags, 0, self.round, self.total, self.offset, self.loss, 0)
        payload = np.ascontiguousarray(self.values, FLOAT32).data
        return b"".join((header, payload, _CHECKSUM.pack(zlib.crc32(payload, zlib.crc32(header)))))


def decode(data: bytes) -> Frame:
    """Read a frame of float32, the one type that the daemon sends. The values share `data`'s memory."""
    if len(data) <= _OVERHEAD or not data.startswith(MAGIC):
        raise ValueError(f"a message of {len(data)} bytes is no frame")
    end = len(data) - _CHECKSUM.size
    if _CHECKSUM.unpack_from(data, end)[0] != zlib.crc32(memoryview(data)[:end]):
        raise ValueError("the frame's checksum is wrong")
    _, value_type, flags, reserved, number, total, offset, loss, padding = _HEADER.unpack_from(data)
    if flags > _ACK | _FINISHED or reserved or padding:
        raise ValueError("the frame uses reserved bits")
    count, rest = divmod(len(data) - _OVERHEAD, FLOAT32.itemsize)
    if value_type != _TYPE_FLOAT32 or rest or not offset + count <= total <= _MAX_TOTAL:
        raise ValueError("the frame does not hold the float32 values that its header announces")
    values = np.frombuffer(data, FLOAT32, count, _HEADER.size)
    if first_non_finite(values) is not None:
        raise ValueError("the frame holds a value that is not finite")
    return Frame(number, total, offset, values, loss, bool(flags & _ACK), bool(flags & _FINISHED))


def first_non_finite(values: Vector) -> int | None:
    finite = np.isfinite(values)
    return None if finite[index := finite.argmin()] else int(index)


def capacity(max_payload: int) -> int:
    """How many values to put in a frame under a broker's payload limit."""
    return max(1, min((max_payload - _OVERHEAD) // FLOAT32.itemsize, _MAX_VALUES))
