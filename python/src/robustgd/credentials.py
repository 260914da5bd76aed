"""Where the daemon is, and who this client is."""

import json
import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from .errors import AccessError

Source = str | os.PathLike[str] | Mapping[str, str]

_EXPECTED = 'what "robustgd client add" prints: JSON with "url", "user" and "password"'


@dataclass(frozen=True)
class Credentials:
    urls: tuple[str, ...] = field(repr=False)  # the servers of a cluster, of which the first is in use
    user: str | None
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None

    @property
    def address(self) -> str:
        """The URL without any password, for messages."""
        return self.urls[0].rpartition("@")[2]

    def for_next_server(self) -> "Credentials":
        return replace(self, urls=self.urls[1:] + self.urls[:1])


def read(source: Source | None, url: str | None) -> Credentials:
    """Read credentials from a file or a mapping. `url` replaces theirs, or stands alone for an anonymous daemon."""
    fields = {} if source is None else _fields(source)
    url = url or fields.get("url")
    if not url:
        raise AccessError(f"give creds=, {_EXPECTED}; or url= for an anonymous daemon")
    return Credentials(_checked_urls(url), fields.get("user"), fields.get("password"), _trust(fields.get("ca")))


def checked_name(what: str, name: str) -> str:
    """Names become tokens of subjects, where a dot, space or wildcard would change the meaning."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError(f"a {what}'s name is 1 to 64 letters, digits, _ or -, not {name!r}")
    return name


def _fields(source: Source) -> Mapping[str, str]:
    fields: object = source
    if not isinstance(source, Mapping):
        try:
            fields = json.loads(Path(source).read_bytes())
        except ValueError:
            fields = None  # the decoder's error holds the text, password and all
    if not isinstance(fields, Mapping) or not all(
        isinstance(fields.get(key, ""), str) for key in ("url", "user", "password", "ca")
    ):
        raise AccessError(f"{'creds' if isinstance(source, Mapping) else source} is not {_EXPECTED}")
    return fields


def _checked_urls(text: str) -> tuple[str, ...]:
    """Commas separate servers, but for those in a password."""
    return tuple(_checked_url(url.strip()) for url in re.split(r",(?![^/@]*@)", text.strip(", ")))


def _checked_url(url: str) -> str:
    url = url if "://" in url else f"nats://{url}"
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("nats", "tls") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise AccessError(f"the url {url.rpartition('@')[2]!r} is not like nats://host:4222")
    return url


def _trust(ca: str | None) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cadata=ca) if ca else None
    except (ssl.SSLError, TypeError) as error:
        raise AccessError('the credentials\' "ca" holds no PEM certificate') from error
