"""Which streams a viewer has asked to see, and in what order."""

import math
from collections.abc import Mapping
from urllib.parse import urlencode

import msgspec
from msgspec.structs import replace

from streamdet.daemon.workers.status import Brief

PAGE_STREAMS = 60


class Listing(msgspec.Struct, frozen=True, omit_defaults=True):
    """The query of the overview's address."""

    match: str = ""
    state: str = ""
    sort: str = ""
    page: int = 1

    @classmethod
    def of_query(cls, query: Mapping[str, str]) -> "Listing":
        page = query.get("page", "")
        match, state, sort = (query.get(key, "") for key in ("match", "state", "sort"))
        return cls(match, state, sort, max(1, int(page)) if page.isdecimal() else 1)

    def address(self, page: int = 1, **changes: str) -> str:
        """That of the overview with these changes."""
        changed = replace(self, page=page, **changes)
        return f"./?{urlencode(msgspec.to_builtins(changed))}"

    def matches(self, name: str) -> bool:
        """No name holds a space, so spaces only separate the words that it must contain."""
        return all(word in name.casefold() for word in self.match.casefold().split())

    def select(self, briefs: list[Brief]) -> list[Brief]:
        marked = [brief for brief in briefs if self.state in brief.marks] if self.state else briefs
        return [brief for brief in marked if self.matches(brief.stream)] if self.match else marked

    def cut(self, names: list[str]) -> tuple["Listing", list[str]]:
        """The page and its streams. Past the end, as when streams have left the list, that is the last."""
        page = max(1, min(self.page, math.ceil(len(names) / PAGE_STREAMS)))
        return replace(self, page=page), names[(page - 1) * PAGE_STREAMS : page * PAGE_STREAMS]
