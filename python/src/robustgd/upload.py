"""A gradient on its way to the daemon."""

import math
from dataclasses import dataclass

from .compressed import CHUNK_VALUES, Compression
from .frame import Body, Frame, Streamed, Vector, lineage_tag
from .messages import Answer, as_json

_SAYS_WHERE = "checksum", "out_of_order"  # the refusals whose `received` tells where to go on


@dataclass
class Upload:
    client: str
    round: int
    lineage: str
    values: Vector
    loss: float = math.nan
    examples: int = 0
    held: int = 0
    """How many values the daemon has acknowledged, and so where to go on after a break."""
    taken_in: int = 0
    """The round of the last acknowledgement. With `max_staleness` it may be later than `round`."""
    compression: Compression | None = None

    def cut(self, count: int) -> int:
        """Return how many values to send next, up to `count`. Whole chunks compress alike however they are cut."""
        if count >= (left := self.values.size - self.held):
            return left
        return count - count % CHUNK_VALUES if self.compression and count > CHUNK_VALUES else count

    def encode(self, offset: int, count: int, ack: bool) -> bytes:
        body = self.body(offset, count, ack)
        return b"".join(body.parts if isinstance(body, Streamed) else body)

    def body(self, offset: int, count: int, ack: bool) -> Body:
        """Return a frame's bytes."""
        values, tag = self.values[offset : offset + count], lineage_tag(self.lineage)
        frame = Frame(self.round, self.values.size, offset, values, self.loss, ack, False, tag, self.examples)
        return (self.compression and self.compression.stream(frame, self.client)) or frame.parts()

    def note_answer(self, answer: Answer) -> None:
        """Note where to go on, and raise the answer if it is a refusal."""
        # Until the first acknowledgement, what the daemon holds may be part of an earlier gradient.
        if isinstance(answer, dict) and (answer.get("ok") or (self.held and answer.get("code") in _SAYS_WHERE)):
            self.held = answer.get("received", 0) % self.values.size
        self.taken_in = as_json(answer)["round"]
