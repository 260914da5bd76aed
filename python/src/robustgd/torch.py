"""PyTorch models as robustgd clients.

    for r in client.rounds():
        robustgd.torch.load(r, model)
        loss_of(model, batch).backward()
        robustgd.torch.send_gradient(r, model)

Tensors are matched to the daemon's `init` file by name and shape. Integer buffers are left alone.
"""

import os
import re
from collections.abc import Callable
from typing import SupportsFloat, SupportsIndex

import safetensors.torch
import torch

from .errors import Error
from .frame import Vector
from .parameters import Parameters, Round, Sent

__all__ = ["load", "save", "send_gradient", "send_update"]

# The daemon knows running statistics by these names, and subtracts what is sent for them with a step of 1.
_STATISTIC = re.compile(r"(^|[./])(running_mean|running_var|moving_mean|moving_variance)$")


def save(model: torch.nn.Module, path: str | os.PathLike[str]) -> None:
    """Write the .safetensors file for the daemon's `init`.

    Tied weights are written under each of their names, so that an export loads with `load_state_dict`.
    """
    state = {name: value.clone(memory_format=torch.contiguous_format) for name, value in model.state_dict().items()}
    safetensors.torch.save_file(state, os.fspath(path))


def load(r: Parameters, model: torch.nn.Module) -> None:
    """Copy the round's parameters into the model, and clear its gradients."""
    published = r.tensors
    with torch.no_grad():
        for name, tensor in _match(r, model).items():
            tensor.copy_(torch.tensor(published[name]))
    model.zero_grad()


def send_gradient(
    r: Round[Sent], model: torch.nn.Module, loss: SupportsFloat | None = None, *, examples: SupportsIndex | None = None
) -> Sent:
    """Send what `backward` has left in the model, and the change in its BatchNorm statistics.

    A parameter that is frozen or has no gradient counts as zero. Under asyncio, await the result.
    """
    if all(parameter.grad is None for parameter in model.parameters()):
        raise Error("the model has no gradients: call backward() after load(), or use send_update()")

    def gradient(name: str, tensor: torch.Tensor, published: Vector) -> torch.Tensor:
        if _STATISTIC.search(name):
            return _change(name, tensor, published)
        if tensor.grad is None or not tensor.requires_grad:
            return torch.zeros(()).expand(tensor.shape)
        return tensor.grad.to_dense()

    return _send(r, model, gradient, loss, examples)


def send_update(
    r: Round[Sent], model: torch.nn.Module, loss: SupportsFloat | None = None, *, examples: SupportsIndex | None = None
) -> Sent:
    """Send the result of local training: the round's weights less the model's. Under asyncio, await the result."""
    return _send(r, model, _change, loss, examples)


def _change(_name: str, tensor: torch.Tensor, published: Vector) -> torch.Tensor:
    # A half-precision model started from rounded weights, and that rounding is no part of what it learnt.
    start = torch.tensor(published).to(tensor.dtype)
    exact = torch.promote_types(tensor.dtype, torch.float32)
    return start.to(exact) - tensor.to("cpu", exact)


def _send(
    r: Round[Sent],
    model: torch.nn.Module,
    value_of: Callable[[str, torch.Tensor, Vector], torch.Tensor],
    loss: SupportsFloat | None,
    examples: SupportsIndex | None,
) -> Sent:
    published = r.tensors
    with torch.no_grad():
        values = {
            name: value_of(name, tensor, published[name]).float().numpy(force=True)
            for name, tensor in _match(r, model).items()
        }
    return r.send(values, loss.item() if isinstance(loss, torch.Tensor) else loss, examples=examples)


def _match(r: Parameters, model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Return the model's tensor for each of the daemon's.

    The daemon need not know a frozen parameter, nor more than one name of a tied one.
    """
    state = {
        name: tensor
        for name, tensor in model.state_dict(keep_vars=True).items()
        if isinstance(tensor, torch.Tensor) and (tensor.is_floating_point() or tensor.is_complex())
    }
    known = {tensor.name for tensor in r.layout}
    excused = {id(state[name]) for name in known & state.keys()}
    excused |= {id(parameter) for parameter in model.parameters() if not parameter.requires_grad}
    matched = {name: tensor for name, tensor in state.items() if name in known or id(tensor) not in excused}
    r.check_shapes({name: tuple(tensor.shape) for name, tensor in matched.items()})
    return matched
