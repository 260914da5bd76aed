"""PyTorch models as robustgd clients.

    for r in client.rounds():
        robustgd.torch.load(r, model)
        loss_of(model, batch).backward()
        robustgd.torch.send_gradient(r, model)

Tensors are matched to the daemon's `init` file by name and shape. docs/pytorch.md says what becomes of each kind.
"""

import json
import logging
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import SupportsFloat, SupportsIndex
from weakref import WeakKeyDictionary

import numpy as np
import safetensors.torch
import torch
from torch import nn

from .errors import Error, LayoutError
from .frame import Vector
from .parameters import Parameters, Round, Sent, as_float, counts_batches
from .retry import log
from .torch_state import Entry, Kind, State, as_real

__all__ = ["keep_local", "load", "load_file", "save", "send_gradient", "send_update"]

_BUFFERS_KEY = "robustgd.buffers"  # in a file's metadata: the tensors whose change the daemon applies in full
_MAX_OVERFLOWS = 32  # in a row. A GradScaler starts at 2**16, and halves its scale at each.


@dataclass
class _Site:
    """What is remembered of a model between calls."""

    unshared: dict[str, torch.Tensor] = field(default_factory=dict)  # buffers that the daemon lacks, as at `load`
    warned: set[str] = field(default_factory=set)
    overflows: int = 0
    checksums: Mapping[str, int] | None = None  # the daemon's, once the model's integers have been found to match

    def warn(self, names: Iterable[str], text: str) -> None:
        """Log once for each tensor."""
        if fresh := [name for name in names if name not in self.warned]:
            self.warned.update(fresh)
            log.warning("%s: %s", _listed(fresh), text)


_sites: WeakKeyDictionary[nn.Module, _Site] = WeakKeyDictionary()


def keep_local(module: nn.Module, *names: str) -> None:
    """Keep a module, or the named parts of it, at the site: they are never saved, loaded or sent.

    A name is that of a tensor or a submodule, and may hold `*`. Call it before `save`, and on each site.
    """
    State(module).keep_local(names)


def save(model: nn.Module, path: str | os.PathLike[str], *, frozen: bool | None = None) -> None:
    """Write the .safetensors file for the daemon's `init`.

    frozen: whether to include frozen parameters, which sites then download in every round. By default they are
    included, except in a PEFT model, whose file is then an adapter file.

    Tied weights are written under each of their names, so that an export loads with `load_state_dict`.
    """
    state = State(model, saving=True)
    state.check()
    frozen = not state.has_adapter if frozen is None else frozen
    # Integers are there for the sites to be checked against. Those of a base model may be its quantized weights.
    wanted = {Kind.TRAINED, Kind.BUFFER} if state.has_adapter else {Kind.TRAINED, Kind.BUFFER, Kind.DISCRETE}
    tensors, buffers = {}, []
    for entry in state.entries:
        if entry.local or entry.kind is Kind.OPAQUE or entry.infinite:
            continue
        if not (frozen or entry.adapter_name or entry.kind in wanted):
            continue
        if entry.lazy:
            raise LayoutError(f"{entry.name!r} is lazy, and has no shape yet: pass one batch through the model first")
        tensors[entry.file_name] = as_real(entry.value).to("cpu", copy=True).contiguous()
        if entry.kind is Kind.BUFFER:
            buffers.append(entry.file_name)
    safetensors.torch.save_file(tensors, os.fspath(path), {"format": "pt", _BUFFERS_KEY: json.dumps(buffers)})


def load(r: Parameters, model: nn.Module) -> None:
    """Copy the round's parameters into the model, and clear its gradients."""
    state, published = State(model), r.tensors
    matched, unshared = state.match(r.shapes)
    site = _sites.setdefault(state.model, _Site())
    if site.checksums != r.checksums:
        _check_integers(r, state.discrete(r.checksums))
        site.checksums = r.checksums
    state.assign({entry: torch.tensor(published[name], device="cpu") for name, entry in matched.items()})
    model.zero_grad()

    site.unshared = {entry.name: entry.value.detach().clone() for entry in unshared if _can_drift(entry)}
    site.warn(
        (entry.name for entry in unshared if entry.kind is Kind.OPAQUE and not isinstance(entry.value, nn.Parameter)),
        "only dense tensors can be federated, so this stays at the site. If that is meant, call keep_local",
    )


def load_file(path: str | os.PathLike[str], model: nn.Module) -> None:
    """Copy a model file into the model. Unlike `load_state_dict`, it expects only what `save` writes."""
    with torch.device("cpu"):
        tensors = safetensors.torch.load_file(os.fspath(path))
    state = State(model)
    matched, _ = state.match({name: tuple(t.shape) for name, t in tensors.items() if t.is_floating_point()})
    matched |= state.discrete(tensors)
    state.assign({entry: tensors[name] for name, entry in matched.items()})


