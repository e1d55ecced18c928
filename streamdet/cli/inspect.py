"""`streamdet inspect`: what is in a model file."""

from pathlib import Path
from typing import Annotated

import typer

from streamdet.cli._options import flag


def command(
    model: Annotated[Path, typer.Argument(help="A model file, from `streamdet fit`.")],
    as_json: Annotated[bool, flag("--json", "Print its settings and report as JSON.")] = False,
) -> None:
    """Show a model's channels, settings and what fitting found."""
    import streamdet
    from streamdet.cli._terminal import print_json, print_table
    from streamdet.report.summary import describe

    fitted = streamdet.load(model)
    settings = ("fingerprint", "channels", "named", "window", "hop", "alpha", "rate", "test", "threshold")
    if as_json:
        print_json({name: getattr(fitted, name) for name in settings} | {"report": dict(fitted.report)})
    else:
        print_table(describe(fitted))
