"""`streamdet serve`: run the daemon, or check its config."""

import os
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from streamdet.cli._options import flag, option
from streamdet.common.addresses import INGEST, METRICS, PUBLISH

_STATE = "~/.local/state/streamdet/port-5555"


def command(
    model: Annotated[
        Path | None, typer.Argument(help="The model for every stream that no rule of the config matches.")
    ] = None,
    config: Annotated[Path | None, option("FILE", "Settings in TOML, which other options override.")] = None,
    ingest: Annotated[str | None, option("ENDPOINT", "Where senders connect.", default=INGEST)] = None,
    publish: Annotated[str | None, option("ENDPOINT", "Where subscribers connect.", default=PUBLISH)] = None,
    metrics: Annotated[
        str | None, option("HOST:PORT", "HTTP for /metrics and the live page, or 'off'.", default=METRICS)
    ] = None,
    state: Annotated[
        str | None,
        option("DIR", "The folder for checkpoints and the alarm journal, or 'off'.", default=_STATE),
    ] = None,
    workers: Annotated[int | None, option("N", "Processes to spread streams over.", default="1")] = None,
    log_format: Annotated[str | None, option("text|json", "The form of log lines.", default="text")] = None,
    insecure: Annotated[
        bool, flag("--insecure", "Allow endpoints beyond this machine without keys.")
    ] = False,
    check: Annotated[
        bool, flag("--check", "Check the config, models, keys and plugins, and do not serve.")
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

    endpoints = {"ingest": ingest, "publish": publish, "metrics": metrics}
    read_settings = partial(
        read_config, config, model, insecure, **endpoints, state=state, workers=workers, log_format=log_format
    )
    if check:
        print(describe(load_config(read_settings())))
        return
    serve(read_settings)
    # All is closed. A plugin's stray thread, or unloading numba, must not hold up the exit.
    sys.stdout.flush()
    os._exit(0)
