"""Showing users' text in a terminal or a log, where it must stay text."""


def printable(text: str) -> str:
    r"""`text` with control characters spelt out, so that a name cannot steer the terminal.

    >>> print(printable("a\x1b[2J"))
    a\x1b[2J
    """
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
