"""Passwords and tokens for plugins, kept out of the config file."""

import os
from pathlib import Path

from streamdet.errors import InputError


def read_secret(option: str, file: str) -> str:
    """The line in `file`. Variables in the path are expanded, for systemd's $CREDENTIALS_DIRECTORY."""
    path = Path(os.path.expandvars(file))
    if not path.is_absolute():
        raise InputError(f"{option}: {file!r} must be an absolute path, and each variable in it set")
    try:
        secret = path.read_text("utf-8").strip()
    except OSError as error:
        raise InputError(f"{option}: cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        secret = ""
    if not secret or not secret.isprintable():
        raise InputError(f"{option}: {path} must hold one line of text")
    return secret
