"""Simulated gateways for tests and benchmarks. Each sends until it is acknowledged, as real ones do."""

import contextlib
import getpass
import http.client
import os
import shutil
import socket
import threading
import time

import paho.mqtt.client as paho
import pytest

from tests.client.commands import server
from tests.daemon.harness import PATIENCE, free_port, wait_for

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
needs_broker = pytest.mark.skipif(not MOSQUITTO, reason="mosquitto is not installed")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def broker(folder, port, settings="allow_anonymous true\nlog_type all"):
    (folder / "broker.conf").write_text(f"user {getpass.getuser()}\nlistener {port} 127.0.0.1\n{settings}\n")
    with server(MOSQUITTO, "-c", folder / "broker.conf", log=folder / "broker.log"):
        wait_for(lambda: is_listening(port), "the broker")
        yield


@contextlib.contextmanager
def client(port, topic="out/#"):
    """Connected, and gathering in `heard` the messages of `topic`."""
    made, subscribed = paho.Client(paho.CallbackAPIVersion.VERSION2), threading.Event()
    made.heard = []
    made.on_message = lambda _, __, message: made.heard.append(message)
    made.on_subscribe = lambda *_: subscribed.set()
    made.connect("127.0.0.1", port)
    made.subscribe(topic, 1)
    made.loop_start()
    try:
        assert subscribed.wait(PATIENCE)
        yield made
    finally:
        made.disconnect()
        made.loop_stop()


class _Gateway(contextlib.ExitStack):
    """`config` is the source's entry, and `send` takes the payloads of one stream."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()

    def config(self, queue=1000, options=""):
        options = f"port = {self.port}, {self.options}{options and ', '}{options}"
        return f'\n[[sources]]\nplugin = "{self.plugin}"\nqueue = {queue}\noptions = {{ {options} }}\n'


class MqttGateway(_Gateway):
    plugin, options = "mqtt", 'topic = "in/#"'

    def __enter__(self):
        settings = "allow_anonymous true\nmax_queued_messages 0\nlog_type subscribe"
        self.enter_context(broker(self.folder, self.port, settings))
        self._client = self.enter_context(client(self.port))
        return self

    def subscriptions(self):
        return (self.folder / "broker.log").read_text().count(" in/#")

    def wait(self):
        wait_for(self.subscriptions, "the daemon to subscribe")

    def send(self, stream, payloads, qos=1):
        for receipt in [self._client.publish(f"in/{stream}", payload, qos) for payload in payloads]:
            receipt.wait_for_publish(PATIENCE)


class HttpGateway(_Gateway):
    plugin, options = "http", "max_bytes_per_second = 1_000_000_000"

    def __enter__(self):
        self._link = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        self.callback(self._link.close)
        return self

    def wait(self):
        wait_for(lambda: is_listening(self.port), "the daemon to listen")

    def post(self, path, body):
        """The first status that does not ask for another try."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            try:
                self._link.request("POST", path, body)
                with self._link.getresponse() as answer:
                    answer.read()
                if answer.status != http.HTTPStatus.SERVICE_UNAVAILABLE:
                    return answer.status
            except (OSError, http.client.HTTPException):
                self._link.close()
            time.sleep(0.02)
        raise TimeoutError("the HTTP source takes nothing")

    def send(self, stream, payloads):
        return [self.post(f"/samples/{stream}", payload) for payload in payloads]
