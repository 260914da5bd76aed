"""Where the daemon is, and who this client is."""

import json
import os
import re
import ssl
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .errors import AccessError

Source = str | os.PathLike[str] | Mapping[str, str | bool]

_EXPECTED = 'what "robustgd client add" prints: JSON with "url", "user" and "password"'
_TEXT_KEYS = "url", "http", "user", "password", "ca", "http_ca", "cert", "key", "nats_creds", "role"
_NATS_SCHEMES, _HTTP_SCHEMES = ("nats", "tls"), ("http", "https")


@dataclass(frozen=True)
class Credentials:
    urls: tuple[str, ...] = field(repr=False)  # the servers to try in turn
    http: str | None  # the daemon's HTTP listener, whether or not `urls` lead there
    user: str | None
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None
    handshake_first: bool  # the broker starts TLS before its greeting
    nats_creds: str | None = field(repr=False)  # the text of a NATS .creds file
    evaluator: bool = False  # it reads the model itself, and reports figures

    @property
    def over_http(self) -> bool:
        return _is_http(self.urls[0])


def read(source: Source | None, url: str | None, evaluator: bool = False) -> Credentials:
    """Read credentials from a file or a mapping. `url` replaces theirs, or stands alone for an anonymous daemon."""
    fields = {} if source is None else _fields(source)
    url = url or fields.get("url") or fields.get("http")
    if not url:
        raise AccessError(f"give creds=, {_EXPECTED}; or url= for an anonymous daemon")
    urls = _checked_urls(url)
    return Credentials(
        urls,
        fields.get("http"),
        fields.get("user"),
        fields.get("password"),
        _tls(fields, urls),
        fields.get("handshake_first", False),
        _checked_nats_creds(fields.get("nats_creds")),
        evaluator or fields.get("role") == "evaluator",
    )


def checked_name(what: str, name: str) -> str:
    """Names become parts of subjects and paths, where a dot, slash, space or wildcard would change the meaning."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError(f"a {what}'s name is 1 to 64 letters, digits, _ or -, not {name!r}")
    return name


def without_password(url: str) -> str:
    return re.sub(r"(?<=://).*@", "", url)


def _fields(source: Source) -> Mapping[str, Any]:
    fields: object = source
    if not isinstance(source, Mapping):
        try:
            fields = json.loads(Path(source).read_bytes())
        except ValueError:
            fields = None  # the decoder's error holds the text, password and all
    if (
        not isinstance(fields, Mapping)
        or not all(isinstance(fields.get(key, ""), str) for key in _TEXT_KEYS)
        or not isinstance(fields.get("handshake_first", False), bool)
    ):
        raise AccessError(f"{'creds' if isinstance(source, Mapping) else source} is not {_EXPECTED}")
    return fields


def _is_http(url: str) -> bool:
    return urlsplit(url).scheme in _HTTP_SCHEMES


def _checked_urls(text: str) -> tuple[str, ...]:
    """Commas separate servers, but for those in a password."""
    urls = tuple(_checked_url(url.strip()) for url in re.split(r",(?![^/@]*@)", text.strip(", ")))
    if len(set(map(_is_http, urls))) > 1:
        raise AccessError("the url names both NATS and HTTP servers, but a client uses one transport")
    return urls


def _checked_url(url: str) -> str:
    url = url if "://" in url else f"nats://{url}"
    try:
        parts = urlsplit(url)
        valid = parts.scheme in _NATS_SCHEMES + _HTTP_SCHEMES and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", without_password(url)):
        raise AccessError(f"the url {without_password(url)!r} is not like nats://host:4222 or https://host")
    return url


def _checked_nats_creds(text: str | None) -> str | None:
    """nats-py reads for ever in a text without these marks, and takes a carriage return for part of the key."""
    if not text:
        return None
    if not re.search(r"(?s)BEGIN NATS USER JWT.*BEGIN USER NKEY SEED-*\s+SU\w+\s", text):
        raise AccessError('the credentials\' "nats_creds" must be the text of a NATS .creds file')
    return text.replace("\r\n", "\n")


def _tls(fields: Mapping[str, Any], urls: tuple[str, ...]) -> ssl.SSLContext | None:
    """NATS trusts `ca` alone. HTTPS trusts the system's authorities too, as a reverse proxy may have its own name."""
    ca, cert, https = fields.get("ca"), fields.get("cert"), any(urlsplit(url).scheme == "https" for url in urls)
    if https:
        ca = fields.get("http_ca") or ca
    if not (ca or cert or https):
        return None
    try:
        context = ssl.create_default_context(cadata=ca or None)
    except (ssl.SSLError, TypeError) as error:
        raise AccessError('the credentials\' "ca" holds no PEM certificate') from error
    if ca and https:
        context.load_default_certs()
    if cert:
        _load_certificate(context, cert, fields.get("key", ""))
    return context


def _load_certificate(context: ssl.SSLContext, cert: str, key: str) -> None:
    with tempfile.TemporaryDirectory() as private:  # the ssl module reads keys only from files
        path = Path(private, "client.pem")
        path.write_text(f"{cert}\n{key}", "utf-8")
        try:
            context.load_cert_chain(path, password="")  # or OpenSSL would prompt for one
        except ssl.SSLError as error:
            raise AccessError('the credentials\' "cert" and "key" are no PEM certificate and its plain key') from error
