"""A client's part in the rounds: which one to answer next, and what to do when an answer goes astray.

This is written once, as coroutines over a `Link`. The blocking and the asyncio client only run them.
"""

import contextlib
import math
import operator
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import SupportsFloat, SupportsIndex

from .errors import Closed, Error, Interrupted, Refused
from .frame import FLOAT32_MAX, MAX_EXAMPLES
from .messages import INVALID, Info, OtherLineage, Overtaken
from .parameters import Gradient, Parameters, as_float
from .remote import Published, Remote
from .retry import backoff, log
from .transport.link import Download, NoNews
from .upload import Upload

# In seconds.
_FIRST_INQUIRY, _RAREST_INQUIRY = 1, 15  # about a round that stays open
_USUAL_WAIT = 10  # for other clients, once training is under way
_QUARANTINE_DELAYS = 0.25, 10
# Parameters that came while the caller was away after `send` may be rounds old, and only `info` can tell. Not asking
# risks one stale gradient, never a wrong one.
_ASK_AFTER_ABSENCE = 0.1


@dataclass
class Turn:
    """A round that was handed to the caller, and what became of it."""

    parameters: Parameters
    lineage: str
    remarkable_at: float  # from then on, waiting for other clients is worth a warning
    offer_again: bool = False  # if it is still unanswered
    retrying: bool = False  # the caller has asked for it again
    upload: Upload | None = None
    non_finite: bool = False  # an answer was not finite, and the daemon has been told
    overtaken: bool = False  # the daemon refused the gradient, being at another round
    shut_out: bool = False  # the daemon refused the gradient, as the client is quarantined
    awaited: int | None = None
    """The round whose end the link is watching for. None means that only the daemon can say what to do next."""

    def retry(self) -> None:
        self.retrying = True


