"""The learned models in a state folder. Each has its stream's name beside it, in a .stream file."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from streamdet.common.files import write_atomically
from streamdet.daemon.storage.folder import safe_file_name
from streamdet.model import Model


def learned_path(folder: Path, stream: str) -> Path:
    return folder / "models" / f"{safe_file_name(stream, stream)}.sdm"


def earlier_path(folder: Path, stream: str) -> Path:
    """Where `relearn` keeps the model that it replaces."""
    return learned_path(folder, stream).with_suffix(".earlier")


def learned_models(folder: Path, known: Iterable[str] = ()) -> dict[str, Path]:
    """The model files that streams have learned, by stream and oldest first.

    One's age counts from its stream's eviction. `known` streams need no .stream file.
    """
    files = sorted(folder.glob("models/*.stream"), key=lambda path: path.stat().st_mtime_ns)
    # A damaged name must not stop the daemon. It leads to a model file that does not exist.
    names = (path.read_text("utf-8", "replace") for path in files)
    return {name: path for name in [*names, *known] if (path := learned_path(folder, name)).exists()}


def mark_evicted(folder: Path, stream: str) -> None:
    with contextlib.suppress(OSError):
        os.utime(learned_path(folder, stream).with_suffix(".stream"))


def delete_learned(folder: Path, stream: str) -> None:
    """With the version that `relearn` keeps. What a failing disk keeps goes at the next try."""
    name = learned_path(folder, stream).stem
    with contextlib.suppress(OSError):
        for path in sorted(folder.glob(f"models/*{name}.*"), key=lambda path: path.suffix == ".stream"):
            path.unlink()


def save_learned(folder: Path, stream: str, model: Model) -> None:
    path = learned_path(folder, stream)
    path.parent.mkdir(0o700, exist_ok=True)
    write_atomically(path.with_suffix(".stream"), stream.encode(), 0o600)
    write_atomically(path, model.to_bytes(), 0o600)
