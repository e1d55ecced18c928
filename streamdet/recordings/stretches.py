"""The lengths of a recording's unbroken stretches, beside the window. A burst sensor's are its captures."""

from collections.abc import Sequence

from streamdet.errors import InputError
from streamdet.recordings.types import Chunk, Tally
from streamdet.signals.captures import FEWEST_CAPTURES, capture_length


def window_for_captures(window: str, lengths: Sequence[int]) -> tuple[str, list[str]]:
    """`window`, with `capture` worked out, and a note if captures would be cut into several windows."""
    length = capture_length(lengths)
    if window != "capture":
        several_each = length is not None and window.isdecimal() and 2 * int(window) <= length
        note = f"these look like captures of {length or 0:,} samples: --window capture judges each whole"
        return window, [note] if several_each else []
    if length is None:
        raise InputError(
            f"--window capture needs at least {FEWEST_CAPTURES} captures of about one length, and there are "
            f"{len(lengths):,} of {min(lengths):,} to {max(lengths):,} samples: "
            "give the window in samples, or --window cycle if they are cycles"
        )
    return str(length), []


class ShortStretches:
    """Counts the stretches that get no decision, because they end before a window is full."""

    def __init__(self, window: int) -> None:
        self._window, self._tally = window, Tally()
        self._length, self._position, self._place = 0, 0, ""

    def add(self, chunk: Chunk) -> None:
        if chunk.gap or not self._position:
            self._end_stretch()
            self._place = chunk.file or f"sample {self._position + 1:,}"
        self._length += len(chunk.samples)
        self._position += len(chunk.samples)

    def _end_stretch(self) -> None:
        if 0 < self._length < self._window:
            self._tally.add("stretches shorter than a window, not judged", 1, self._place)
        self._length = 0

    def notes(self) -> list[str]:
        """Call this at the end of the recording."""
        self._end_stretch()
        return self._tally.sentences()
