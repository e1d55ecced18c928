"""Real streamdet processes that start at once, as forks of one that has the imports and machine code loaded.

Those take nine tenths of the time that a daemon needs to start, and the tests start hundreds.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

_PRELOADED = ("cli.serve", "daemon.server", "daemon.lessons.steps")
_one_request_at_a_time = threading.Lock()


@functools.cache
def _parent():
    process = subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    atexit.register(process.communicate)
    return process


def _ask(request):
    with _one_request_at_a_time:
        print(json.dumps(request), file=_parent().stdin, flush=True)
        return json.loads(_parent().stdout.readline())


class Forked:
    """Like a `Popen` of `streamdet ARGUMENTS` whose output goes to `log`. It first runs the code `setup`."""

    def __init__(self, arguments, log, setup=""):
        Path(log).write_bytes(b"")
        job = {"arguments": list(map(str, arguments)), "log": str(log), "setup": setup}
        self.pid, self.returncode = _ask(job | {"env": dict(os.environ), "folder": str(Path.cwd())}), None

    def poll(self):
        if self.returncode is None:
            self.returncode = _ask(self.pid)
        return self.returncode

    def wait(self, timeout):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("streamdet", timeout)
            time.sleep(0.005)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _answer_requests():
    """Answer a job with the pid of a fork, and a pid with its exit status. In a fork, return the job."""
    for request in map(json.loads, sys.stdin):
        if isinstance(request, int):
            ended, status = os.waitpid(request, os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif not (answer := os.fork()):
            return request
        print(json.dumps(answer), flush=True)
    os._exit(0)


def _serve():
    from streamdet.cli import main
    from streamdet.engine.warm import compile_now

    for name in _PRELOADED:
        importlib.import_module(f"streamdet.{name}")
    compile_now()
    gc.freeze()  # A fork that collected these objects would have to copy their pages.
    job = _answer_requests()
    with Path(os.devnull).open() as nothing, Path(job["log"]).open("a") as log:
        for stream, number in ((nothing, 0), (log, 1), (log, 2)):
            os.dup2(stream.fileno(), number)
    os.chdir(job["folder"])
    os.environ.clear()
    os.environ.update(job["env"])
    time.tzset()
    sys.argv = ["streamdet", *job["arguments"]]
    exec(job["setup"], {})
    main()


if __name__ == "__main__":
    _serve()
