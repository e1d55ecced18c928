"""Real streamdet processes that start at once, as forks of one that has the imports and machine code loaded.

Those take nine tenths of the time that a command needs to start, and the tests start hundreds. `Forked`
starts a command. `launcher()` is a program to give in the place of Python, and a fork starts its own children
with it.
"""

import atexit
import contextlib
import fcntl
import functools
import gc
import importlib
import marshal
import os
import runpy
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_PRELOADED = """
    client.demo daemon.learning.child daemon.lessons.steps daemon.server daemon.workers.process report.summary
"""


@functools.cache
def _parents_folder():
    """Start the process that forks. The folder has its socket and its launcher."""
    ending = contextlib.ExitStack()
    atexit.register(ending.close)
    folder = Path(ending.enter_context(tempfile.TemporaryDirectory(prefix="sd")))
    words = [sys.executable, "-IS", Path(__file__).with_name("launcher.py"), folder / "socket"]
    (folder / "python").write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
    (folder / "python").chmod(0o700)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(folder / "socket"))
        listener.listen()
        command = [sys.executable, "-P", __file__, str(listener.fileno()), folder / "python"]
        ending.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]))
    return folder


def is_testing():
    """Benchmarks share these helpers, and time real starts."""
    return "PYTEST_CURRENT_TEST" in os.environ


def launcher():
    return str(_parents_folder() / "python") if is_testing() else sys.executable


class Forked:
    """Like a `Popen` of `streamdet ARGUMENTS` whose output goes to `log`. It first runs the code `setup`.

    Standard output goes to the path `out` if that is given.
    """

    def __init__(self, arguments, log, setup="", out=None):
        from tests.daemon.launcher import request_fork  # The parent has no `tests` on its path.

        address, self.returncode = str(_parents_folder() / "socket"), None
        with contextlib.ExitStack() as stack:
            errors = stack.enter_context(Path(log).open("w"))
            output = stack.enter_context(out.open("w")) if out else errors
            stdin = stack.enter_context(Path(os.devnull).open())
            files = dict(enumerate(file.fileno() for file in (stdin, output, errors)))
            self.pid, self._connection = request_fork(address, ["-m", "streamdet", *arguments], files, setup)

    def poll(self, timeout=0):
        if self.returncode is None:
            self._connection.settimeout(timeout)
            with contextlib.suppress(BlockingIOError, TimeoutError):
                self.returncode = int(self._connection.recv(16))
                self._connection.close()
        return self.returncode

    def wait(self, timeout):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired("streamdet", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _preload():
    import numpy as np

    import streamdet
    from streamdet.cli import _application, _reading
    from streamdet.engine.warm import compile_now

    _application()
    _reading.load_readers()
    for name in _PRELOADED.split():
        importlib.import_module(f"streamdet.{name}")
    compile_now()
    streamdet.fit(np.random.default_rng(0).normal(size=(3000, 3)))
    gc.freeze()  # A fork that collected these objects would have to copy their pages.


def _answer_requests(listener):
    """Fork for each connection, and send it the pid and then the exit status. In a fork, return the job."""
    forks, (woken, waking) = {}, socket.socketpair()
    waking.setblocking(False)
    signal.set_wakeup_fd(waking.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while sys.stdin not in (ready := select.select([sys.stdin, listener, woken, *forks], [], [])[0]):
        if woken in ready:
            woken.recv(4096)
        for connection, pid in list(forks.items()):
            if is_abandoned := connection in ready:
                os.kill(pid, signal.SIGKILL)
            ended, status = os.waitpid(pid, 0 if is_abandoned else os.WNOHANG)
            if ended:
                with connection, contextlib.suppress(OSError):
                    connection.send(b"%d" % os.waitstatus_to_exitcode(status))
                del forks[connection]
        if listener in ready:
            connection, _ = listener.accept()
            job, files, *_ = socket.recv_fds(connection, 1 << 18, 64)
            if not job:
                connection.close()
                continue
            if not (pid := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for each in (listener, woken, waking, connection, *forks):
                    each.close()
                return files, *marshal.loads(job)
            forks[connection] = pid
            for each in files:
                os.close(each)
            with contextlib.suppress(OSError):
                connection.send(b"%d" % pid)
    for pid in forks.values():
        os.kill(pid, signal.SIGKILL)
    os._exit(0)


def _take_files(files, numbers):
    # By way of higher numbers, as a file may have arrived under the number that is meant for another.
    moved = [fcntl.fcntl(each, fcntl.F_DUPFD, max(*files, *numbers) + 1) for each in files]
    for each in files:
        os.close(each)
    for each, number in zip(moved, numbers, strict=True):
        os.dup2(each, number)
        os.close(each)
    sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)


def _run(files, arguments, numbers, environment, folder, setup):
    """Do what a new Python would do with these arguments."""
    _take_files(files, numbers)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    tempfile.tempdir = None
    sys.orig_argv, sys.argv = [sys.executable, *arguments], arguments[arguments.index("-m") + 1 :]
    for path in filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)):
        sys.path.insert(0, path)
        if Path(path, "sitecustomize.py").exists():
            runpy.run_path(f"{path}/sitecustomize.py")
    exec(setup, {})
    module = sys.argv[0]
    if module != "streamdet":
        sys.modules.pop(module, None)  # runpy warns of a module that was imported before.
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _listener, _launcher = socket.socket(fileno=int(sys.argv[1])), sys.argv[2]
    _preload()
    sys.executable = _launcher
    _run(*_answer_requests(_listener))
