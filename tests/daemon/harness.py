"""A real `streamdet serve` process for tests and benchmarks, on endpoints and a state folder of its own."""

import atexit
import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil
import zmq
from prometheus_client.parser import text_string_to_metric_families

from streamdet.wire import Sender, Subscriber
from tests.daemon.forking import Forked, is_testing

PATIENCE = int(os.environ.get("STREAMDET_PATIENCE", 90))
"""Seconds after which a test gives up waiting. An emulator needs more."""
TOKEN = "0123456789abcdef"
COLD_CHILDREN = f"import sys; sys.executable = {sys.executable!r}"
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_held_ports = contextlib.ExitStack()
atexit.register(_held_ports.close)


def wait_for(condition, what="the condition", timeout=PATIENCE):
    """The first true value of `condition()`."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"gave up waiting for {what}"
        time.sleep(min(0.05, 0.005 + waited / 10))  # Asking takes time from the process that is waited for.
    return result


def free_port():
    """A port on which nothing listens, and that Linux gives to no other test while this process lives.

    A server can still bind it, as servers set SO_REUSEADDR and the holder never listens.
    """
    holder = _held_ports.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def with_token(folder):
    """Write `TOKEN` to a file in `folder`, and return the line of config that names it."""
    (folder / "token").write_text(f"{TOKEN}\n")
    (folder / "token").chmod(0o600)
    return 'security.token_file = "token"\n'


def children_import(folder):
    """A daemon's `setup`, after which its child processes run the sitecustomize.py in `folder`."""
    return f"import os; os.environ['PYTHONPATH'] = {str(folder)!r}"


def collect(subscriber, last, timeout=PATIENCE):
    """The events up to and including the first for which `last` is true."""
    events, deadline = [], time.monotonic() + timeout
    while not events or not last(events[-1]):
        event = subscriber.receive(max(0, deadline - time.monotonic()))
        assert event is not None, f"no further event came after {events[-3:]}"
        events.append(event)
    return events


class Daemon:
    """`with Daemon(folder, model_path) as daemon:` serves until the block ends.

    `config` is TOML text, written to `daemon.config`; `options` are further arguments of `serve`; `wrapper`
    is a command to run it under, and `python` that of another install. After `kill` or `stop`, `start` brings
    it back on the same endpoints. Clients made by its methods are closed with it.

    In a test, a daemon that is given no `env`, `wrapper` or `python` is `Forked`, to start sooner. It first
    runs the code `setup`, as to shorten a wait. Its children are launchers of forks, unless `setup` is
    `COLD_CHILDREN`, which a test needs in order to suspend one, or to catch it while it starts.
    """

    def __init__(
        self,
        folder,
        model=None,
        config=None,
        options=(),
        tcp=False,
        env=None,
        wrapper=(),
        python=None,
        setup="",
    ):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.state, self.config = self.folder / "state", self.folder / "config.toml"
        self.log_path = self.folder / "daemon.log"
        # A socket's path may have about 100 characters, which a test's folder can pass.
        self._sockets = tempfile.mkdtemp(prefix="sd")
        self.ingest, self.publish = (
            f"tcp://127.0.0.1:{free_port()}" if tcp else f"ipc://{self._sockets}/{name}"
            for name in ("in", "out")
        )
        if config is not None:
            self.config.write_text(config)
        self.arguments = [
            *([model] if model else []),
            *(["--config", self.config] if config is not None else []),
        ]
        self.options, self.env, self.wrapper = list(options), env or {}, list(wrapper)
        self.python, self.setup = python, setup
        self.process = self.url = None
        self._clients = []

    def launch(self):
        """Start the process without waiting for it."""
        arguments = ["serve", *self.arguments, "--ingest", self.ingest, "--publish", self.publish]
        arguments += ["--metrics", "127.0.0.1:0", "--log-format", "json"]
        arguments += [*(["--state", self.state] if self.state else []), *self.options]
        if is_testing() and not (self.env or self.wrapper or self.python):
            self.process = Forked(arguments, self.log_path, self.setup)
            return
        command = [*self.wrapper, self.python or sys.executable, "-m", "streamdet", *arguments]
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(map(str, command), stderr=log, env=os.environ | self.env)

    def start(self):
        self.launch()
        self.url = self.wait_for_log("ready").get("http")
        return self

    def logs(self, event=None):
        """The log since the last start, as dicts."""
        lines = self.log_path.read_text().split("\n")[:-1]
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [record for record in records if event in (None, record["event"])]

    def wait_for_log(self, event, count=1):
        def logged():
            assert self.process.poll() is None, f"the daemon ended:\n{self.log_path.read_text()}"
            return self.logs(event)[count - 1 :]

        return wait_for(logged, f"{event!r} in {self.log_path}")[0]

    def reload(self):
        """Send SIGHUP; True if the daemon took the new config and models."""

        def outcomes():
            return [record["event"] for record in self.logs() if record["event"].startswith("reload")]

        before = len(outcomes())
        self.process.send_signal(signal.SIGHUP)
        return wait_for(lambda: outcomes()[before:], "the reload") == ["reloaded"]

    def stop(self, number=signal.SIGTERM):
        """Ask it to stop, and return its exit status."""
        self.process.send_signal(number)
        return self.process.wait(PATIENCE)

    def kill(self):
        self.stop(signal.SIGKILL)

    def workers(self):
        return psutil.Process(self.process.pid).children()

    def open(self, path, **headers):
        return _direct.open(urllib.request.Request(self.url + path, headers=headers), timeout=PATIENCE)

    def get(self, path):
        with self.open(path) as response:
            return response.read().decode()

    def status(self):
        return json.loads(self.get("/status"))

    def metrics(self):
        """One scrape, as a function: `metric("rejected_total", reason="size")` sums the series that match."""
        families = text_string_to_metric_families(self.get("/metrics"))
        samples = [sample for family in families for sample in family.samples]

        def metric(name, **labels):
            return sum(
                sample.value
                for sample in samples
                if sample.name == f"streamdet_{name}" and labels.items() <= sample.labels.items()
            )

        return metric

    def metric(self, name, **labels):
        return self.metrics()(name, **labels)

    def wait_for_metric(self, name, at_least, **labels):
        wait_for(lambda: self.metric(name, **labels) >= at_least, f"{name} {labels} to reach {at_least}")

    def sender(self, **options):
        return self._own(Sender(self.ingest, self.publish, **options))

    def subscriber(self, **options):
        """A `Subscriber` whose subscriptions are in force."""
        subscriber = self._own(Subscriber(self.publish, **options))
        assert subscriber.wait(PATIENCE)
        return subscriber

    def socket(self, kind=zmq.PUSH):
        """A plain pyzmq socket: a PUSH at the ingest endpoint, or a SUB at the other."""
        plain = zmq.Context.instance().socket(kind)
        plain.linger, plain.sndtimeo, plain.rcvtimeo = 0, 1000 * PATIENCE, 1000 * PATIENCE
        plain.connect(self.ingest if kind == zmq.PUSH else self.publish)
        return self._own(plain)

    def _own(self, client):
        self._clients.append(client)
        return client

    def close(self):
        for client in self._clients:
            client.close()
        if self.process and self.process.poll() is None:
            self.kill()
        shutil.rmtree(self._sockets, ignore_errors=True)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()