class Session:
    def __init__(self, remote: Remote) -> None:
        self._loops = 0  # over the rounds, that are running
        self._remote, self._link = remote, remote.link
        self._turn: Turn | None = None
        self._sent_at = -math.inf
        self._trusted = False  # the last gradient was accepted, so the next needs no acknowledgement
        self._quarantined = False
        self._quarantine_delays = backoff(*_QUARANTINE_DELAYS)

    async def open(self) -> None:
        await self._remote.persist(self._remote.info)

    @contextlib.contextmanager
    def loop(self) -> Iterator[None]:
        """Enclose a loop over the rounds, which being closed ends."""
        self._loops += 1
        try:
            with contextlib.suppress(Closed):
                yield
        finally:
            self._loops -= 1

    def sending(self) -> contextlib.AbstractContextManager[None]:
        """Enclose a `send`. Being closed is no error within a loop over the rounds, since that ends by itself."""
        return contextlib.suppress(Closed) if self._loops else contextlib.nullcontext()

    async def latest(self) -> Parameters:
        return (await self._remote.persist(self._remote.latest)).parameters

    async def next_turn(self, again: bool = False) -> Turn | None:
        """Wait for a new round, seeing the last gradient through meanwhile. None means that there will be none.

        A round that was left unanswered counts as new with `again`, and once the daemon has sent a reminder.
        """
        self._link.observing = False
        if last := self._turn:
            last.offer_again = again or last.retrying
            if last.offer_again or time.monotonic() - self._sent_at > _ASK_AFTER_ABSENCE:
                last.awaited = None
        parameters, lineage, finished = await self._remote.persist(self._advance)
        if finished:
            self._turn = None
            return None
        self._turn = Turn(parameters, lineage, time.monotonic() + (_USUAL_WAIT if last else 0))
        return self._turn

    async def send(
        self, turn: Turn, gradient: Gradient, loss: SupportsFloat | None, examples: SupportsIndex | None
    ) -> None:
        remote, parameters = self._remote, turn.parameters
        if turn.upload:
            remote.report(
                f"a client counts once a round, so a second gradient for round {parameters.number} is dropped"
            )
            return
        values = parameters.flatten(gradient)
        try:
            parameters.check_finite(values)
            loss = _checked_loss(loss)
        except Refused:
            await self._tell_non_finite(turn)
            raise
        turn.upload = Upload(remote.name, parameters.number, turn.lineage, values, loss, _checked_examples(examples))
        await self._deliver(turn, turn.upload, confirm=not self._trusted or turn is not self._turn)
        self._sent_at = time.monotonic()

    async def report(self, turn: Turn, figures: Mapping[str, SupportsFloat]) -> None:
        raise Error(
            f"{self._remote.name} is no evaluator: use credentials from `robustgd client add NAME --role evaluator`, "
            "or connect with evaluator=True"
        )

    async def _tell_non_finite(self, turn: Turn) -> None:
        """Send one NaN, since a small fleet goes on without a faulty client, but waits for one that is only absent."""
        if not turn.non_finite:
            turn.non_finite = True
            with contextlib.suppress(Refused, Interrupted, Closed):
                await self._link.send_nothing(self._remote.name, b"[NaN]")

    async def _advance(self) -> Published:
        remote, turn = self._remote, self._turn
        if turn is None:
            first = await remote.download()
            if first.finished or not remote.known.answered:
                return first
            # An earlier process may have answered this round. If so, the loop below waits for the next.
            turn = self._turn = Turn(first.parameters, first.lineage, time.monotonic(), offer_again=True)
        patience = _FIRST_INQUIRY
        while True:
            if (after := turn.awaited) is not None:
                turn.awaited = None
                if download := await self._listen(turn, after, patience):
                    return await self._download(download)
                patience = min(2 * patience, _RAREST_INQUIRY)
            if turn.shut_out and turn.upload:
                # Only a gradient can tell that the quarantine is over. The old one serves, so nothing is computed.
                await self._link.unwatch()
                await self._sleep(next(self._quarantine_delays))
                turn.shut_out = False
                await self._deliver(turn, turn.upload, confirm=True)
                continue
            if turn.overtaken:
                return await self._download(None)
            if published := await self._reconcile(turn):
                return published

    async def _sleep(self, seconds: float) -> None:
        """Rest for all of this time, although rounds pass."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            await self._link.rest(left)

    async def _listen(self, turn: Turn, after: int, timeout: float) -> Download | None:
        """Wait for a later round, or for the refusal of a gradient that went unconfirmed."""
        trusted, self._trusted = self._trusted, False
        try:
            news = await self._link.next_round(after, turn.lineage, timeout)
        except Refused as why:
            self._note_refusal(turn, why)
            return None
        self._trusted = trusted
        if isinstance(news, NoNews):
            turn.offer_again |= news is NoNews.REMINDER
            return None
        return news

    async def _download(self, begun: Download | None) -> Published:
        await self._link.unwatch()
        return await self._remote.download(begun)

    async def _reconcile(self, turn: Turn) -> Published | None:
        """Ask where the daemon stands. Return a round for the caller, or else see to it that the wait can go on."""
        remote, link = self._remote, self._link
        await link.watch(turn.lineage)
        info = await remote.info()
        if info.finished or info.lineage != turn.lineage:
            await link.unwatch()
            published = await remote.parameters(info)
            return None if self._carry_over(turn, published) else published
        if info.answered:
            self._wait(turn, info)
        elif info.round != turn.parameters.number:
            # The link may have begun to receive that round, or still be sending a gradient that can count late.
            download = await self._listen(turn, info.round - 1, _RAREST_INQUIRY if link.sending else 0)
            if download or not link.sending:
                return await self._download(download)
        elif turn.upload is None and turn.offer_again:
            return Published(turn.parameters, turn.lineage, finished=False)
        elif turn.upload and info.state != "paused" and not link.sending:
            await self._deliver(turn, turn.upload, confirm=True)
        else:
            self._wait(turn, info)
        return None

    def _wait(self, turn: Turn, info: Info) -> None:
        turn.awaited, turn.offer_again = info.round, False
        self._remote.report_wait(info, remarkable=time.monotonic() >= turn.remarkable_at)

    def _carry_over(self, turn: Turn, published: Published) -> bool:
        """Move a gradient to the daemon's new lineage, if that has the very parameters at which it was taken."""
        if turn.upload is None or published.finished:
            return False
        if not published.parameters.same_as(turn.parameters):
            log.info(
                "%s: the parameters of round %d are gone, and so is its gradient", self._remote.name, turn.upload.round
            )
            return False
        turn.lineage = turn.upload.lineage = published.lineage
        turn.upload.held = 0
        return True

    async def _deliver(self, turn: Turn, upload: Upload, confirm: bool) -> None:
        """Send a gradient until the daemon has it, or has no use for it."""
        remote = self._remote
        self._trusted = False
        try:
            confirmed = await remote.upload(upload, confirm)
        except OtherLineage:
            await self._link.unwatch()
            if self._carry_over(turn, await remote.persist(remote.latest)):
                await self._deliver(turn, upload, confirm=True)
        except Refused as why:
            self._note_refusal(turn, why)
        else:
            turn.awaited, self._trusted = upload.taken_in if confirmed else upload.round, True
            if confirmed:
                self._note_acceptance()

    def _note_acceptance(self) -> None:
        self._remote.note_counted()
        if self._quarantined:
            self._quarantined, self._quarantine_delays = False, backoff(*_QUARANTINE_DELAYS)
            self._remote.report("released from quarantine")

    def _note_refusal(self, turn: Turn, why: Refused) -> None:
        if why.code in INVALID or why.code == "unknown_model":
            turn.upload = None
            raise why
        if why.code == "quarantined":
            self._quarantined = turn.shut_out = True
            self._remote.report(why.message)
        else:
            # If the turn's own round is open, the refusal is that of an earlier gradient.
            turn.overtaken = isinstance(why, Overtaken) and why.open_round != turn.parameters.number
            self._remote.report_refusal(why)


def no_answer(timeout: float | None) -> TimeoutError:
    return TimeoutError(f"the daemon did not answer within {timeout} s")


def _checked_loss(loss: SupportsFloat | None) -> float:
    if loss is None:
        return math.nan
    if not abs(number := as_float(loss)) <= FLOAT32_MAX:
        raise Refused("non_finite", f"the loss is {number}, which is no finite float32")
    return number


def _checked_examples(examples: SupportsIndex | None) -> int:
    if examples is None:
        return 0
    if not hasattr(examples, "__index__") or not 0 <= operator.index(examples) <= MAX_EXAMPLES:
        raise Refused("malformed", f"examples is {examples!r}, but must be a whole number from 0 to {MAX_EXAMPLES}")
    return operator.index(examples)
