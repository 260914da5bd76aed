"""The blocking client."""

import threading
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Self, SupportsFloat, SupportsIndex

from .credentials import Source
from .errors import Closed
from .evaluator import session_for
from .parameters import Gradient, Parameters, Round
from .remote import Remote
from .runner import runner_for
from .session import Turn, no_answer


class Client:
    """A connected client, made by `connect`."""

    def __init__(self, remote: Remote, timeout: float | None) -> None:
        self._remote, self._session = remote, session_for(remote)
        self._runner = runner_for(remote.link, remote.link.close)
        alarm = threading.Timer(timeout or 0, self.close)
        try:
            if timeout is not None and timeout < threading.TIMEOUT_MAX:
                alarm.start()
            self._runner.run(self._session.open())
        except BaseException as error:
            self.close()
            if isinstance(error, Closed):
                raise no_answer(timeout) from None
            raise
        finally:
            alarm.cancel()

    @property
    def name(self) -> str:
        """The name by which the daemon knows this client."""
        return self._remote.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Disconnect. A loop over `rounds` in another thread ends."""
        self._runner.close()

    def latest(self) -> Parameters:
        """Return the daemon's newest parameters, which after the last round are the model itself."""
        return self._runner.run(self._session.latest())

    def rounds(self) -> Iterator[Round[None]]:
        """Yield the newest round whenever there is a new one, until training has finished."""
        session, run = self._session, self._runner.run
        with session.loop():
            turn = run(session.next_turn(again=True))
            while turn:
                p = turn.parameters
                send, report = partial(self._send, turn), partial(self._report, turn)
                yield Round(p.number, p.params, p.layout, p.checksums, send, turn.retry, report)
                turn = run(session.next_turn())

    def _report(self, turn: Turn, figures: Mapping[str, SupportsFloat]) -> None:
        self._runner.run(self._session.report(turn, figures))

    def _send(self, turn: Turn, gradient: Gradient, loss: SupportsFloat | None, examples: SupportsIndex | None) -> None:
        with self._session.sending():
            self._runner.run(self._session.send(turn, gradient, loss, examples))


def connect(
    model: str,
    creds: Source | None = None,
    *,
    url: str | None = None,
    name: str | None = None,
    timeout: float | None = None,
    evaluator: bool = False,
) -> Client:
    """Connect to one model of a daemon, waiting for the daemon if it is not there yet.

    creds: the file that `robustgd client add` printed, or its content as a mapping.
    url: replaces the address in `creds`; alone, it reaches an anonymous daemon. http:// and https:// choose HTTP.
    name: the client's name. The default is the user in `creds`, or else a random one.
    timeout: seconds after which to give up this first wait with TimeoutError. Later waits have no end.
    evaluator: read the model itself, and report figures. Credentials that were made for that role need not say so.
    """
    return Client(Remote(model, creds, url, name, blocking=True, evaluator=evaluator), timeout)
