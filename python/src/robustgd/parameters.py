"""A round's parameters, and the named tensors inside them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Generic, NamedTuple, SupportsFloat, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from zlib_ng.zlib_ng import crc32

from .errors import LayoutError, Refused
from .frame import FLOAT32, Vector, first_non_finite

Gradient = ArrayLike | Mapping[str, ArrayLike]
Shapes = Mapping[str, tuple[int, ...]]
Sent = TypeVar("Sent", covariant=True)


def as_float(value: SupportsFloat) -> float:
    """Convert a loss or a figure. PyTorch warns if a tensor that requires a gradient is not detached first."""
    return float(value.detach() if hasattr(value, "detach") else value)


class Tensor(NamedTuple):
    """Where a named array lies in the flat vector, in row-major order."""

    name: str
    shape: tuple[int, ...]
    offset: int
    statistic: bool = False
    """Whether the daemon applies its change in full, as for a running mean, and takes no step on it."""

    def view(self, vector: Vector) -> Vector:
        return vector[self.offset : self.offset + math.prod(self.shape)].reshape(self.shape)


@dataclass(frozen=True, eq=False)
class Parameters:
    """The point at which to take the gradient in one round."""

    number: int
    """The round."""
    params: Vector
    """The flat vector. It is read-only: copy it to train on it."""
    layout: tuple[Tensor, ...] = field(repr=False)
    checksums: Mapping[str, int] = field(repr=False)
    """The CRC-32 of each integer or boolean tensor in the daemon's model file. Those do not travel."""

    @property
    def tensors(self) -> dict[str, Vector]:
        """Views of `params`, with the names and shapes of the daemon's model file."""
        return {tensor.name: tensor.view(self.params) for tensor in self.layout}

    @property
    def shapes(self) -> Shapes:
        return {tensor.name: tensor.shape for tensor in self.layout}

    def same_as(self, other: "Parameters") -> bool:
        return (self.number, self.layout) == (other.number, other.layout) and np.array_equal(self.params, other.params)

    def differing(self, arrays: Mapping[str, np.ndarray]) -> list[str]:
        """Name the integer and boolean arrays that are not those of the daemon's model file."""
        return [
            name
            for name, array in arrays.items()
            if name in self.checksums and not counts_batches(name) and _checksum(array) != self.checksums[name]
        ]

    def flatten(self, gradient: Gradient) -> Vector:
        """Copy a gradient into a new float32 vector. What overflows becomes infinite."""
        if type(gradient) is np.ndarray and gradient.dtype == FLOAT32 and gradient.shape == self.params.shape:
            return gradient.flatten()
        vector = np.empty(self.params.size, FLOAT32)
        if isinstance(gradient, Mapping):
            arrays = {name: np.asarray(array) for name, array in gradient.items()}
            check_shapes({name: array.shape for name, array in arrays.items()}, self.shapes)
            pairs = [(tensor.view(vector), arrays[tensor.name]) for tensor in self.layout]
        else:
            array = _as_one_array(gradient)
            if array.size != vector.size:
                raise Refused("wrong_size", f"the gradient has {array.size} values, but the model has {vector.size}")
            self._check_unnamed(array)
            pairs = [(vector.reshape(array.shape), array)]
        with np.errstate(over="ignore"):
            for target, source in pairs:
                if source.dtype.kind not in "fiu":
                    raise Refused("malformed", f"the gradient holds {source.dtype}, not real numbers")
                target[...] = source
        return vector

    def _check_unnamed(self, array: np.ndarray) -> None:
        """Refuse a transposed matrix or a list of layers, whose values would land in the wrong places."""
        if array.squeeze().ndim <= 1:
            return
        if len(self.layout) > 1:
            raise LayoutError(
                f"the gradient has shape {list(array.shape)}, but the model has {len(self.layout)} tensors: "
                "send them by name, in a mapping like `tensors`"
            )
        if len((sole := self.layout[0]).shape) > 1:
            check_shapes({sole.name: array.shape}, self.shapes)

    def check_finite(self, vector: Vector) -> None:
        if (index := first_non_finite(vector)) is not None:
            name = next(tensor.name for tensor in reversed(self.layout) if tensor.offset <= index)
            raise Refused("non_finite", f"value {index}, in {name!r}, is {vector[index]} as a float32")


def counts_batches(name: str) -> bool:
    """Whether this is BatchNorm's counter, which is each site's own."""
    return name.endswith("num_batches_tracked")


def _checksum(array: np.ndarray) -> int:
    return crc32(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())


def check_shapes(shapes: Shapes, wanted: Shapes) -> None:
    """Raise a LayoutError unless these are exactly the wanted tensors, in any order."""
    missing = [f"{name!r} is missing" for name in wanted if name not in shapes]
    unknown = [f"{name!r} is not in the daemon's model" for name in sorted(shapes) if name not in wanted]
    misshapen = [
        f"{name!r} has shape {list(shapes[name])}, but the daemon's has {list(shape)}"
        for name, shape in wanted.items()
        if shapes.get(name, shape) != shape
    ]
    # Taking the kinds in turn puts a name beside its renamed twin.
    if faults := [fault for fault in chain(*zip_longest(missing, unknown, misshapen)) if fault]:
        more = f"; and {len(faults) - 5} more" if len(faults) > 5 else ""
        raise LayoutError(f"the tensors do not match the daemon's `init` file: {'; '.join(faults[:5])}{more}")


def _as_one_array(gradient: ArrayLike | None) -> np.ndarray:
    advice = "send one flat array, or a mapping like `tensors`"
    if gradient is None:
        raise Refused("malformed", f"the gradient is None: {advice}")
    try:
        return np.asarray(gradient)
    except ValueError as error:
        raise Refused("malformed", f"the gradient has parts of different shapes: {advice}") from error


@dataclass(frozen=True, eq=False)
class Round(Parameters, Generic[Sent]):
    """Parameters that await this client's gradient, or a model that awaits an evaluator's figures."""

    _send: Callable[[Gradient, SupportsFloat | None, SupportsIndex | None], Sent] = field(repr=False)
    _retry: Callable[[], Sent] = field(repr=False)
    _report: Callable[[Mapping[str, SupportsFloat]], Sent] = field(repr=False)

    def send(
        self, gradient: Gradient, loss: SupportsFloat | None = None, *, examples: SupportsIndex | None = None
    ) -> Sent:
        """Send the gradient at `params`: an array of that size, or a mapping like `tensors`. Under asyncio, await it.

        The values are copied, so the caller may reuse its arrays. `examples` is how much data the gradient stands for.
        """
        return self._send(gradient, loss, examples)

    def retry(self) -> Sent:
        """In place of `send`: have `rounds` yield this round again at once, or a newer one. Under asyncio, await it."""
        return self._retry()

    def report(self, figures: Mapping[str, SupportsFloat] | None = None, /, **named: SupportsFloat) -> Sent:
        """Give an evaluator's figures for this model, however far training has moved on. Under asyncio, await it."""
        return self._report({**(figures or {}), **named})
