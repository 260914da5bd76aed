"""What a PyTorch module holds: each entry of its state_dict, what kind it is, and its name in a model file."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

from .errors import LayoutError
from .parameters import Shapes, check_shapes

_LOCAL = "_robustgd_local"
"""The attribute in which a module lists the patterns of its names that stay at the site."""

_REAL = torch.float16, torch.bfloat16, torch.float32, torch.float64


class Kind(Enum):
    TRAINED = auto()
    FROZEN = auto()  # a parameter that takes no gradient
    BUFFER = auto()  # floats that the model sets itself, extra state included
    DISCRETE = auto()  # integers or booleans, which a file can hold but no average can
    OPAQUE = auto()  # whatever else: a dict of extra state, or a sparse, quantized or float8 tensor


@dataclass(frozen=True, eq=False)
class Entry:
    key: str
    """Its name in the state_dict."""
    name: str
    """Its name without wrappers."""
    adapter_name: str | None
    """Its name in PEFT's adapter file, if it belongs there."""
    value: Any
    kind: Kind
    local: bool
    live: bool
    """Whether `value` is the module's own tensor, and not a copy made for the state_dict."""

    @property
    def file_name(self) -> str:
        return self.adapter_name or self.name

    @property
    def lazy(self) -> bool:
        return nn.parameter.is_lazy(self.value)

    @property
    def infinite(self) -> bool:
        """Whether it is a buffer that the daemon would refuse, such as an attention mask."""
        return self.kind is Kind.BUFFER and not self.lazy and not as_real(self.value).float().isfinite().all()


class State:
    """A module's entries at one moment. `forward` may replace a buffer, so make a new one for each use."""

    def __init__(self, model: nn.Module, *, saving: bool = False) -> None:
        self._prefix = ""
        while inner := _inner_name(model):
            model, self._prefix = model.get_submodule(inner), f"{self._prefix}{inner}."
        self.model = model
        self.has_adapter = bool(getattr(model, "peft_config", None))
        modules = dict(model.named_modules(remove_duplicate=False))
        self._wrapped = {_join(path, inner) for path, module in modules.items() if (inner := _inner_name(module))}
        self._local = [
            (self._unwrapped(_join(path, "")), pattern)
            for path, module in modules.items()
            for pattern in vars(module).get(_LOCAL, ())
        ]
        self.entries = list(self._read(saving))

    def keep_local(self, patterns: Sequence[str]) -> None:
        names = [entry.name for entry in self.entries]
        names += [self._unwrapped(key) for key, _ in self.model.named_parameters()]
        for pattern in patterns:
            if not any(_selects(pattern, name) for name in names):
                raise LayoutError(f"{pattern!r} names nothing in this {type(self.model).__name__}")
        vars(self.model)[_LOCAL] = (*vars(self.model).get(_LOCAL, ()), *(patterns or ["*"]))

    def match(self, shapes: Shapes) -> tuple[dict[str, Entry], list[Entry]]:
        """Return the entry for each float tensor of a model file, and those that are in no file and not declared local.

        A file may lack frozen parameters, all but one name of a tied tensor, and the buffers under an adapter.
        """
        self.check()
        matched, rest = {}, []
        for entry in self.entries:
            name = self._name_in(shapes, entry)
            if name is not None and entry.kind not in (Kind.DISCRETE, Kind.OPAQUE):
                matched[name] = entry
            elif not entry.local and entry.kind is not Kind.FROZEN:
                rest.append(entry)
        tied = {id(entry.value) for entry in matched.values()}
        rest = [entry for entry in rest if id(entry.value) not in tied]
        lacking = {entry.file_name: () for entry in rest if self._must_be_shared(entry)}
        held = {name: shapes[name] if e.lazy else tuple(as_real(e.value).shape) for name, e in matched.items()}
        try:
            check_shapes(held | lacking, shapes)
        except LayoutError as error:
            if lacking and len(held) == len(shapes):
                raise LayoutError(f"{error}. To keep a layer at the site, call robustgd.torch.keep_local") from None
            raise
        return matched, rest

    def discrete(self, names: Container[str]) -> dict[str, Entry]:
        """Return the entry for each of a model file's integer and boolean tensors that is not declared local."""
        entries = (entry for entry in self.entries if entry.kind is Kind.DISCRETE and not entry.local)
        return {name: entry for entry in entries if (name := self._name_in(names, entry)) is not None}

    def assign(self, values: Mapping[Entry, torch.Tensor]) -> None:
        """Copy values into the module, leaving its local entries as they are."""
        copies = {}
        with torch.no_grad():
            for entry, value in values.items():
                if entry.local:
                    continue
                if entry.value.is_complex():
                    value = torch.view_as_complex(value)
                if entry.lazy:
                    entry.value.materialize(value.shape)
                if entry.live:
                    entry.value.copy_(value)
                else:
                    copies[entry.key] = value.to(entry.value)
        if copies:
            state = self.model.state_dict()
            state.update(copies)
            self.model.load_state_dict(state)

    def _name_in(self, names: Container[str], entry: Entry) -> str | None:
        return next((name for name in (entry.file_name, entry.name, self._prefix + entry.key) if name in names), None)

    def _must_be_shared(self, entry: Entry) -> bool:
        if entry.kind is Kind.BUFFER:
            return entry.adapter_name is not None or not (self.has_adapter or entry.infinite)
        return entry.kind is Kind.TRAINED

    def _read(self, saving: bool) -> Iterator[Entry]:
        state = self.model.state_dict(keep_vars=True)
        parameters = {id(parameter) for parameter in self.model.parameters()}
        live = parameters | {id(buffer) for buffer in self.model.buffers()}
        adapter = _adapter_names(self.model, state, saving) if self.has_adapter else {}
        for key, value in state.items():
            name, kind = self._unwrapped(key), _kind(value, id(value) in parameters)
            yield Entry(key, name, adapter.get(key), value, kind, self._is_local(name), id(value) in live)

    def _is_local(self, name: str) -> bool:
        return any(name.startswith(path) and _selects(pattern, name[len(path) :]) for path, pattern in self._local)

    def _unwrapped(self, key: str) -> str:
        if not self._wrapped:
            return key
        parts = key.split(".")
        return ".".join(part for i, part in enumerate(parts) if ".".join(parts[: i + 1]) not in self._wrapped)

    def check(self) -> None:
        """Refuse what could neither be trained nor be left alone."""
        shared = {id(entry.value): entry for entry in self.entries if entry.live and not entry.local}
        for entry in self.entries:
            if entry.local and (twin := shared.get(id(entry.value))):
                raise LayoutError(f"{entry.name!r} is local, but tied to {twin.name!r}, which is not")
            if entry.local or entry.kind not in (Kind.TRAINED, Kind.BUFFER):
                continue
            if entry.value.is_meta:
                raise LayoutError(f"{entry.name!r} is on the meta device, and has no values: call to_empty() first")
            if hasattr(entry.value, "device_mesh"):
                raise LayoutError(f"{entry.name!r} is sharded: pass a copy of the model that holds whole tensors")
        reached = {id(entry.value) for entry in self.entries if entry.kind is Kind.TRAINED}
        for name, parameter in self.model.named_parameters():
            if parameter.requires_grad and id(parameter) not in reached and not self._is_local(self._unwrapped(name)):
                raise LayoutError(
                    f"{name!r} takes gradients, but state_dict() does not hold it as a dense tensor of 16 to 64 bits"
                )


