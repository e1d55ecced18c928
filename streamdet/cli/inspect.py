"""`streamdet inspect`: what is in a model file."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    model: Annotated[Path, typer.Argument(help="A model file, from `streamdet fit`.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print its settings and report as JSON.")] = False,
) -> None:
    """Show a model's channels, settings and what fitting found."""
    import msgspec

    import streamdet
    from streamdet.cli._terminal import print_table
    from streamdet.report.summary import describe

    fitted = streamdet.load(model)
    if not as_json:
        print_table(describe(fitted))
        return
    settings = ("fingerprint", "channels", "named", "window", "hop", "alpha", "rate", "test", "threshold")
    facts = {name: getattr(fitted, name) for name in settings} | {"report": dict(fitted.report)}
    print(msgspec.json.format(msgspec.json.encode(facts)).decode())
