"""The blocks of the manual's recipes."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def block(page, language):
    """All that the page has in `language`, as one text."""
    return "".join(re.findall(rf"(?ms)^```{language}\n(.*?)^```", (DOCS / page).read_text()))
