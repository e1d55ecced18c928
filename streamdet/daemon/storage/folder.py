"""The state folder: where it is, and which daemon holds it."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from streamdet.common.addresses import INGEST
from streamdet.daemon.config.reading import read_config
from streamdet.daemon.config.schema import OFF
from streamdet.daemon.locks import is_locked, lock
from streamdet.errors import InputError

_ANNOUNCEMENT = "daemon.json"


class RunningDaemon(msgspec.Struct, frozen=True):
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
        return home / "streamdet" / f"ipc-{safe_file_name(path.name, str(path))}"
    # By port alone, so that the state stays when the daemon is opened to the network.
    return home / "streamdet" / f"port-{ingest.rpartition(':')[2]}"


def find_state(state: Path | None, config: Path | None = None, ingest: str | None = None) -> Path:
    """The state folder of the daemon that was started with these options."""
    settings = read_config(config, state=state, ingest=ingest)
    if settings.state == OFF:
        raise InputError('this daemon keeps no journal, as its state is "off"')
    return state_folder(settings.state, settings.ingest)


def safe_file_name(hint: str, identity: str) -> str:
    """A name that is safe whatever `hint` holds, and differs for each `identity`."""
    digest = hashlib.blake2b(os.fsencode(identity), digest_size=8).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', hint)[:40]}-{digest}"


def claim(folder: Path) -> BinaryIO:
    """Create the state folder if need be, and lock it against a second daemon."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    held = lock(folder / "lock", f"another daemon is using the state folder {folder}: give this one --state")
    (folder / _ANNOUNCEMENT).unlink(missing_ok=True)
    return held


@contextlib.contextmanager
def announced(folder: Path, daemon: RunningDaemon) -> Iterator[None]:
    """Let `running_daemon` find `daemon` until the block ends. The caller has claimed the folder.

    The announcement has a lock of its own, so that looking for a daemon never keeps one from starting. That
    lock is taken before the file gets its name, while nobody can be looking at it.
    """
    draft = folder / f".{_ANNOUNCEMENT}"
    with contextlib.ExitStack() as held:
        # A full disk is reported by the first checkpoint.
        with contextlib.suppress(OSError):
            held.enter_context(lock(draft, f"another daemon is using the state folder {folder}"))
            draft.write_bytes(msgspec.json.encode(daemon))
            draft.replace(folder / _ANNOUNCEMENT)
        yield


def running_daemon(folder: Path) -> RunningDaemon | None:
    """The daemon that is serving from `folder` now, if any. SIGHUP to its `pid` reloads its models."""
    try:
        with (folder / _ANNOUNCEMENT).open("rb") as file:
            return msgspec.json.decode(file.read(), type=RunningDaemon) if is_locked(file) else None
    except FileNotFoundError:
        return None
