"""A running Flink job to feed and question, and a stand-in for one subtask."""

import base64
import http.client
import json
import os
import socket
import time
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest

pytest.importorskip("pyflink", reason="apache-flink is absent: see plugins/flink/README.md")

from pyflink.common import Duration, WatermarkStrategy
from pyflink.datastream.connectors.file_system import FileSource, StreamFormat
from streamdet_plugins.flink.files import write_lines
from streamdet_plugins.flink.function import DetectFunction, OperatorSettings, key_of
from streamdet_plugins.flink.local import local_environment


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


def committed(folder):
    return [line for part in folder.glob("part-*") for line in part.read_text("utf-8").splitlines()]


class Job:
    """Reads each file that `feed` adds to a folder, until it is cancelled."""

    def __init__(self, folder, pipeline, parallelism, savepoint=None):
        self.folder, self.input, self.output = folder, folder / "input", folder / "output"
        self.input.mkdir(exist_ok=True)
        os.environ.setdefault("FLINK_LOG_DIR", str(folder))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        options = {
            "rest.bind-port": str(self.port),
            "metrics.fetcher.update-interval": "200 ms",
            "execution.checkpointing.interval": "300 ms",
            "restart-strategy.fixed-delay.attempts": "1",
        }
        if savepoint:
            options["execution.state-recovery.path"] = str(savepoint)
        environment = local_environment(parallelism, options)
        source = FileSource.for_record_stream_format(StreamFormat.text_line_format(), str(self.input))
        source = source.monitor_continuously(Duration.of_millis(100)).build()
        lines = environment.from_source(source, WatermarkStrategy.no_watermarks(), "input")
        write_lines(pipeline(lines.uid("input").set_parallelism(1)), str(self.output))
        self.client = environment.execute_async()
        self.result = self.client.get_job_execution_result()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self.result.done():
            self.client.cancel()
            wait_for(self.result.done)

    def feed(self, frames):
        draft = self.folder / "draft"
        draft.write_bytes(b"\n".join(map(base64.b64encode, frames)))
        draft.rename(self.input / str(len(list(self.input.iterdir()))))

    def wait_until(self, condition):
        wait_for(lambda: self.result.done() or condition())
        assert not self.result.done(), self.result.result()

    def wait_for_lines(self, count):
        self.wait_until(lambda: len(committed(self.output)) >= count)

    def savepoint(self):
        path = "savepoints/" + self.ask("savepoints", {"target-directory": str(self.folder)})["request-id"]
        self.wait_until(lambda: self.ask(path)["status"]["id"] == "COMPLETED")
        return Path(self.ask(path)["operation"]["location"].removeprefix("file:"))

    def ask(self, path, body=None):
        """The answer of Flink's REST interface about this job."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            url = f"/jobs/{self.client.get_job_id()}/{path}"
            connection.request("POST" if body else "GET", url, body and json.dumps(body))
            return json.load(connection.getresponse())

    def metric(self, name):
        """One of the operator's counters, for each subtask."""
        values = []
        for vertex in self.ask("")["vertices"]:
            path = f"vertices/{vertex['id']}/metrics"
            for metric in self.ask(path):
                if metric["id"].endswith(f".streamdet.{name}"):
                    values += [int(m["value"]) for m in self.ask(f"{path}?get={quote(metric['id'])}")]
        return values


class Subtask:
    """Plays Flink's part for one `DetectFunction`, with state in dictionaries."""

    def __init__(self, models, evict_after=60, cached_streams=100, windows_per_message=1000):
        self.counts, self.timers, self.states = Counter(), set(), defaultdict(dict)
        self.snapshots = self.states["snapshot"]
        models = {pattern: model.to_bytes() for pattern, model in models.items()}
        settings = OperatorSettings(models, False, evict_after, cached_streams, 2**20, windows_per_message)
        self.function = DetectFunction(settings)
        self.function.open(self)

    def send(self, element, timestamp=None):
        self.key, self.timestamp = key_of(element, 2**20), lambda: timestamp
        return self.function.process_element(element, self)

    def fire(self, key):
        (timer,) = (timer for timer in self.timers if timer[0] == key)
        self.key = key
        self.timers.remove(timer)
        return self.function.on_timer(timer[1], self)

    def get_current_key(self):
        return self.key

    def get_state(self, descriptor):
        values = self.states[descriptor.name]
        return SimpleNamespace(
            value=lambda: values.get(self.key),
            update=lambda value: values.update({self.key: value}),
            clear=lambda: values.pop(self.key, None),
        )

    def timer_service(self):
        return SimpleNamespace(
            register_processing_time_timer=lambda due: self.timers.add((self.key, due)),
            register_event_time_timer=lambda due: self.timers.add((self.key, due)),
            delete_processing_time_timer=lambda due: self.timers.discard((self.key, due)),
        )

    def get_metrics_group(self, *path):
        return SimpleNamespace(
            add_group=lambda *names: self.get_metrics_group(*path, *names),
            counter=lambda name: SimpleNamespace(
                inc=lambda count: self.counts.update({".".join([*path[1:], name]): count})
            ),
        )
