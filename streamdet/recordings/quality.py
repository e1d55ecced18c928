"""The marks by which gateways and historians say that a value is not to be believed."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamdet.errors import InputError
from streamdet.names import bare, find, split_unit
from streamdet.recordings.column_names import VALUE, phrase
from streamdet.recordings.types import RecordOptions
from streamdet.recordings.values import number

_NAME = re.compile(
    r"(?i)(?:(?P<of>.+?)[._ ])??(?:(?:opc|data|tag|value|point)[_ ]?)?"
    r"(?P<word>quality(?:[_ ]?(?:code|detail))?|validity|status(?:[_ ]?code)?|q)(?:\.(?:code|symbol))?"
)
_BAD = re.compile("bad|uncertain|invalid|questionable|stale|fail|error|not.?connected|^false$")
_CODE = re.compile(r"(-?\d{1,10})(?:[.,]0*(?:e\+?0+)?)?|.*\b(0x[0-9a-f]{1,8})\b.*")
_OPC_DA_GOOD = range(192, 256)
_OPC_UA_USABLE = range(0x40000000)  # Above these lie its uncertain and its bad codes.


class Mark(NamedTuple):
    """A column or a key that holds a quality."""

    name: str
    speaks_of: list[int]  # the places of the other names
    is_code: bool  # False where a small number may as well be a state, or the strength of a radio link


def marks_among(names: Sequence[str], is_number: Callable[[int], bool], given: str | None) -> dict[int, Mark]:
    """By place. `flow_quality` and `flow.quality` speak only of the flow, and `air_quality` is a channel."""
    if given is not None:
        place = None if given == "none" else find(given, names)
        return {} if place is None else {place: Mark(given, [*range(len(names))], True)}
    found = {}
    for place, match in ((at, match) for at, name in enumerate(names) if (match := _NAME.fullmatch(name))):
        of, word = (match["of"] or "").casefold(), match["word"].casefold()
        rests = {at: split_unit(name)[0].casefold() for at, name in enumerate(names) if at != place}
        rests = {
            at: name[len(of) :] for at, name in rests.items() if f"{name}.".startswith(f"{of}." * bool(of))
        }
        has_value = any(
            not rest or bare(f"x{rest}") == "x" or VALUE.fullmatch(phrase(rest)) for rest in rests.values()
        )
        is_own = bool(of) and "" in rests.values()
        if word == "status":
            is_mark = (has_value and not is_own) or any(
                rest.startswith("payload.") for rest in rests.values()
            )
        else:
            is_mark = word != "q" or (has_value and not is_own) or not is_number(place)
        if rests and is_mark:
            is_code = not word.startswith("status") and (has_value or not of or not bare(f"{of}."))
            found[place] = Mark(names[place], list(rests), is_code)
    return found


class Qualities:
    """Good is 192 in OPC DA, where 0 is bad, but 0 for other makers. So a bare code must be settled."""

    def __init__(self, options: RecordOptions, remedy: str) -> None:
        self._good, self._remedy = None if options.good is None else str(options.good).casefold(), remedy
        self._is_settled, self._is_told = (
            self._good is not None,
            bool(self._good and number(self._good) is None),
        )

    def settle(self, texts: list[str]) -> None:
        """Look ahead for the good code of OPC DA."""
        self._is_settled |= any(number(text) in _OPC_DA_GOOD for text in texts)

    def is_bad(self, mark: Mark, value: object) -> bool:
        text = "" if value is None else str(value).strip().casefold()[:300]
        if not (match := _CODE.fullmatch(text)):
            return bool(
                text and text != self._good and (_BAD.search(text) or (self._is_told and mark.is_code))
            )
        code = int(match[1]) if match[1] else int(match[2], 16)
        self._is_settled |= code in _OPC_DA_GOOD
        if code in _OPC_DA_GOOD or str(code) == self._good:
            return False
        if match[2] or code not in _OPC_UA_USABLE or not mark.is_code:
            return code not in _OPC_UA_USABLE
        if "validity" in mark.name.casefold() and self._good is None:
            return code != 1
        if not self._is_settled:
            raise InputError(
                f"{mark.name!r} is {code}, which some makers call good and others bad: {self._remedy}"
            )
        return True
