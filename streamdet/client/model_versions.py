"""Changing a model file in place, with its earlier versions kept beside it as NAME.1, NAME.2 and so on."""

import contextlib
import hashlib
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from streamdet.daemon.locks import lock
from streamdet.errors import InputError
from streamdet.files import write_atomically
from streamdet.model import Model, load


@contextlib.contextmanager
def editing(path: Path) -> Iterator[None]:
    """Hold this around a change. Two at once would each start from the same model, and one be lost."""
    lock_path, model_status = path.with_name(f".{path.name}.lock"), path.stat()
    with lock(lock_path, f"another `streamdet accept` is changing {path}: try again when it has finished"):
        # The lock file stays, so its maker lets in whoever can read the model.
        with contextlib.suppress(PermissionError):
            _give_owner_and_mode(lock_path, model_status)
        yield


def replace_model(path: Path, model: Model) -> Path:
    """Write `model` to `path`, and return where the one before it is kept."""
    kept = path.with_name(f"{path.name}.{max(_earlier_versions(path), default=0) + 1}")
    _write_like(path, kept, path.read_bytes())
    _write_like(path, _successor_file(kept), _digest(model.to_bytes()))
    _write_like(path, path, model.to_bytes())
    return kept


def restore_earlier_model(path: Path) -> tuple[Model, Path]:
    """Put back the version before the present one. Returns it, and where the present one is kept."""
    if not (earlier := _earlier_versions(path)):
        raise InputError(f"there is no earlier model beside {path}: `streamdet accept` keeps one each time")
    latest, undone = earlier[max(earlier)], path.with_name(f"{path.name}.undone")
    restored = load(latest)
    if not _was_changed_into(latest, path):
        raise InputError(
            f"{path} has been fitted or replaced since `streamdet accept` last changed it, so there is "
            f"nothing to undo: {latest.name} is from before that"
        )
    _write_like(path, undone, path.read_bytes())
    latest.replace(path)
    _successor_file(latest).unlink()
    return restored, undone


def _successor_file(kept: Path) -> Path:
    """It holds the digest of the model that `kept` was changed into."""
    return kept.with_name(f".{kept.name}.next")


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _was_changed_into(kept: Path, path: Path) -> bool:
    return _successor_file(kept).exists() and _successor_file(kept).read_bytes() == _digest(path.read_bytes())


def _earlier_versions(path: Path) -> dict[int, Path]:
    numbered = re.compile(rf"{re.escape(path.name)}\.([0-9]+)")
    return {
        int(match[1]): other for other in path.parent.iterdir() if (match := numbered.fullmatch(other.name))
    }


def _write_like(original: Path, path: Path, content: bytes) -> None:
    status = original.stat()
    write_atomically(path, content, 0o600)
    _give_owner_and_mode(path, status)


def _give_owner_and_mode(path: Path, status: os.stat_result) -> None:
    """So that the daemon can read what root has written."""
    # Through a descriptor, so that a link in the file's place cannot turn this on another file.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        with contextlib.suppress(PermissionError):
            os.fchown(descriptor, status.st_uid, status.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
    finally:
        os.close(descriptor)
