"""The marks by which gateways and historians say that a value is not to be believed."""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from streamdet.errors import InputError
from streamdet.names import bare, split_unit
from streamdet.recordings.column_names import VALUE, phrase

QUALITY = re.compile(
    r"(?i)(?:(?P<of>.+?)[._ ])??(?:(?:opc|data|tag|value|point)[_ ]?)?"
    r"(?P<word>quality(?:[_ ]?(?:code|detail))?|validity|status(?:[_ ]?code)?|q)(?:\.(?:code|symbol))?"
)
_BAD = re.compile("bad|uncertain|invalid|questionable|stale|fail|error|not.?connected|^false$")
_CODE = re.compile(r"(?P<decimal>-?\d{1,10})(?:[.,]0*(?:e\+?0+)?)?|.*\b(?P<hexadecimal>0x[0-9a-f]{1,8})\b.*")
_OPC_DA_GOOD = range(192, 256)
_OPC_UA_USABLE = range(0x40000000)  # Above these lie its uncertain and its bad codes.


class Mark(NamedTuple):
    """A column or a key that holds a quality."""

    name: str
    speaks_of: frozenset[str]
    is_code: bool  # False where a small number may as well be a state, or the strength of a radio link


def marks_among(example: Mapping[str, object], given: str | None) -> list[Mark]:
    """The keys of a record that hold qualities: the one that is `given`, or else those with usual names."""
    if given is not None:
        return [Mark(key, frozenset(example), True) for key in example if key.casefold() == given.casefold()]
    matches = filter(None, map(QUALITY.fullmatch, example))
    return [mark for match in matches if (mark := _mark(match, example))]


def _mark(match: re.Match[str], example: Mapping[str, object]) -> Mark | None:
    """`flow_quality` and `flow.quality` speak only of the flow, and `air_quality` is a channel."""
    key, of, word = match.string, (match["of"] or "").casefold(), match["word"].casefold()
    stems = {name: split_unit(name)[0].casefold() for name in example if name != key}
    inner = {name: stem[len(of) :] for name, stem in stems.items() if not of or stem.startswith(f"{of}.")}
    named = [name for name, stem in stems.items() if stem == of]
    # Beside a key called value, even `q` and `status` can only be a quality.
    has_value = any(VALUE.fullmatch(phrase(rest.removesuffix(".body"))) for rest in inner.values())
    is_number = type(value := example[key]) in (int, float)
    if word == "status" and not (has_value or any(rest.startswith("payload.") for rest in inner.values())):
        return None
    if (word == "q" and is_number and not has_value) or (isinstance(value, float) and value % 1 > 0):
        return None
    if not (named or has_value or any(type(example[name]) in (int, float, list) for name in inner)):
        # `meta.quality` has no numbers beside it, and so speaks of all.
        return Mark(key, frozenset(stems), not of) if key[len(of)] == "." or not of else None
    is_code = not word.startswith("status") and (has_value or bool(named) or not bare(of and f"{of}."))
    return Mark(key, frozenset([*named, *inner]), is_code)


@functools.lru_cache(maxsize=1024)
def _meaning(text: str) -> int | bool:
    """Its code, or else whether it says that the value is bad."""
    if not (match := _CODE.fullmatch(text)):
        return bool(_BAD.search(text))
    return int(match["decimal"]) if match["decimal"] else int(match["hexadecimal"], 16) not in _OPC_UA_USABLE


class Qualities:
    """Good is 192 in OPC DA, where 0 is bad, but 0 for other makers. So a bare code must be settled."""

    def __init__(self, good: int | str | None) -> None:
        self._good = None if good is None else str(good).casefold()
        self._is_settled = good is not None

    def settle(self, texts: list[str]) -> None:
        """Look ahead for the good code of OPC DA."""
        self._is_settled |= any(_meaning(text[:300]) in _OPC_DA_GOOD for text in texts)

    def is_bad(self, mark: Mark, value: object) -> bool:
        text = "" if value is None else str(value).strip().casefold()[:300]
        if isinstance(code := _meaning(text), bool):
            is_told = mark.is_code and self._good is not None and not self._good.isdecimal()
            return text not in ("", self._good) and (code or is_told)
        self._is_settled |= code in _OPC_DA_GOOD
        if code in _OPC_DA_GOOD or str(code) == self._good:
            return False
        if code not in _OPC_UA_USABLE or not mark.is_code:
            return code not in _OPC_UA_USABLE
        if "validity" in mark.name.casefold() and self._good is None:
            return code != 1
        if not self._is_settled:
            raise InputError(
                f"{mark.name!r} is {code}, which some makers call good and others bad: give the good code "
                "in the option `good`, or else `quality` as none"
            )
        return True
