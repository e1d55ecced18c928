"""Pages are built as element trees, so that no name from a user's file can become markup."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from xml.etree.ElementTree import Element


def tag(name: str, /, *content: Element | str, **attributes: object) -> Element:
    """An element with text or children. `class_` stands for class, and `aria_label` for aria-label."""
    element = Element(name, {key.strip("_").replace("_", "-"): str(v) for key, v in attributes.items()})
    element.text = "".join(part for part in content if isinstance(part, str))
    element.extend(part for part in content if isinstance(part, Element))
    return element


def table(header: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> Element:
    head = [tag("thead", tag("tr", *(tag("th", title) for title in header)))] if header else []

    def cells(row: Sequence[str]) -> list[Element]:
        """Each carries its column's title, which a narrow screen shows beside it."""
        return [tag("td", cell, data_title=title) for cell, title in zip_longest(row, header, fillvalue="")]

    body = tag("tbody", *(tag("tr", *cells(row)) for row in rows))
    return tag("div", tag("table", *head, body, class_=kind), class_="scroll")
