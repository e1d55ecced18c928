"""Passwords, tokens and secret URLs for plugins, kept out of the config file and the log."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from streamdet.errors import InputError

_WORD = re.compile(r"[^\W_]+")
_COMPLAINT_CHARACTERS = 300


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


def read_url(url: str | None, url_file: str | None) -> str:
    """The URL that one of these two options gives."""
    if bool(url) == bool(url_file):
        raise InputError("give either `url`, or `url_file` with the URL in it")
    return url or read_secret("url_file", url_file or "")


def without_secrets(complaint: str, secrets: Iterable[str]) -> str:
    """The start of a server's or a library's `complaint`, as one line that is fit for the log."""
    # Word by word, as it may have escaped what lies between the words, or changed their case.
    words = {word.lower() for each in secrets for word in _WORD.findall(f"{each} {unquote(each)}")}
    line = _WORD.sub(lambda word: "…" if word[0].lower() in words else word[0], " ".join(complaint.split()))
    return line[:_COMPLAINT_CHARACTERS]
