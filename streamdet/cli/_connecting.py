"""The options with which a command finds a daemon."""

from pathlib import Path
from typing import Annotated, Any

from streamdet.cli._options import option
from streamdet.common.addresses import INGEST


def _option(metavar: str, text: str, default: str | bool = False) -> Any:
    return option(metavar, text, default=default, rich_help_panel="The daemon")


ConfigFile = Annotated[Path | None, _option("FILE", "Its config, for its endpoints and state folder.")]
StateFolder = Annotated[Path | None, _option("DIR", "Its state folder.")]
Ingest = Annotated[str | None, _option("ENDPOINT", "Where it takes samples.", INGEST)]
Publish = Annotated[str | None, _option("ENDPOINT", "Where it publishes.", "the port after --ingest")]
Key = Annotated[Path | None, _option("FILE", "This client's secret key, from `streamdet keygen`.")]
ServerKey = Annotated[Path | None, _option("FILE", "The daemon's public key.")]
