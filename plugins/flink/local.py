"""Flink's embedded cluster, listening on loopback only."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyflink
from pyflink.common import Configuration
from pyflink.datastream import StreamExecutionEnvironment

from streamdet.errors import InputError, StreamdetError

_LOOPBACK = (
    *("rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host"),
    *("taskmanager.host", "taskmanager.bind-host"),
)
_OPTIONS = {
    **dict.fromkeys(_LOOPBACK, "127.0.0.1"),
    "rest.bind-port": "0",
    # Process mode talks to Python through gRPC servers that listen on every interface, whatever is set.
    "python.execution-mode": "thread",
    "python.executable": sys.executable,
    "execution.checkpointing.interval": "1 s",
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": "3",
}


def local_environment(parallelism: int, options: Mapping[str, str] | None = None) -> Any:
    """A `StreamExecutionEnvironment` that runs jobs on this machine. `options` are Flink's own."""
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise InputError("Flink needs Java 17: install it, and put `java` on PATH or set JAVA_HOME")
    # Otherwise PyFlink starts a pool of workers on every interface, which thread mode never uses.
    os.environ["_python_worker_execution_mode"] = "process"  # noqa: SIM112
    # The Python inside the JVM takes its packages from the first `python3` on PATH.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    configuration = Configuration()
    for key, value in {**_OPTIONS, "parallelism.default": str(parallelism), **(options or {})}.items():
        configuration.set_string(key, value)
    return StreamExecutionEnvironment.get_execution_environment(configuration)


def run(environment: Any) -> None:
    """Run the job to its end. A failure gives its first cause, in place of pages of Java's stack."""
    try:
        environment.execute("streamdet")
    except Exception as error:
        logs = os.environ.get("FLINK_LOG_DIR", Path(pyflink.__file__).with_name("log"))
        raise StreamdetError(f"the Flink job failed: {_root_cause(error)}. Its log is in {logs}") from error


def _root_cause(error: Exception) -> str:
    """The first line of the innermost exception, which for one from Java is the last of its chain."""
    if (cause := getattr(error, "java_exception", None)) is None:
        return str(error).partition("\n")[0]
    while (inner := cause.getCause()) is not None:
        cause = inner
    return str(cause.toString()).partition("\n")[0]