def _selects(pattern: str, name: str) -> bool:
    """Whether a shell-style pattern names this tensor, or a module above it."""
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")


def as_real(tensor: torch.Tensor) -> torch.Tensor:
    """A complex tensor travels with a last axis of two: its real and imaginary parts."""
    tensor = tensor.detach()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _kind(value: object, is_parameter: bool) -> Kind:
    if not isinstance(value, torch.Tensor):
        return Kind.OPAQUE
    if value.layout is not torch.strided or value.is_quantized:
        return Kind.OPAQUE
    if value.dtype not in _REAL and not value.dtype.is_complex:
        return Kind.OPAQUE if value.dtype.is_floating_point else Kind.DISCRETE
    if value.requires_grad and value.is_leaf:
        return Kind.TRAINED
    return Kind.FROZEN if is_parameter else Kind.BUFFER


def _inner_name(module: nn.Module) -> str | None:
    """The attribute in which a wrapper keeps the user's module."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return "module"
    return "_orig_mod" if "_orig_mod" in module._modules else None  # torch.compile's


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _adapter_names(model: Any, state: dict[str, Any], saving: bool) -> dict[str, str]:
    """Map the keys of the active adapter's tensors to the names that PEFT's `save_pretrained` gives them."""
    import peft  # only a model that came from it leads here

    active = getattr(model, "active_adapter", None)
    adapter = active if isinstance(active, str) else next(iter(model.peft_config))
    # "auto" adds an embedding that was resized. It asks the model hub, so it is not for every round.
    saved = peft.get_peft_model_state_dict(model, state, adapter, save_embedding_layers="auto" if saving else False)
    prefix = "base_model.model." if vars(model).get("_hf_peft_config_loaded") else ""  # transformers' add_adapter
    names = {id(value): prefix + name for name, value in saved.items()}
    # PEFT computes this one. It equals the parameter, unless a network encodes the prompt.
    if "prompt_embeddings" in saved and len(learnt := list(model.prompt_encoder[adapter].parameters())) == 1:
        names[id(learnt[0])] = "prompt_embeddings"
    return {key: key if key in saved else names[id(value)] for key, value in state.items() if id(value) in names}
