"""How the commands reach a running daemon: a socket in its state folder, which only its user can open.

A connection carries one request and one answer, each a line of JSON.
"""

import contextlib
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer, ThreadingUnixStreamServer
from typing import Annotated, Literal

import msgspec

from streamdet.daemon.logs import log_always
from streamdet.errors import InputError, StreamdetError

MAX_REQUEST_BYTES = 8192
MAX_NOTE = 500
_FILE = "control.sock"
_TIMEOUT_SECONDS = 60


class Request(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    action: Literal["acknowledge", "silence", "relearn", "save_history", "load_lessons"]
    """The last two are for `streamdet accept`, before and after a lesson."""
    target: str
    """A stream's name; to acknowledge, an alarm's id or its start."""
    undo: bool = False
    duration: str = ""
    """Of a silence."""
    after_silence: bool = False
    """Relearn when the silence ends, and not now."""
    note: Annotated[str, msgspec.Meta(max_length=MAX_NOTE)] = ""


class Answer(msgspec.Struct, frozen=True):
    ok: bool
    text: str


@contextlib.contextmanager
def _address(folder: Path) -> Iterator[str]:
    """A socket's path may have only about 100 characters, so this one leads through the open folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{_FILE}"
    finally:
        os.close(descriptor)


def listen(folder: Path, execute: Callable[[Request], str]) -> None:
    """Answer requests on threads, until the process ends. The caller has claimed the folder."""

    class Handler(StreamRequestHandler):
        timeout = 5

        def handle(self) -> None:
            with contextlib.suppress(OSError):
                line = self.rfile.readline(MAX_REQUEST_BYTES)
                try:
                    answer = Answer(True, execute(msgspec.json.decode(line, type=Request)))
                except (StreamdetError, msgspec.DecodeError) as error:
                    answer = Answer(False, str(error))
                self.wfile.write(msgspec.json.encode(answer) + b"\n")

    try:
        (folder / _FILE).unlink(missing_ok=True)
        server = ThreadingUnixStreamServer("", Handler, bind_and_activate=False)
        with _address(folder) as address:
            server.socket.bind(address)
        # Nobody can connect before it listens, so there is no moment at which others could.
        (folder / _FILE).chmod(0o600)
        server.server_activate()
    except OSError as error:
        text = f"the commands acknowledge, silence and relearn cannot reach this daemon: {error}"
        log_always(logging.ERROR, "controls_failed", text)
    else:
        serve_on_threads(server)


def serve_on_threads(server: ThreadingTCPServer | ThreadingUnixStreamServer) -> None:
    """The threads end with the process, so the first has no need to wake and look for a shutdown."""
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[3600], daemon=True).start()


def ask(folder: Path, request: Request) -> str:
    """Have the daemon of `folder` carry out `request`, and return what it says of that."""
    if len(request.note) > MAX_NOTE:
        raise InputError(f"a note may have {MAX_NOTE} characters, and this has {len(request.note):,}")
    try:
        with _address(folder) as address, socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_TIMEOUT_SECONDS)
            connection.connect(address)
            connection.sendall(msgspec.json.encode(request) + b"\n")
            answer = msgspec.json.decode(connection.makefile("rb").readline(), type=Answer)
    except UnicodeEncodeError:
        raise InputError("names and notes must be UTF-8 text") from None
    except PermissionError:
        raise InputError(f"only the user of the daemon in {folder} may do this: use sudo -u") from None
    except (FileNotFoundError, ConnectionRefusedError):
        raise InputError(
            f"no daemon is running from {folder}: start it, or give the --state or --config that it runs with"
        ) from None
    except (TimeoutError, msgspec.DecodeError):
        raise StreamdetError(
            "the daemon did not answer: `streamdet events --actions` shows what it did"
        ) from None
    if not answer.ok:
        raise InputError(answer.text)
    return answer.text
