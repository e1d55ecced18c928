"""`launcher.py SOCKET ARGUMENTS` is `python ARGUMENTS`, with a fork from forking.py to run a `-m` module.

The fork gets this process's open files, folder and environment. It is sent the signals that can be passed on,
and is killed when this process is. Only SIGSTOP does not reach it.
"""

import contextlib
import marshal
import os
import signal
import socket
import sys


def request_fork(address, arguments, files, setup=""):
    """The fork's pid, and a connection that brings its exit status. `files` maps its descriptors to ours."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(address)
    job = list(map(str, arguments)), list(files), dict(os.environ), os.path.realpath("."), setup
    socket.send_fds(connection, [marshal.dumps(job)], list(files.values()))
    return int(connection.recv(16)), connection


def _is_open(descriptor):
    try:
        return bool(os.fstat(descriptor))
    except OSError:
        return False


def _launch(address, *arguments):
    if "-m" not in arguments[:2]:
        os.execv(sys.executable, [sys.executable, *arguments])
    listed = os.listdir("/dev/fd")  # noqa: PTH208 (pathlib is slow to import)
    files = {each: each for each in map(int, listed) if _is_open(each)}
    pid, connection = request_fork(address, arguments, files)

    def pass_on(number, _):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)

    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, pass_on)
    status = int(connection.recv(16))
    os._exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    _launch(*sys.argv[1:])
