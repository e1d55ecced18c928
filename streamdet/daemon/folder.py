"""The state folder: where it is, who holds it, and the names of the files in it."""

import contextlib
import fcntl
import hashlib
import os
import re
from pathlib import Path
from typing import BinaryIO

import msgspec

from streamdet.daemon.config import read_config
from streamdet.errors import InputError
from streamdet.files import write_atomically
from streamdet.wire.sockets import INGEST


class Running(msgspec.Struct, frozen=True):
    """The daemon that holds a state folder, and where it listens."""

    pid: int
    ingest: str
    publish: str
    http: str | None


def state_folder(state: str | Path | None = None, ingest: str = INGEST) -> Path:
    """`state` if it is given, else the user's folder for the daemon that listens at `ingest`."""
    if state is not None:
        return Path(state)
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    if ingest.startswith("ipc://"):
        path = Path(ingest.removeprefix("ipc://")).absolute()
        return home / "streamdet" / f"ipc-{_file_name(path.name, str(path))}"
    # By port alone, so that the state stays when the daemon is opened to the network.
    return home / "streamdet" / f"port-{ingest.rpartition(':')[2]}"


def find_state(state: Path | None, config: Path | None = None, ingest: str | None = None) -> Path:
    """The state folder of the daemon that was started with these options."""
    settings = read_config(config, state=state, ingest=ingest)
    if settings.state == "off":
        raise InputError('this daemon keeps no journal, as its state is "off"')
    return state_folder(settings.state, settings.ingest)


def _file_name(hint: str, identity: str) -> str:
    """A name that is safe whatever `hint` holds, and differs for each `identity`."""
    digest = hashlib.blake2b(os.fsencode(identity), digest_size=8).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', hint)[:40]}-{digest}"


def learned_path(folder: Path, stream: str) -> Path:
    """Where the model that `stream` learned is kept. The stream's name is beside it, in a .stream file."""
    return folder / "models" / f"{_file_name(stream, stream)}.sdm"


def learned_models(folder: Path) -> dict[str, Path]:
    """The model files that streams have learned, by stream."""
    names = (path.read_text("utf-8", "replace") for path in sorted(folder.glob("models/*.stream")))
    return {name: path for name in names if (path := learned_path(folder, name)).exists()}


def lock(path: Path, busy: str) -> BinaryIO:
    """Hold `path` until the result is closed or the process ends; if another does, raise `busy`."""
    file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "rb")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise InputError(busy) from None
    return file


def claim(folder: Path) -> BinaryIO:
    """Create the state folder if need be, and lock it against a second daemon."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    held = lock(folder / "lock", f"another daemon is using the state folder {folder}: give this one --state")
    (folder / "daemon.json").unlink(missing_ok=True)
    return held


def announce(folder: Path, running: Running) -> None:
    # A full disk is reported by the first checkpoint.
    with contextlib.suppress(OSError):
        write_atomically(folder / "daemon.json", msgspec.json.encode(running), 0o600)


def running_daemon(folder: Path) -> Running | None:
    """The daemon that is serving from `folder` now, if any. SIGHUP to its `pid` reloads its models."""
    try:
        running = msgspec.json.decode((folder / "daemon.json").read_bytes(), type=Running)
        lock(folder / "lock", "").close()
    except InputError:
        return running
    except (FileNotFoundError, msgspec.DecodeError):
        pass
    return None
