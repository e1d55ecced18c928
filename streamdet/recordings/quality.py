"""The marks by which gateways and historians say that a value is not to be believed."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streamdet.errors import InputError
from streamdet.recordings.column_names import VALUE, phrase
from streamdet.recordings.values import MISSING

# These match a name as `_spelt` gives it: its words, with a full stop between its levels.
_NAME = re.compile(
    r"(?:(?P<of>.+?)(?P<joint>[. ]))??(?:(?:opc|data|tag|value|point|is) ?)?"
    r"(?P<word>qual(?:ity(?: ?(?:code|detail))?)?|validity|status(?: ?code)?|q|good)"
    r"(?: (?P<after>[^.]+)|\.(?:code|symbol|name|value|\d+))?"
)
_MEASURED = re.compile(r"(.*[. ])?(air|water|power|signal|link|wi ?fi|radio|network)")
_VALUE = re.compile(rf"({VALUE.pattern})(\.body)?")
_GOOD = re.compile(r"(status)?good|(ok|true|valid|no error)$")
_BAD = re.compile(
    r"(?P<plainly>^(status)?(bad|uncertain))"
    r"|bad|invalid|questionable|stale|fail|lost|offline|timeout|error|not.?(good|conn)|^(false|nok)$"
)
_CODE = re.compile(r"(?P<decimal>-?\d{1,10})(?:[.,]0*(?:e\+?0+)?)?|.*\b(?P<hexadecimal>0x[0-9a-f]{1,8})\b.*")
_OPC_DA_GOOD = range(192, 256)
_OPC_UA_USABLE = range(0x40000000)  # Above these lie its uncertain and its bad codes.


class Mark(NamedTuple):
    """A column or a key that holds a quality."""

    name: str
    speaks_of: frozenset[str]  # the keys whose values it marks
    word: str  # such as "quality". It is empty for a status that may be the machine's own, or a label.


@functools.lru_cache(maxsize=4096)
def _spelt(name: str) -> str:
    return ".".join(map(phrase, re.sub(r"(?i)\((quality)\)", r" \1", name).split(".")))


def may_be_quality(name: str) -> bool:
    match = _NAME.fullmatch(_spelt(name))
    return bool(match and not match["after"] and not _MEASURED.fullmatch(match["of"] or ""))


def marks_among(example: Mapping[str, object], given: str | None) -> list[Mark]:
    """The keys of a record that hold qualities: those that are `given`, or else those with usual names."""
    own = [key for key in example if given and f".{key}".casefold().endswith(f".{given}".casefold())]
    if own or given == "none":
        return [Mark(key, frozenset(example), "quality") for key in own]
    matches = {key: match for key in example if (match := _NAME.fullmatch(_spelt(key)))}
    return [mark for key, match in matches.items() if (mark := _mark(key, match, example))]


def _mark(key: str, match: re.Match[str], example: Mapping[str, object]) -> Mark | None:
    """`flow_quality` and `flow.quality` speak only of the flow, and `air_quality` is a channel."""
    subject, word, value = match["of"] or match["after"] or "", match["word"], example[key]
    others = {name: _spelt(name) for name in example if name != key}
    # The keys that it is about, each with its words after the subject.
    pattern = re.compile(rf"{re.escape(subject)}(?:$|\.| (?=value$))(.*)" if subject else "(.*)")
    own = {name: found[1] for name, words in others.items() if (found := pattern.fullmatch(words))}
    has_value = any(_VALUE.fullmatch(rest) or (subject and rest == "v") for rest in own.values())
    is_verdict = isinstance(_meaning(str(value).casefold()[:300]), bool)
    is_fraction = isinstance(value, float) and value % 1 > 0
    if is_fraction or (_MEASURED.fullmatch(subject) and not is_verdict):
        return None
    # These words have other meanings too, as Q is a flow or a reactive power.
    if word == "good" and not (has_value and is_verdict):
        return None
    if word == "q" and not (has_value or is_verdict or (key, value) == ("q", 192)):
        return None
    if word == "status" and not (has_value or any(rest.startswith("payload.") for rest in own.values())):
        word = ""
    if has_value or "" in own.values() or any(type(example[name]) in (int, float, list) for name in own):
        return Mark(key, frozenset(own), word)
    # `meta.quality` has no numbers beside it, and so speaks of all.
    return Mark(key, frozenset(others), word) if match["joint"] == "." or not subject else None


@functools.lru_cache(maxsize=1024)
def _meaning(text: str) -> int | bool | None:
    """Its code, or else whether it says that the value is good, if it says so."""
    if not (match := _CODE.fullmatch(text)):
        return True if _GOOD.match(text) else False if _BAD.search(text) else None
    return int(match["decimal"]) if match["decimal"] else int(match["hexadecimal"], 16) in _OPC_UA_USABLE


def _text(value: object) -> str:
    return str(value).strip().casefold()[:300]


class Qualities:
    """Tells bad from good. 0 is bad in OPC DA but good for other makers, so it learns which is meant."""

    def __init__(self, good: int | str | None) -> None:
        self._good = None if good is None else str(good).casefold()
        self.settled: set[tuple[str, bool]] = set()
        """The marks' words for which good has been seen, and whether as a code. All else is then bad."""

    def _settle(self, mark: Mark, meaning: int | bool | None) -> None:
        if meaning is True or (meaning == 192 and not mark.word.endswith("code")):
            self.settled.add((mark.word, meaning == 192))

    def _is_good(self, text: str, meaning: int | bool | None) -> bool:
        if type(meaning) is int:
            return meaning in _OPC_DA_GOOD or str(meaning) == self._good
        return meaning is True or text == self._good

    def are_bad(self, mark: Mark, values: Sequence[object]) -> list[bool]:
        """Among values that come together, a later good code settles the earlier ones."""
        for value in values:
            self._settle(mark, _meaning(_text(value)))
        return [self.is_bad(mark, value) for value in values]

    def is_bad(self, mark: Mark, value: object) -> bool:
        if (text := _text(value)) in MISSING:
            return False
        self._settle(mark, meaning := _meaning(text))
        if self._is_good(text, meaning):
            return False
        if not mark.word:
            return bool((match := _BAD.match(text)) and match["plainly"])
        is_code = type(meaning) is int
        # After "ok", a status of "alarm" does not make its value bad.
        is_settled = (mark.word, is_code) in self.settled and (is_code or mark.word != "status")
        if is_settled or (self._good and self._good.isdecimal() == is_code):
            return True
        if not is_code:
            return meaning is False
        if mark.word == "validity":
            return meaning != 1
        if mark.word.startswith("status") or meaning not in _OPC_UA_USABLE:
            return meaning not in _OPC_UA_USABLE
        raise InputError(
            f"{mark.name!r} is {meaning}, which some makers call good and others bad: give the good code "
            "in the option `good`, or else `quality` as none"
        )
