"""`streamdet serve`: run the daemon, or check its config."""

import os
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from streamdet.common.addresses import INGEST, METRICS, PUBLISH


def command(
    model: Annotated[
        Path | None,
        typer.Argument(
            help="The model for every stream that no rule of the config matches.", show_default=False
        ),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Settings in TOML. The other options override them.")
    ] = None,
    ingest: Annotated[
        str | None,
        typer.Option(metavar="ENDPOINT", help="Where senders connect.", show_default=INGEST),
    ] = None,
    publish: Annotated[
        str | None,
        typer.Option(metavar="ENDPOINT", help="Where subscribers connect.", show_default=PUBLISH),
    ] = None,
    metrics: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="HTTP for /metrics and the live page, or 'off'.",
            show_default=METRICS,
        ),
    ] = None,
    state: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="The folder for checkpoints and the alarm journal, or 'off'.",
            show_default="~/.local/state/streamdet/port-5555",
        ),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Processes to spread streams over.", show_default="1")
    ] = None,
    log_format: Annotated[
        str | None, typer.Option(metavar="text|json", help="The form of log lines.", show_default="text")
    ] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Allow endpoints beyond this machine without keys.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Check the config, models, keys and plugins, and do not serve.")
    ] = False,
) -> None:
    """Run the daemon: samples in over ZeroMQ; decisions, alarms and Prometheus metrics out.

    SIGHUP reloads the config and models. SIGTERM or Ctrl-C stops it.
    """
    # Until the daemon takes these over it has nothing to save. A check that is cut short has not passed.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(1 if check else 0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # The products are small: a BLAS thread for each core would only spin, and cost memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    from streamdet.daemon.config.reading import read_config
    from streamdet.daemon.loading import describe, load_config
    from streamdet.daemon.server import serve

    read_settings = partial(
        read_config,
        config,
        model,
        insecure,
        ingest=ingest,
        publish=publish,
        metrics=metrics,
        state=state,
        workers=workers,
        log_format=log_format,
    )
    if check:
        print(describe(load_config(read_settings())))
        return
    serve(read_settings)
    # All is closed. A plugin's stray thread, or unloading numba, must not hold up the exit.
    sys.stdout.flush()
    os._exit(0)
