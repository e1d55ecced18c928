"""`streamdet keygen`: make a key pair."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    name: Annotated[
        Path, typer.Argument(help="Writes NAME.key, the secret key, and NAME.pub, the public one.")
    ],
) -> None:
    """Make a key pair for a daemon or a client, for use beyond this machine.

    Make one for the daemon and one for each client. In the daemon's config, security.key names its own .key
    file and security.allowed lists the clients' .pub files. A client needs its .key and the daemon's .pub.
    """
    from streamdet.wire.keys import generate

    secret, public = generate(name)
    print(f"secret key, to keep on this machine: {secret}")
    print(f"public key, to give to the other side: {public}")
