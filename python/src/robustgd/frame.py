"""The binary frames of docs/protocol.md."""

import math
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]

MAGIC = b"RGD1"
FLOAT32 = np.dtype("<f4")

_HEADER = struct.Struct("<4sBBHQIIfI")
_CHECKSUM = struct.Struct("<I")
_OVERHEAD = _HEADER.size + _CHECKSUM.size
_MAX_VALUES, _MAX_TOTAL = 1 << 16, 1 << 28
_TYPE_FLOAT32, _TYPE_BFLOAT16 = 1, 4
_TYPES: dict[int, np.dtype[Any]] = {
    _TYPE_FLOAT32: FLOAT32,
    2: np.dtype("<f8"),
    3: np.dtype("<f2"),
    _TYPE_BFLOAT16: np.dtype("<u2"),
}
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
    """Read a frame. Values that came as float32 share `data`'s memory."""
    if len(data) <= _OVERHEAD or not data.startswith(MAGIC):
        raise ValueError(f"a message of {len(data)} bytes is no frame")
    end = len(data) - _CHECKSUM.size
    if _CHECKSUM.unpack_from(data, end)[0] != zlib.crc32(memoryview(data)[:end]):
        raise ValueError("the frame's checksum is wrong")
    _, value_type, flags, reserved, number, total, offset, loss, padding = _HEADER.unpack_from(data)
    if flags > _ACK | _FINISHED or reserved or padding:
        raise ValueError("the frame uses reserved bits")
    if (stored := _TYPES.get(value_type)) is None:
        raise ValueError(f"the frame has the unknown value type {value_type}")
    count, rest = divmod(len(data) - _OVERHEAD, stored.itemsize)
    if rest or not offset + count <= total <= _MAX_TOTAL:
        raise ValueError("the frame does not hold the values that its header announces")
    values: Vector = np.frombuffer(data, stored, count, _HEADER.size)
    if value_type == _TYPE_BFLOAT16:
        values = (values.astype("<u4") << 16).view(FLOAT32)
    elif value_type != _TYPE_FLOAT32:
        with np.errstate(over="ignore"):
            values = values.astype(FLOAT32)
    if first_non_finite(values) is not None:
        raise ValueError("the frame holds a value that is not finite")
    return Frame(number, total, offset, values, loss, bool(flags & _ACK), bool(flags & _FINISHED))


def first_non_finite(values: Vector) -> int | None:
    finite = np.isfinite(values)
    return None if finite[index := finite.argmin()] else int(index)


def capacity(max_payload: int) -> int:
    """How many values to put in a frame under a broker's payload limit."""
    return max(1, min((max_payload - _OVERHEAD) // FLOAT32.itemsize, _MAX_VALUES))
