"""Reading and writing users' recordings: files of many formats, folders of them, and data frames."""

import importlib
from typing import TYPE_CHECKING, Any

from streamdet.recordings.check import check_baseline
from streamdet.recordings.types import Chunk, Layout, ReadOptions, Recording
from streamdet.recordings.writer import Writer

if TYPE_CHECKING:
    from streamdet.recordings.reader import Reader, read

__all__ = ["Chunk", "Layout", "ReadOptions", "Reader", "Recording", "Writer", "check_baseline", "read"]


def __getattr__(name: str) -> Any:
    """The reader is loaded on first use. It needs pyarrow, which an install that only serves lacks."""
    if name not in ("Reader", "read"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.reader"), name)
