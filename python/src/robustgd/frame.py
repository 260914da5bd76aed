"""The binary frames of docs/protocol.md."""

import functools
import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32  # ten times as fast as zlib's, which would cost more than the network

Vector = NDArray[np.float32]
Bytes = bytes | bytearray | memoryview

MAGIC = b"RGD1"
FLOAT32 = np.dtype("<f4")
FLOAT32_MAX = float(np.finfo(FLOAT32).max)

_HEADER = struct.Struct("<4sBBHQIIfI")
_U32 = struct.Struct("<I")
HEADER_SIZE = _HEADER.size
_MAX_OVERHEAD = HEADER_SIZE + 2 * _U32.size  # with the number of examples, and the checksum
_MAX_TOTAL = 1 << 28
MAX_SIZE = _MAX_OVERHEAD + FLOAT32.itemsize * _MAX_TOTAL
_TYPE_FLOAT32, _TYPE_BFLOAT16, _TYPE_COMPRESSED = 1, 4, 5
_TYPES: dict[int, np.dtype[Any]] = {
    _TYPE_FLOAT32: FLOAT32,
    2: np.dtype("<f8"),
    3: np.dtype("<f2"),
    _TYPE_BFLOAT16: np.dtype("<u2"),
}
_ACK, _FINISHED, _EXAMPLES = 1, 2, 4
MAX_EXAMPLES = 2**32 - 1


class Streamed(NamedTuple):
    """Bytes that are made as they are needed."""

    length: int
    parts: Iterator[bytes]


Body = Sequence[Bytes] | Streamed


class Frame(NamedTuple):
    """A run of consecutive values of a gradient or of the parameters."""

    round: int
    total: int
    offset: int
    values: Vector
    loss: float = math.nan
    ack: bool = False
    finished: bool = False
    lineage: int = 0
    """A `lineage_tag`, or 0 for none. In a difference, the checksum of the values that result."""
    examples: int = 0
    """How many examples a gradient claims to stand for, or 0 for no claim."""
    compressed: memoryview | None = None
    """The body of a compressed frame that was read, which then has no `values`."""

    def parts(self) -> tuple[bytes, memoryview, bytes]:
        """Return the header, the values and the trailer. The values are not copied."""
        header, claim = self._edges(_TYPE_FLOAT32)
        payload = np.ascontiguousarray(self.values, FLOAT32).data.cast("B")
        return header, payload, claim + _U32.pack(crc32(claim, crc32(payload, crc32(header))))

    def encode(self) -> bytes:
        return b"".join(self.parts())

    def around(self, body: Streamed) -> Streamed:
        """Return the frame with a compressed body in place of its values."""
        header, claim = self._edges(_TYPE_COMPRESSED)

        def parts() -> Iterator[bytes]:
            checksum, left, start = crc32(header), body.length, header
            for part in body.parts:
                checksum, left = crc32(part, checksum), left - len(part)
                yield start + part + (b"" if left else claim + _U32.pack(crc32(claim, checksum)))
                start = b""

        return Streamed(len(header) + body.length + len(claim) + _U32.size, parts())

    def _edges(self, value_type: int) -> tuple[bytes, bytes]:
        """Return the header, and the claim of examples."""
        number, total, offset, _, loss, ack, finished, lineage, examples, _ = self
        flags = _ACK * ack | _FINISHED * finished | (_EXAMPLES if examples else 0)
        header = _HEADER.pack(MAGIC, value_type, flags, 0, number, total, offset, loss, lineage)
        return header, _U32.pack(examples) if examples else b""


def decode(data: Bytes) -> Frame:
    """Read a frame. Values that came as float32 share `data`'s memory."""
    end = len(data) - _U32.size
    if end <= HEADER_SIZE or not is_frame(data):
        raise ValueError(f"a message of {len(data)} bytes is no frame")
    view = memoryview(data)
    if _U32.unpack_from(data, end)[0] != crc32(view[:end]):
        raise ValueError("the frame's checksum is wrong")
    _, value_type, flags, reserved, number, total, offset, loss, lineage = _HEADER.unpack_from(data)
    if flags > _ACK | _FINISHED | _EXAMPLES or reserved:
        raise ValueError("the frame uses reserved bits")
    examples = 0
    if flags & _EXAMPLES:
        end -= _U32.size
        [examples] = _U32.unpack_from(data, end)
    body, compressed = view[HEADER_SIZE:end], None
    if value_type == _TYPE_COMPRESSED:
        values, count, compressed = np.empty(0, FLOAT32), int.from_bytes(body[: _U32.size], "little"), body
    else:
        values = _decode_values(value_type, body)
        count = values.size
    if not offset < offset + count <= total <= _MAX_TOTAL or len(body) < count // 2 + _U32.size * bool(compressed):
        raise ValueError("the frame does not hold the values that its header announces")
    if not compressed and first_non_finite(values) is not None:
        raise ValueError("the frame holds a value that is not finite")
    ack, finished = bool(flags & _ACK), bool(flags & _FINISHED)
    return Frame(number, total, offset, values, loss, ack, finished, lineage, examples, compressed)


def _decode_values(value_type: int, payload: memoryview) -> Vector:
    if (stored := _TYPES.get(value_type)) is None:
        raise ValueError(f"the frame has the unknown value type {value_type}")
    if len(payload) % stored.itemsize:
        raise ValueError("the frame ends within a value")
    values: Vector = np.frombuffer(payload, stored)
    if value_type == _TYPE_FLOAT32:
        return values
    if value_type == _TYPE_BFLOAT16:
        return np.left_shift(values, 16, dtype="<u4").view(FLOAT32)
    with np.errstate(over="ignore"):
        return values.astype(FLOAT32)


def is_frame(data: Bytes) -> bool:
    return data[: len(MAGIC)] == MAGIC


def is_compressed(start: Bytes) -> bool:
    return start[len(MAGIC)] == _TYPE_COMPRESSED


def peek(start: Bytes) -> tuple[int, bool]:
    """Return `round` and `finished` from the start of a frame, whose checksum is yet to come."""
    _, _, flags, _, number, *_ = _HEADER.unpack_from(start)
    return number, bool(flags & _FINISHED)


@functools.lru_cache(maxsize=8)
def lineage_tag(lineage: str) -> int:
    """Return what stands for a lineage in a gradient's frames."""
    return crc32(lineage.encode()) or 1


def first_non_finite(values: Vector) -> int | None:
    finite = np.isfinite(values)
    return None if finite[index := finite.argmin()] else int(index)


def capacity(max_payload: int) -> int:
    """How many values fit in a frame under a broker's payload limit."""
    return max(1, (max_payload - _MAX_OVERHEAD) // FLOAT32.itemsize)
