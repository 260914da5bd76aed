"""A robustgd client for MicroPython, with the little of MQTT 3.1.1 that it needs."""

import binascii
import json
import socket
import struct
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_CONNECT, _PUBLISH, _SUBSCRIBE, _DISCONNECT = 0x10, 0x30, 0x82, 0xE0
_HEADER, _HEADER_SIZE = "<4sBBHQIIfI", 32
_FLOAT32, _ACK, _FINISHED = 1, 1, 2
_TRY_AGAIN = ("busy", "checksum")


class Refused(Exception):
    """The daemon said no. `code` is one of its refusal codes, or "login"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code + ": " + message)
        self.code = code


class Client:
    """One connection, for one waking. Trouble on the network is an OSError, after `timeout` seconds at most."""

    def __init__(self, creds: dict[str, str], model: str, timeout: int = 30) -> None:
        """`creds` is what `robustgd client add` printed."""
        if "mqtt" not in creds:
            raise ValueError(
                "these credentials have no MQTT address: set mqtt in [nats], then `robustgd client rotate`"
            )
        self._model, self._user = model, creds["user"]
        scheme, address = creds["mqtt"].split("://")
        host, port = address.rsplit(":", 1)
        host = host.strip("[]")
        family, kind, _, _, where = socket.getaddrinfo(host, int(port), 0, socket.SOCK_STREAM)[0]
        self._stream: Any = socket.socket(family, kind)
        try:
            self._stream.settimeout(timeout)
            self._stream.connect(where)
            if scheme == "mqtts":
                self._start_tls(host, creds)
            self._log_in(creds["password"])
        except Exception:
            self._stream.close()
            raise

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._write(_DISCONNECT, b"")
        except OSError:
            pass  # the link is gone already
        self._stream.close()

    def get(self) -> tuple[int, "Sequence[float]", bool]:
        """Return the open round, its parameters, and whether training has finished."""
        frame = self._ask("get", b"")
        if frame[-4:] != _checksum(frame[:-4]):
            raise OSError("the parameters were damaged on the way")
        _, _, flags, _, number, size, _, _, _ = struct.unpack_from(_HEADER, frame)
        if len(frame) != _HEADER_SIZE + 4 * size + 4:
            raise ValueError(f"the model has {size} values, and this client takes only what fits one frame")
        return number, struct.unpack_from(f"<{size}f", frame, _HEADER_SIZE), bool(flags & _FINISHED)

    def send(self, number: int, gradient: "Sequence[float]", loss: float | None = None) -> None:
        """Return once the daemon has confirmed that it holds the gradient for round `number`."""
        size, loss = len(gradient), float("nan") if loss is None else loss
        frame = struct.pack(f"{_HEADER}{size}f", b"RGD1", _FLOAT32, _ACK, 0, number, size, 0, loss, 0, *gradient)
        self._ask("grad", frame + _checksum(frame))

    def _start_tls(self, host: str, creds: dict[str, str]) -> None:
        import ssl  # only when needed: small boards have none

        if "ca" not in creds:
            raise ValueError('the credentials need "ca", since a board trusts no CA of its own: set ca in [nats]')
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=creds["ca"].encode())
        self._stream = context.wrap_socket(self._stream, server_hostname=host)

    def _log_in(self, password: str) -> None:
        # Version 4; a user, a password and a clean session; five minutes of silence allowed, for computing.
        options = struct.pack("!BBH", 4, 0xC2, 300)
        self._write(_CONNECT, _text("MQTT") + options + _text(self._user) + _text(self._user) + _text(password))
        if self._read()[1] != 0:
            raise Refused("login", f"the daemon does not know {self._user} by this password")
        self._write(_SUBSCRIBE, b"\0\1" + self._topic("reply") + b"\0")
        if self._read()[2] != 0:
            raise Refused("login", f"{self._user} is not enrolled for the model {self._model}")

    def _ask(self, kind: str, payload: bytes) -> bytes:
        pauses = [1, 2, 4]
        while True:
            self._write(_PUBLISH, self._topic(kind) + payload)
            reply = self._read()[len(self._topic("reply")) :]
            answer = {"ok": True} if reply.startswith(b"RGD1") else json.loads(reply)
            if answer["ok"]:
                return reply
            if answer["code"] not in _TRY_AGAIN or not pauses:
                raise Refused(str(answer["code"]), str(answer["message"]))
            time.sleep(pauses.pop(0))

    def _topic(self, kind: str) -> bytes:
        return _text(f"robustgd/{self._model}/{kind}/{self._user}")

    def _write(self, kind: int, body: bytes) -> None:
        head, size = bytearray([kind]), len(body)
        while size > 127:
            head.append(size & 127 | 128)
            size >>= 7
        head.append(size)
        if self._stream.write(head + body) != len(head) + len(body):
            raise OSError("the daemon is not reading")

    def _read(self) -> bytes:
        """Return the body of the next packet. With one question at a time, its kind is known."""
        self._take(1)
        size, shift, byte = 0, 0, 128
        while byte & 128:
            byte = self._take(1)[0]
            size |= (byte & 127) << shift
            shift += 7
        return self._take(size)

    def _take(self, size: int) -> bytes:
        data: bytes | None = self._stream.read(size)
        if data is None or len(data) < size:
            raise OSError("the daemon closed the connection, or did not answer")
        return data


def _text(text: str) -> bytes:
    data = text.encode()
    return struct.pack("!H", len(data)) + data


def _checksum(data: bytes) -> bytes:
    return struct.pack("<I", binascii.crc32(data))
