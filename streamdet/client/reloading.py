"""Asking a running daemon to read its models again."""

import os
import signal
import time
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from streamdet.daemon.storage.folder import running_daemon
from streamdet.errors import InputError

_RELOAD_SECONDS = 30


def reload_daemon(folder: Path) -> str:
    """Have the daemon of `folder` read its models again, and say what came of that."""
    if (daemon := running_daemon(folder)) is None:
        return f"none is running from {folder}: the model is in force from its next start or SIGHUP"
    before = _reloads(daemon.http)
    try:
        # Seen from outside its container, the daemon's process id is that of some other process.
        process = Path(f"/proc/{daemon.pid}")
        if Path("/proc/self").exists() and b"serve" not in (process / "cmdline").read_bytes().split(b"\0"):
            raise ProcessLookupError
        os.kill(daemon.pid, signal.SIGHUP)
    except OSError:
        return "it cannot be signalled from here: send it SIGHUP to put the model in force"
    deadline = time.monotonic() + _RELOAD_SECONDS
    while before and time.monotonic() < deadline:
        if (after := _reloads(daemon.http)) and after != before:
            if after["failed"] != before["failed"]:
                raise InputError("the model is written, but the daemon refused to reload: its log says why")
            return "reloaded"
        time.sleep(0.05)
    return "asked to reload: its log says whether it did"


def _reloads(http: str | None) -> dict[str, float]:
    """The daemon's counts of reloads by result; none if it does not answer."""
    if http is None:
        return {}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{http}/metrics", timeout=5) as response:
            families = list(text_string_to_metric_families(response.read().decode()))
    except OSError:
        return {}
    reloads = (
        sample for family in families if family.name == "streamdet_reloads" for sample in family.samples
    )
    return {sample.labels["result"]: sample.value for sample in reloads}
