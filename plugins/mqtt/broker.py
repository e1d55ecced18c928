"""The options that the source and the sink share, and a client made from them."""

import ssl
from typing import Annotated, Literal

import msgspec

from streamdet.errors import InputError

from ..credentials import read_secret

try:
    from paho.mqtt import client as paho
    from paho.mqtt.client import topic_matches_sub
    from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
except ImportError:
    raise InputError("MQTT needs paho-mqtt: install streamdet with its mqtt extra") from None

__all__ = ["Broker", "Client", "topic_matches_sub"]


_READ_AHEAD_BYTES = (
    1 << 16
)  # More than a TLS record, so that no decrypted bytes wait where `poll` cannot see.


class Client(paho.Client):
    """It reads ahead. paho's own makes three system calls for each packet, and each gives up the GIL."""

    _received, _position = b"", 0

    @property
    def has_unread(self) -> bool:
        return self._position < len(self._received)

    def reconnect(self) -> MQTTErrorCode:
        self._received = b""
        return super().reconnect()

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self.has_unread:
            self._received, self._position = super()._sock_recv(_READ_AHEAD_BYTES), 0
        start, self._position = self._position, self._position + bufsize
        return self._received[start : self._position]


class Broker(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    host: Annotated[str, msgspec.Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] | None = None
    qos: Literal[0, 1, 2] = 1
    client_id: str | None = None
    username: str | None = None
    password_file: str | None = None
    tls: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    @property
    def secure(self) -> bool:
        return self.tls or bool(self.ca_file or self.cert_file)

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.secure else 1883)

    @property
    def title(self) -> str:
        return "the broker at {}:{}".format(*self.address)

    def client(self, client_id: str) -> Client:
        """A client that is not yet connected. With a `client_id`, the broker keeps its session."""
        client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=not client_id)
        if self.password_file and self.username is None:
            raise InputError("password_file needs a username")
        if self.key_file and not self.cert_file:
            raise InputError("key_file needs a cert_file")
        if self.username is not None:
            password = read_secret("password_file", self.password_file) if self.password_file else None
            client.username_pw_set(self.username, password)
        if self.secure:
            try:
                context = ssl.create_default_context(cafile=self.ca_file)
                if self.cert_file:
                    context.load_cert_chain(self.cert_file, self.key_file, password="")
            except OSError as error:
                raise InputError(f"ca_file, cert_file or key_file cannot be used: {error}") from None
            client.tls_set_context(context)
        return client
