"""Reading and writing users' recordings: files of many formats, folders of them, and data frames."""

from streamdet.recordings.check import check_baseline
from streamdet.recordings.reader import Reader, read
from streamdet.recordings.types import Chunk, Layout, ReadOptions, Recording
from streamdet.recordings.writer import Writer

__all__ = ["Chunk", "Layout", "ReadOptions", "Reader", "Recording", "Writer", "check_baseline", "read"]
