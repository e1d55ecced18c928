"""Matching the channels that a message names to those of its stream."""

import functools

from streamdet.errors import InputError
from streamdet.signals.names import find, listed
from streamdet.wire.codec import MessageError

Names = tuple[str, ...]


@functools.lru_cache(maxsize=128)
def columns_of(wanted: Names, given: Names) -> tuple[int | None, ...]:
    """For each of the `wanted` channels, its column among the `given` ones.

    >>> columns_of(("x", "y", "z"), ("battery", "Y", "x (g)"))
    (2, 1, None)
    """
    try:
        columns = [find(name, given) for name in wanted]
    except InputError:
        raise MessageError("channels", f"several of {listed(given)} stand for one channel") from None
    # A column that is like two channels, as `x` is like `x (g)` and `x (mm)`, is only the one it equals.
    return tuple(
        column if column is None or given[column] == name or columns.count(column) == 1 else None
        for name, column in zip(wanted, columns, strict=True)
    )


def column_order(given: Names, in_order: bool | None, wanted: Names) -> tuple[int, ...] | None:
    """The columns among `given` that are the `wanted` channels, or None to take the samples as they are."""
    if given == wanted:
        return None
    if not wanted:
        if in_order is False:
            raise MessageError(
                "channels",
                f"the model's channels have no names to match {listed(given)} to: fit it on a recording "
                "with a header, or list them in the source's `fields`",
            )
        return None
    columns = columns_of(wanted, given)
    found = tuple(column for column in columns if column is not None)
    if len(found) == len(wanted):
        return found
    if in_order:
        return None
    raise mismatch(wanted, given)


def mismatch(wanted: Names, given: Names) -> MessageError:
    lacking = [name for name, column in zip(wanted, columns_of(wanted, given), strict=True) if column is None]
    return MessageError(
        "channels",
        f"the stream has the channels {listed(wanted)}, and the message lacks {listed(lacking)}: "
        f"it has {listed(given)}",
    )
