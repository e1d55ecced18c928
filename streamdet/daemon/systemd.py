"""Telling systemd that the daemon is ready, reloading, alive or stopping, as sd_notify(3) describes."""

import contextlib
import os
import socket


def notify(state: str) -> None:
    """Send `state`, such as "READY=1", if a service manager is listening."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.setblocking(False)
            manager.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)
