"""CURVE keys. A key file is one line: the key's 40 characters in ZeroMQ's Z85."""

import os
import struct
from pathlib import Path
from typing import Self

import msgspec
import zmq
from zmq.utils import z85

from streamdet.common.files import write_atomically
from streamdet.errors import InputError


class Keys(msgspec.Struct, frozen=True):
    """What a client needs to reach a secured daemon: its own secret key and the daemon's public key."""

    secret: bytes
    server: bytes

    @classmethod
    def load(cls, key: str | os.PathLike[str], server_key: str | os.PathLike[str]) -> Self:
        """Read the client's NAME.key and the daemon's NAME.pub, as `streamdet keygen` writes them."""
        return cls(read_secret(Path(key)), read_public(Path(server_key)))

    def __repr__(self) -> str:
        return f"Keys(server={self.server!r})"


def generate(name: Path) -> tuple[Path, Path]:
    """Write a new pair to NAME.key, which only its owner can read, and NAME.pub."""
    secret_path, public_path = Path(f"{name}.key"), Path(f"{name}.pub")
    for path in (secret_path, public_path):
        if path.exists():
            raise InputError(
                f"{path} exists, and a key is never overwritten: remove it or choose another name"
            )
    public, secret = zmq.curve_keypair()
    write_atomically(secret_path, secret + b"\n", 0o600)
    write_atomically(public_path, public + b"\n", 0o644)
    return secret_path, public_path


def read_public(path: Path) -> bytes:
    """The public key in `path`."""
    if path.suffix == ".key":
        raise InputError(f"{path} is a secret key: give the public one, {path.with_suffix('.pub')}")
    return _read(path)


def read_secret(path: Path) -> bytes:
    """The secret key in `path`, which must not be open to every user."""
    if path.suffix == ".pub":
        raise InputError(f"{path} is a public key: give the secret one, {path.with_suffix('.key')}")
    key = _read(path)
    if path.stat().st_mode & 0o007:
        raise InputError(f"the secret key {path} is open to every user: run chmod 600 on it")
    return key


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        key = file.read(100).strip()
    try:
        if len(z85.decode(key)) == 32:
            return key
    except (KeyError, ValueError, struct.error):
        pass
    raise InputError(f"{path} does not hold a key: make one with `streamdet keygen`")
