"""When two names mean the same channel or column. Files, data frames and messages all match by this rule."""

import functools
import operator
import re
import unicodedata
from collections.abc import Sequence

from streamdet.errors import InputError

_BRACKETED = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]\s*$")
_CYCLE_NUMBER = re.compile(r"(cycle|stroke|shot|part|zyklus)(no|nr|num|number|id|index|count|counter)?")
_WRAPPING = re.compile(r"(?i)^(values|fields|payload)\.|\.value(\.body)?$")


def bare(name: str) -> str:
    """A nested key without the levels that only wrap a reading.

    >>> bare("values.x"), bare("Payload.Flow.Value"), bare("acc.x")
    ('x', 'Flow', 'acc.x')
    """
    return _WRAPPING.sub("", name)


def split_unit(name: str) -> tuple[str, str]:
    """
    >>> split_unit("Acceleration x (m/s²)")
    ('Acceleration x', 'm/s2')
    """
    name = unicodedata.normalize("NFKC", name).strip()
    match = _BRACKETED.search(name)
    return (name[: match.start()], match[1].strip()) if match else (name, "")


@functools.lru_cache(maxsize=1 << 14)
def _folded(name: str) -> tuple[str, str, bool]:
    """The letters and digits of `name`, the same without its unit, and whether it has one."""
    stem, unit = split_unit(bare(name))
    stem, unit = (re.sub(r"[\W_]", "", part.casefold()) for part in (stem, unit))
    return stem + unit, stem, bool(split_unit(name)[1])


def _same_letters(first: str, second: str) -> bool:
    return _folded(first)[0] == _folded(second)[0] != ""


def _same_but_for_unit(first: str, second: str) -> bool:
    """One of the two leaves its unit out. Two different units never match."""
    (_, first_stem, first_has_unit), (_, second_stem, second_has_unit) = _folded(first), _folded(second)
    return first_stem == second_stem != "" and not (first_has_unit and second_has_unit)


def find(name: str, names: Sequence[str]) -> int | None:
    """The place of `name` among `names`, whatever its case, spacing and punctuation.

    >>> find("acc_x", ["time", "Acc X (g)"]), find("x (g)", ["x (m/s²)"])
    (1, None)
    """
    for same in (operator.eq, _same_letters, _same_but_for_unit):
        places = [place for place, other in enumerate(names) if same(other, name)]
        if len(places) > 1:
            raise InputError(f"several columns are called {name!r}: give --columns by position, from 1")
        if places:
            return places[0]
    return None


def is_cycle_number(name: str) -> bool:
    """
    >>> [is_cycle_number(name) for name in ("Cycle", "stroke_no", "Shot ID", "stroke (mm)", "cycle time")]
    [True, True, True, False, False]
    """
    return bool(_CYCLE_NUMBER.fullmatch(_folded(name)[0]))


def are_positions(names: Sequence[str]) -> bool:
    """Whether `streamdet fit` made these up for a file with no header, so that they match by position."""
    return all(re.fullmatch(r"column \d+", name) for name in names)


def matchable(names: Sequence[str], named: bool) -> tuple[str, ...]:
    """The names by which channels are matched, or none where they are matched by position."""
    return tuple(names) if named and not are_positions(names) else ()


def listed(names: Sequence[str]) -> str:
    """Names for a message: quoted, so that control characters stay text, and not too many."""
    shown = [repr(name[:60]) for name in names if name]
    return ", ".join(shown[:16]) + (f" and {len(shown) - 16} more" if len(shown) > 16 else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
