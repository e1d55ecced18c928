"""Pages are built as element trees, so that no name or note from a user can become markup."""

from collections.abc import Iterable, Sequence
from importlib import resources
from itertools import zip_longest
from xml.etree.ElementTree import Element, tostring

Content = Element | str


def tag(name: str, /, *content: Content, **attributes: object) -> Element:
    """An element with text and children. `class_` stands for class, and `aria_label` for aria-label."""
    element = Element(name, {key.strip("_").replace("_", "-"): str(v) for key, v in attributes.items()})
    for part in content:
        if isinstance(part, Element):
            element.append(part)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + part
        else:
            element.text = (element.text or "") + part
    return element


def table(header: Sequence[str], rows: Iterable[Sequence[Content]], kind: str = "") -> Element:
    """On a narrow screen, a table of the kind "events" shows each row as a block."""
    head = [tag("thead", tag("tr", *(tag("th", title) for title in header)))] if header else []

    def cells(row: Sequence[Content]) -> list[Element]:
        """Each carries its column's title, which a narrow screen shows beside it."""
        return [tag("td", cell, data_title=title) for cell, title in zip_longest(row, header, fillvalue="")]

    body = tag("tbody", *(tag("tr", *cells(row)) for row in rows))
    return tag("div", tag("table", *head, body, class_=kind), class_="scroll")


def document(title: str, body: Element, style: str, *head: Element) -> bytes:
    """A whole page as UTF-8, with the charts' style sheet and then `style`."""
    shared = resources.files(__package__).joinpath("charts.css").read_text("utf-8")
    viewport = tag("meta", name="viewport", content="width=device-width, initial-scale=1")
    head = tag("meta", charset="utf-8"), *head, viewport, tag("title", title), tag("style", shared + style)
    page = tag("html", tag("head", *head), body, lang="en")
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n".encode(errors="replace")
