"""The daemon's answers, which are the same on every transport."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import frame
from .codec import CODECS
from .compressed import Compression
from .errors import Interrupted, Refused
from .frame import Bytes, Frame
from .parameters import Tensor

Answer = Frame | dict[str, Any]

INVALID = frozenset({"malformed", "wrong_size", "non_finite", "too_large"})
"""The refusals that are the gradient's fault."""


class Overtaken(Refused):
    """The daemon is at another round than the one that a gradient or a download is for."""

    open_round: int | None = None


class OtherLineage(Refused):
    """The daemon has restarted or gone back, so a round's number may now stand for other parameters."""


class Info(NamedTuple):
    """Where a model stands."""

    round: int
    state: str
    have: int
    need: int
    clients: int
    answered: bool
    lineage: str
    size: int
    layout: tuple[Tensor, ...]
    checksums: Mapping[str, int]
    compression: Compression | None = None

    @property
    def finished(self) -> bool:
        return self.state == "finished"


def parse(data: Bytes) -> Answer | None:
    """Read a message. None means that it is not the daemon's: a proxy's page, say, or JetStream's acknowledgement."""
    if frame.is_frame(data):
        try:
            return frame.decode(data)
        except ValueError as error:
            raise Interrupted(str(error)) from error
    try:
        answer = json.loads(bytes(data))
    except ValueError:
        return None
    return answer if isinstance(answer, dict) and ("ok" in answer or "lineage" in answer) else None


def as_json(answer: Answer) -> dict[str, Any]:
    """Return an answer that should be JSON, or raise the refusal that it is."""
    if isinstance(answer, Frame):
        raise Interrupted("the daemon sent parameters that were not asked for")
    if (code := answer.get("code")) is None:
        return answer
    kind = OtherLineage if "lineage" in answer else Overtaken if code in ("stale", "future") else Refused
    refusal = kind(code, answer["message"], answer.get("warning", ""))
    if isinstance(refusal, Overtaken):
        refusal.open_round = answer["round"]
    raise refusal


def as_frame(answer: Answer) -> Frame:
    """Return an answer that should be parameters, or raise the refusal that it is."""
    if not isinstance(answer, Frame):
        as_json(answer)
        raise Interrupted("the daemon did not send the parameters")
    return answer


def as_info(answer: Answer) -> Info:
    fields = as_json(answer)
    layout = tuple(
        Tensor(t["name"], tuple(t["shape"]), t["offset"], t.get("statistic", False)) for t in fields["tensors"]
    )
    exact = tuple((run["offset"], run["length"]) for run in fields.get("exact", ()))
    codec = CODECS.get(fields.get("compression", ""))
    compression = codec and Compression(codec, exact)
    return Info._make([*(fields[key] for key in Info._fields[:-3]), layout, fields.get("checksums", {}), compression])
