"""Which server to dial, and when to give up."""

import ssl

from ..credentials import Credentials, without_password
from ..errors import AccessError
from ..retry import log

CONNECT_TIMEOUT = 15  # seconds
# A server that is starting may not know its users yet, so credentials get several tries, and more once they worked.
_FIRST_TRIES, _LATER_TRIES = 3, 6


class Servers:
    """The credentials' URLs, of which one is in use until it fails."""

    def __init__(self, credentials: Credentials) -> None:
        self._urls, self._user = credentials.urls, credentials.user
        self._tries_left = _FIRST_TRIES
        self._reported: dict[str, str] = {}

    @property
    def url(self) -> str:
        return self._urls[0]

    @property
    def address(self) -> str:
        """The URL in use, for messages."""
        return without_password(self.url)

    def move_on(self) -> None:
        self._urls = self._urls[1:] + self._urls[:1]

    def note_login(self) -> None:
        self._tries_left = _LATER_TRIES
        self._reported.clear()

    def note_failure(self, cause: Exception, hint: str = "") -> None:
        """Log why the server is out of reach, once for each reason. Raise an AccessError if it cannot be trusted."""
        if isinstance(cause, ssl.SSLCertVerificationError):
            self.note_rejection(
                f"the certificate of {self.address} cannot be trusted ({cause.verify_message}): the credentials need "
                "this daemon's \"ca\", and the url a host in the daemon's `advertise`"
            )
        elif (reason := str(cause) or type(cause).__name__) != self._reported.get(self.address):
            log.warning("cannot reach %s (%s); trying again%s", self.address, reason, hint)
            self._reported[self.address] = reason

    def note_wrong_credentials(self) -> None:
        if self._user is None:
            self.note_rejection(f'{self.address} needs credentials: pass the output of "robustgd client add" as creds=')
        else:
            self.note_rejection(
                f"{self.address} refuses the credentials of {self._user}: they are wrong, revoked or rotated"
            )

    def note_rejection(self, why: str) -> None:
        """Raise an AccessError once there have been too many in a row."""
        self._tries_left -= 1
        if self._tries_left <= 0:
            raise AccessError(why)

    def forbidden(self, detail: object) -> AccessError:
        return AccessError(
            f"{self.address} does not let {self._user} do this ({detail}): "
            'check the model, the name, and the --role and --model given to "robustgd client add"'
        )
