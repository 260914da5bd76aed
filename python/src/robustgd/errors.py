"""What the client raises. It recovers from everything else by itself."""


class Error(Exception):
    """The base of this package's exceptions."""


class AccessError(Error):
    """The credentials, the certificate or the permissions do not let this client in."""


class LayoutError(Error, ValueError):
    """A tensor's name or shape is not that of the daemon's model."""


class Refused(Error):
    """A message was turned away. `code` is the protocol's name for the reason, such as "wrong_size"."""

    def __init__(self, code: str, message: str, warning: str = "") -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.warning = warning
        """The daemon's word that this client is not being counted, and why."""

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Closed(Error):
    """The client was used after close()."""

    def __str__(self) -> str:
        return "the client is closed"


class Interrupted(Exception):
    """An exchange with the daemon broke off and can be tried again. It never reaches the user.

    It has no text if the cause has been logged already.
    """
