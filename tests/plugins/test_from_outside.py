"""What others send can neither pass for a bundle, nor trip the HTTP source by holding nothing."""

import numpy as np
import pytest
import zmq

from streamdet.daemon.config.schema import Limits, PluginConfig
from streamdet.daemon.transport.ingest import IngestReader
from streamdet.daemon.transport.source_runner import SourceRunner
from streamdet.daemon.workers.commands import Configure, ProcessMessages
from streamdet.daemon.workers.table import StreamTable
from streamdet.streams.route import Route
from streamdet.wire.bundles import bundled, head_of, messages_in, tails_of
from streamdet.wire.codec import MAX_BYTES


def bundle(channels):
    [made] = bundled(head_of({"stream": "a"}), tails_of([np.arange(500.0)] * channels, None))
    assert messages_in(made) == 500
    return made


def by_socket(encoded):
    with zmq.Context() as context, context.socket(zmq.PULL) as ingest, context.socket(zmq.PUSH) as sender:
        ingest.bind("inproc://ingest")
        sender.connect("inproc://ingest")
        sender.send(encoded)
        assert ingest.poll(10_000)
        return IngestReader(ingest, pytest.fail).read()


def by_source(encoded):
    deliver = SourceRunner(PluginConfig(plugin="any"), None)
    deliver(encoded)
    return deliver.take(10)


def by_mqtt(encoded):
    mqtt = pytest.importorskip("streamdet_plugins.mqtt")
    return mqtt.MqttSource().messages("streamdet/samples/a", encoded, set())


@pytest.mark.parametrize("way", [by_socket, by_source, by_mqtt])
@pytest.mark.parametrize(
    ("encoded", "reason"),
    [(bundle(3), "encoding"), (bundle(3)[:-7], "encoding"), (bundle(MAX_BYTES // 4000), "size")],
    ids=["whole", "cut short", "too large"],
)
def test_a_bundle_from_outside_is_one_bad_message(way, encoded, reason):
    table = StreamTable()
    table.execute(Configure(0, 0, routes=[Route()], limits=Limits()))
    assert table.execute(ProcessMessages(0, 0, way(encoded))).counts == {f"rejected:{reason}": 1}


@pytest.mark.parametrize(("path", "body"), [("/samples/a", b"[]"), ("/samples/a", b"\x90"), ("/write", b"")])
def test_a_body_without_readings_is_taken(path, body):
    from tests.plugins.test_http import listening

    with listening() as port:
        assert port.post(path, body) == (204, None)
    assert not any(len(message.samples) for message in port.messages)
