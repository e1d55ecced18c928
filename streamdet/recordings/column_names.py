"""The words in a column's name, and the column that an option means."""

import re
from collections.abc import Sequence

from streamdet.errors import InputError
from streamdet.names import find, listed, split_unit


def words(name: str) -> list[str]:
    """
    >>> words("sampleTime_ms (UTC)")
    ['sample', 'time', 'ms']
    """
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", split_unit(name)[0])
    return re.findall(r"[^\W_]+", spaced.casefold())


def locate(option: str, wanted: str, names: Sequence[str]) -> int:
    """The column that an option means, by its name or its position from 1."""
    place = find(wanted, names) if wanted else None
    if place is None and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        place = int(wanted) - 1
    if place is None:
        known = f"there are {listed(names)}" if any(names) else f"give a position from 1 to {len(names)}"
        raise InputError(f"{option}: there is no column {wanted!r}; {known}")
    return place
