"""What the commands for an operator's controls share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamdet.cli._options import option

Stream = Annotated[str, typer.Argument(metavar="STREAM", help="The stream's name.")]
Note = Annotated[str, option("TEXT", "Who and why, for the journal and the live page.")]


def control(state: Path | None, config: Path | None, ingest: str | None, **request: Any) -> None:
    """Send the daemon a `Request` with these fields, and print its answer."""
    from streamdet.common.escaping import printable
    from streamdet.daemon.control_socket import Request, ask
    from streamdet.daemon.storage.folder import find_state

    print(printable(ask(find_state(state, config, ingest), Request(**request))))