def send_gradient(
    r: Round[Sent], model: nn.Module, loss: SupportsFloat | None = None, *, examples: SupportsIndex | None = None
) -> Sent:
    """Send what `backward` has left in the model, and the change in its buffers. Under asyncio, await the result.

    If the gradient has overflowed, as is routine under a GradScaler, nothing is sent and the round comes again.
    """
    if all(parameter.grad is None for parameter in model.parameters()):
        raise Error("the model has no gradients: call backward() after load(), or use send_update()")
    site, matched = _match(r, model)
    published, statistics = r.tensors, {tensor.name for tensor in r.layout if tensor.statistic}
    trained = {name for name, entry in matched.items() if entry.kind is Kind.TRAINED and not entry.local}
    if mistaken := sorted(trained & statistics):
        raise LayoutError(f"{_listed(mistaken)}: this takes gradients here, but the daemon averages it as a buffer")
    values = {
        name: _gradient(entry, published[name]) if name in trained else _change(entry, published[name])
        for name, entry in matched.items()
    }
    if unmarked := [name for name in matched if name not in trained and name not in statistics and values[name].any()]:
        raise LayoutError(
            f"{_listed(unmarked)}: the model changes this itself, but the daemon would take the change for a gradient. "
            "Make it a buffer, write `init` with robustgd.torch.save, and restart the daemon; or call keep_local"
        )

    finite_loss = loss is None or math.isfinite(as_float(loss))
    if finite_loss and site.overflows < _MAX_OVERFLOWS and _overflowed(values, trained):
        site.overflows += 1
        log.log(
            logging.WARNING if site.overflows == 1 else logging.INFO,
            "the gradient for round %d is not finite, so the round comes again",
            r.number,
        )
        return r.retry()
    site.overflows = 0
    return r.send(values, loss, examples=examples)


def send_update(
    r: Round[Sent], model: nn.Module, loss: SupportsFloat | None = None, *, examples: SupportsIndex | None = None
) -> Sent:
    """Send the result of local training: the round's weights less the model's. Under asyncio, await the result."""
    _, matched = _match(r, model)
    published = r.tensors
    values = {name: _change(entry, published[name]) for name, entry in matched.items()}
    return r.send(values, loss, examples=examples)


def _match(r: Parameters, model: nn.Module) -> tuple[_Site, dict[str, Entry]]:
    """Return the entries to send, having named any other that changed since `load`."""
    state = State(model)
    matched, unshared = state.match(r.shapes)
    site = _sites.setdefault(state.model, _Site())
    changed = [e for e in unshared if e.name in site.unshared and not _same(e.value, site.unshared[e.name])]
    if floats := [entry.name for entry in changed if entry.kind is Kind.BUFFER]:
        raise LayoutError(
            f"{_listed(floats)}: this changes in training, but is not in the daemon's model. "
            "Write `init` with robustgd.torch.save while it is finite, or call keep_local"
        )
    site.warn(
        (entry.name for entry in changed),
        "this changes in training, but integers and booleans cannot be averaged, so it stays at the site and is "
        "exported as it was in `init`. Make it a float to federate it, or call keep_local",
    )
    return site, matched


def _check_integers(r: Parameters, entries: Mapping[str, Entry]) -> None:
    """Sites with another random permutation or mask would average weights that mean different things."""
    if differing := r.differing({name: entry.value.numpy(force=True) for name, entry in entries.items()}):
        raise LayoutError(
            f"{_listed(differing)}: this differs from the daemon's `init`, and integers and booleans do not travel. "
            "First call robustgd.torch.load_file with that file or an export; or keep_local, if sites may differ"
        )


def _can_drift(entry: Entry) -> bool:
    """Whether a change in a buffer would part the sites' models."""
    if isinstance(entry.value, nn.Parameter) or counts_batches(entry.name):
        return False
    return entry.kind is not Kind.OPAQUE and not entry.lazy


def _same(now: torch.Tensor, before: torch.Tensor) -> bool:
    return now.shape == before.shape and bool(now.isclose(before.to(now), 0, 0, equal_nan=True).all())


def _gradient(entry: Entry, published: Vector) -> Vector:
    if (gradient := entry.value.grad) is None:
        return np.zeros_like(published)
    return as_real(gradient.to_dense()).float().numpy(force=True)


def _change(entry: Entry, published: Vector) -> Vector:
    if entry.local:
        return np.zeros_like(published)
    value = as_real(entry.value)
    # A half-precision model started from rounded weights, and that rounding is no part of what it learnt.
    start = torch.tensor(published, device="cpu").to(value.dtype)
    exact = torch.promote_types(value.dtype, torch.float32)
    return (start.to(exact) - value.to("cpu", exact)).float().numpy()


def _overflowed(values: Mapping[str, Vector], trained: set[str]) -> bool:
    return not all(np.isfinite(values[name]).all() for name in trained)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:3])) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
