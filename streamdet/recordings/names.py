"""What the name of a column says, and when two names mean the same column."""

import re
import unicodedata
from collections.abc import Sequence

from streamdet.errors import InputError

_BRACKETED = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]\s*$")


def split_unit(name: str) -> tuple[str, str]:
    """
    >>> split_unit("Acceleration x (m/s²)")
    ('Acceleration x', 'm/s2')
    """
    name = unicodedata.normalize("NFKC", name).strip()
    match = _BRACKETED.search(name)
    return (name[: match.start()], match[1].strip()) if match else (name, "")


def words(name: str) -> list[str]:
    """
    >>> words("sampleTime_ms (UTC)")
    ['sample', 'time', 'ms']
    """
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", split_unit(name)[0])
    return re.findall(r"[^\W_]+", spaced.casefold())


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _same_but_for_unit(first: str, second: str) -> bool:
    """One of the two leaves its unit out. Two different units never match."""
    (first, first_unit), (second, second_unit) = split_unit(first), split_unit(second)
    return not (first_unit and second_unit) and _key(first) == _key(second) != ""


def find(name: str, names: Sequence[str]) -> int | None:
    """The place of `name` among `names`, whatever its case, spacing and punctuation."""
    for matches in (
        [other == name for other in names],
        [_key(other) == _key(name) != "" for other in names],
        [_same_but_for_unit(other, name) for other in names],
    ):
        if sum(matches) > 1:
            raise InputError(f"several columns are called {name!r}: give --columns by position, from 1")
        if any(matches):
            return matches.index(True)
    return None


def locate(option: str, wanted: str, names: Sequence[str]) -> int:
    """The column that an option means, by its name or its position from 1."""
    place = find(wanted, names) if wanted else None
    if place is None and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        place = int(wanted) - 1
    if place is None:
        known = f"there are {listed(names)}" if any(names) else f"give a position from 1 to {len(names)}"
        raise InputError(f"{option}: there is no column {wanted!r}; {known}")
    return place


def listed(names: Sequence[str]) -> str:
    """Names for a message: quoted, so that control characters stay text, and not too many."""
    shown = [repr(name[:60]) for name in names if name]
    return ", ".join(shown[:16]) + (f" and {len(shown) - 16} more" if len(shown) > 16 else "")
