"""Compressed payloads, as docs/protocol.md gives them. Decoding gives the same bits as the daemon's."""

import struct
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import numpy.typing as npt

from .frame import FLOAT32_MAX

Floats = npt.NDArray[np.float32]
Run = tuple[int, int]
"""The offset and the length of consecutive values."""

MAX_VALUES = 1 << 16

_HEADER = struct.Struct("<IIQf")
_RUN = struct.Struct("<II")


class Codec(Protocol):
    """The body of a payload."""

    number: int

    def size(self, count: int) -> int:
        """Return the number of bytes that `count` values take."""

    def encode(self, values: Floats, seed: int) -> tuple[bytes, float]:
        """Return the body, and the squared length of what it loses."""

    def decode(self, body: memoryview, seed: int) -> Floats:
        """Return the values, with any padding."""


class BFloat16:
    """The upper half of each float32, rounded to the nearest."""

    number = 1
    _LARGEST = np.uint32(0x7F7F0000).view(np.float32)

    def size(self, count: int) -> int:
        return 2 * count

    def encode(self, values: Floats, seed: int) -> tuple[bytes, float]:
        bits = values.clip(-self._LARGEST, self._LARGEST).view(np.uint32)
        bits += (bits >> 16 & 1) + 0x7FFF
        bits &= 0xFFFF0000
        lost = (bits.view(np.float32) - values).astype(np.float64)
        return (bits >> 16).astype("<u2").tobytes(), float(np.einsum("i,i", lost, lost))

    def decode(self, body: memoryview, seed: int) -> Floats:
        return (np.frombuffer(body, "<u2").astype(np.uint32) << 16).view(np.float32)


class FourBit:
    """Blocks of 256 values, rotated at random and rounded to 16 even levels, without bias."""

    number = 2
    _BLOCK = np.dtype([("scale", "<f4"), ("codes", "u1", 128)])
    _SPACING = 0.335  # of the levels, in standard deviations
    _SUM_MARGIN = 5e-5  # as a part of a block's squared length; it covers the rounding of sums in float32
    _HADAMARD = np.array([[(-1) ** (i & j).bit_count() for j in range(16)] for i in range(16)], np.float32)
    _SIGNS_OF_BYTE = 1 - 2 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little").astype(
        np.float32
    )

    def size(self, count: int) -> int:
        return -(-count // 256) * self._BLOCK.itemsize

    def encode(self, values: Floats, seed: int) -> tuple[bytes, float]:
        wide = np.zeros((-(-len(values) // 256), 256))  # float64 holds the square of any float32
        wide.ravel()[: len(values)] = values
        energy = np.einsum("ij,ij->i", wide, wide)
        spacing = self._SPACING / 16 * np.sqrt(np.where(energy > 0, energy, 1))
        wide *= (1 / (16 * spacing))[:, None]
        flipped = wide.astype(np.float32)
        flipped *= self._signs(seed, len(wide))
        z = self._transform(flipped)

        u = np.floor(z, out=flipped).clip(-8, 7, out=flipped)
        codes = (u[:, :128] + 16 * u[:, 128:] + 0x88).astype(np.uint8)
        u *= 2
        u += 1
        along = spacing * np.einsum("ij,ij->i", z, u)
        blocks = np.empty(len(wide), self._BLOCK)
        blocks["scale"], blocks["codes"] = energy / (16 * np.where(energy > 0, along, 1)), codes
        factor = 16 * blocks["scale"].astype(np.float64)
        lost = energy * (1 + self._SUM_MARGIN) - 2 * factor * along + factor**2 * np.einsum("ij,ij->i", u, u)
        return blocks.tobytes(), float(lost.sum())

    def decode(self, body: memoryview, seed: int) -> Floats:
        blocks = np.frombuffer(body, self._BLOCK)
        scales = blocks["scale"]
        if not ((scales >= 0) & np.isfinite(scales)).all():
            raise ValueError("a block's scale must be finite and at least 0")
        codes = np.concatenate([blocks["codes"] & 15, blocks["codes"] >> 4], 1).view(np.int8)
        values = self._transform((2 * codes - 15).astype(np.float32))  # of small integers, so it is exact
        values *= self._signs(seed, len(blocks))
        with np.errstate(over="ignore"):  # the caller refuses what is not finite
            values *= scales[:, None]
        return values.ravel()

    def _transform(self, blocks: Floats) -> Floats:
        """Multiply by the Hadamard matrix of order 256, which is that of order 16 along both sides of a square."""
        squares = self._HADAMARD @ blocks.reshape(-1, 16, 16) @ self._HADAMARD
        return squares.reshape(-1, 256)

    def _signs(self, seed: int, blocks: int) -> Floats:
        counters = np.arange(4 * blocks, dtype=np.uint64)
        counters += _split_mix(np.array([seed], np.uint64))
        signs: Floats = self._SIGNS_OF_BYTE.take(_split_mix(counters).astype("<u8").view(np.uint8), 0)
        return signs.reshape(-1, 256)


def _split_mix(states: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
    """Return the output of SplitMix64 from each state."""
    x: npt.NDArray[np.uint64] = states + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x


CODECS: dict[str, Codec] = {"bfloat16": BFloat16(), "4bit": FourBit()}


def size(codec: Codec, count: int, exact: Sequence[Run] = ()) -> int:
    """Return the length of a payload."""
    return _HEADER.size + codec.size(count) + sum(_RUN.size + 4 * length for _, length in exact)


def encode(codec: Codec, values: Floats, seed: int, exact: Sequence[Run] = ()) -> bytes:
    """Return the payload of 1 to MAX_VALUES finite values. Those in `exact`, which is ascending, stay float32."""
    lossy, runs = values.copy() if exact else values, []
    for offset, length in exact:
        runs += [_RUN.pack(offset, length), values[offset : offset + length].astype("<f4").tobytes()]
        lossy[offset : offset + length] = 0  # or they would set the scale of their neighbours
    body, lost = codec.encode(lossy, seed)
    error = min(1.001 * lost**0.5, FLOAT32_MAX)  # with a margin for rounding
    return b"".join([_HEADER.pack(codec.number, len(values), seed, error), body, *runs])


def decode(payload: memoryview) -> Floats:
    """Return a payload's values, which may not be finite. A damaged one raises ValueError."""
    if len(payload) < _HEADER.size:
        raise ValueError("compressed values are too short for their header")
    number, count, seed, error = _HEADER.unpack_from(payload)
    codec = next((codec for codec in CODECS.values() if codec.number == number), None)
    if codec is None or not 1 <= count <= MAX_VALUES or not 0 <= error <= FLOAT32_MAX:
        raise ValueError(f"no codec reads a header with the number {number}, {count} values and an error of {error}")
    at = _HEADER.size + codec.size(count)
    if len(payload) < at:
        raise ValueError(f"{count} compressed values take {at} bytes, and there are {len(payload)}")
    values, end = codec.decode(payload[_HEADER.size : at], seed)[:count], 0
    while at < len(payload):
        offset, length = _RUN.unpack_from(payload, at) if at + _RUN.size <= len(payload) else (0, 0)
        start, at = at + _RUN.size, at + _RUN.size + 4 * length
        if length == 0 or offset < end or offset + length > count or at > len(payload):
            raise ValueError("a run of exact values is empty, out of order, beyond the frame or cut short")
        end = offset + length
        values[offset:end] = np.frombuffer(payload[start:at], "<f4")
    return values
